package weir

import (
	"sync/atomic"

	"github.com/weir/weir/internal/check"
)

// Outcome is how an admitted call ended.
type Outcome uint8

const (
	// Success is a call that was served. Its duration is a latency sample.
	Success Outcome = iota
	// Failure is an error that load did not cause. It counts for a breaker, but
	// is no latency sample: fast errors would poison the baseline.
	Failure
	// Overload is a timeout or pushback. It counts for breakers and limiters.
	Overload
	// Ignore only frees the slot: a cancel, a client's mistake, a stream with no event.
	Ignore
	// Unused is a call that never ran. Whatever it was charged is refunded.
	Unused
)

// NumOutcomes is the number of outcomes.
const NumOutcomes = len(outcomeNames)

var outcomeNames = [...]string{"success", "failure", "overload", "ignore", "unused"}

func (o Outcome) String() string { return check.NameOf(outcomeNames[:], o) }

// A Permit is the right to make one call. It is a small value that may be
// copied and passed between goroutines. The zero Permit holds nothing.
type Permit struct {
	slot       Slot
	generation uint64
}

// Done ends the call. Only the first Done counts, across all copies, so it is
// safe to defer one as a backstop. An unknown outcome counts as Ignore.
func (p Permit) Done(o Outcome) {
	if p.slot == nil {
		return
	}
	if o > Unused {
		o = Ignore
	}
	p.slot.Release(p.generation, o)
}

// Event reports that a streamed answer has produced an event. Call it for each
// one. The call's latency is then the time to its first event and the gaps between
// the rest, and never its lifetime. It holds its slot until Done.
func (p Permit) Event() {
	if s, ok := p.slot.(StreamSlot); ok {
		s.Event(p.generation)
	}
}

// Resume reports that the stream's reader has taken the last event, so that the
// time since then does not count as the server's. It is needed only where a slow
// reader can hold the stream up.
func (p Permit) Resume() {
	if s, ok := p.slot.(StreamSlot); ok {
		s.Resume(p.generation)
	}
}

// A StreamSlot is a [Slot] that wants to hear of a stream's events. Like Release,
// its methods do nothing once the given use has ended, and are safe for concurrent use.
type StreamSlot interface {
	Slot
	Event(generation uint64)
	Resume(generation uint64)
}

// A Slot is what a gate keeps for an admitted call. A gate that reuses its
// slots, numbering each use, admits calls without allocating.
type Slot interface {
	// Release ends the given use of the slot. It does nothing if that use has
	// already ended, and is safe for concurrent use.
	Release(generation uint64, o Outcome)
}

// NewPermit returns a permit for one use of a slot. It is for authors of gates.
func NewPermit(s Slot, generation uint64) Permit { return Permit{s, generation} }

// PermitFunc returns a permit whose first Done calls done. It is the simple way
// to write a gate, at the price of an allocation.
func PermitFunc(done func(Outcome)) Permit { return Permit{slot: &funcSlot{done: done}} }

type funcSlot struct {
	ended atomic.Bool
	done  func(Outcome)
}

func (s *funcSlot) Release(_ uint64, o Outcome) {
	if !s.ended.Swap(true) {
		s.done(o)
	}
}
