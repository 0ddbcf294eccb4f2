package admin

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/config/spelling"
)

// Mode is what becomes of a gate's answers.
type Mode uint32

const (
	// Enforce lets the gate refuse and delay calls.
	Enforce Mode = iota
	// DryRun admits every call at once, and counts those the gate would not have.
	DryRun
	// Off admits every call without asking the gate.
	Off
)

var modeNames = []string{"enforce", "dry_run", "off"}

func (m Mode) String() string { return modeNames[min(m, Off)] }

// MarshalText spells the mode as "enforce", "dry_run" or "off".
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name in any letter case.
func (m *Mode) UnmarshalText(text []byte) error {
	i, err := spelling.OneOf(string(text), modeNames...)
	if err != nil {
		return fmt.Errorf("unknown mode %w", err)
	}
	*m = Mode(i)
	return nil
}

// Rejections counts calls by [weir.Reason], then by their priority's Rank.
type Rejections = [weir.NumReasons][weir.NumPriorities]uint64

// A Gate is another gate with a [Mode]. [Registry.Add] makes one.
type Gate struct {
	added weir.Gate
	inner weir.Gate // added, as a weir.Reporter
	mode  atomic.Uint32
	// unasked counts the calls admitted while off.
	unasked atomic.Uint64

	// The inner gate counts its own refusals. Those it adds during a dry run are
	// booked as waived whenever it is read, so that no call pays for the count.
	mu           sync.Mutex
	seen, waived Rejections
	enforcing    atomic.Pointer[term]
}

// A term is a time in which a gate enforces.
type term struct {
	context.Context
	end context.CancelFunc
}

func newTerm() *term {
	ctx, end := context.WithCancel(context.Background())
	return &term{ctx, end}
}

func newGate(added weir.Gate) *Gate {
	g := &Gate{added: added, inner: weir.Chain(added)}
	g.enforcing.Store(newTerm())
	return g
}

// Enforcing returns a context that is done once the mode is not Enforce. Clients go
// by it to stop pacing and backing off.
func (g *Gate) Enforcing() context.Context { return g.enforcing.Load().Context }

// Acquire asks the inner gate, as far as the mode says to.
func (g *Gate) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	switch g.Mode() {
	case Off:
		g.unasked.Add(1)
		return weir.Permit{}, nil
	case DryRun:
		r.NoWait = true
		permit, _ := g.inner.Acquire(ctx, r) // a call that is refused runs with the zero Permit
		return permit, nil
	}
	patience := g.Enforcing()
	if r.Patience != nil { // this Gate is inside another
		var cancel context.CancelFunc
		patience, cancel = clock.Either(patience, r.Patience)
		defer cancel()
	}
	r.Patience = patience
	permit, err := g.inner.Acquire(ctx, r)
	if err != nil && patience.Err() != nil && errors.Is(err, weir.ErrRejected) {
		return weir.Permit{}, nil // the mode changed while the call waited
	}
	return permit, err
}

// Mode returns the gate's mode.
func (g *Gate) Mode() Mode { return Mode(g.mode.Load()) }

// SetMode changes the mode. The gate keeps what it has learned, and permits
// that are out stay good. If it stops enforcing, calls that wait pass at once. An
// unknown mode counts as Off.
func (g *Gate) SetMode(m Mode) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.read()
	if m == Enforce && g.Mode() != Enforce {
		g.enforcing.Store(newTerm()) // first, so that a call which sees the mode finds its term
	}
	if g.mode.Store(uint32(min(m, Off))); m != Enforce {
		g.enforcing.Load().end()
	}
}

// Unwrap returns the gate that was added.
func (g *Gate) Unwrap() weir.Gate { return g.added }

// Idle reports whether the inner gate is idle.
func (g *Gate) Idle() bool {
	for idler := range weir.Find[weir.Idler](g.added) {
		if !idler.Idle() {
			return false
		}
	}
	return true
}

// Stats is the inner gate's, except that a call let through by the mode counts
// as admitted and not as rejected.
func (g *Gate) Stats() weir.Stats {
	g.mu.Lock()
	defer g.mu.Unlock()
	s := g.read()
	s.Admitted += g.unasked.Load()
	for reason := range g.waived {
		for rank, n := range g.waived[reason] {
			s.RejectedBy[reason][rank] -= n
			s.Rejected -= n
			s.Admitted += n
		}
	}
	return s
}

// DryRunRejected counts the calls that a dry run admitted and the gate would
// have refused or made wait.
func (g *Gate) DryRunRejected() Rejections {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Mode() != Enforce {
		g.read()
	}
	return g.waived
}

// read returns the inner gate's stats, and books its new refusals.
func (g *Gate) read() weir.Stats {
	s := g.inner.(weir.Reporter).Stats()
	for reason := range s.RejectedBy {
		for rank, n := range s.RejectedBy[reason] {
			if seen := g.seen[reason][rank]; n > seen && g.Mode() != Enforce {
				g.waived[reason][rank] += n - seen
			}
		}
	}
	g.seen = s.RejectedBy
	return s
}
