package adaptive

import (
	"context"
	"time"

	"github.com/weir/weir/internal/list"
)

// maxSpareSlots covers the swing in calls in flight of a busy service, yet
// lets the memory of a rare pile-up go.
const maxSpareSlots = 1024

// A slot is one call in flight.
type slot struct {
	limiter *Limiter
	// number counts admissions from 1, and is zero while the slot is spare.
	number uint64
	start  time.Duration
	link   list.Link[slot]
	ctx    context.Context
	// served and refused are the limiter's totals at admission, from which rates
	// over the call's life follow.
	served, refused uint64
	inFlight        int // at admission, if it joined a cohort
	// timely counts the calls admitted just before it that succeeded before they were overdue.
	timely uint64
}

// flight is the calls in flight, in order of admission. Two cursors move along
// it as calls age: past those that are overdue, and past those that are stuck.
type flight struct {
	list.List[slot]
	admitted uint64
	// ends less starts, of all calls so far. With Len it gives busy.
	net time.Duration
	// idle sums the gaps with none in flight, the last of which ended at idleUntil.
	// One under half a call is left out: a server with a hidden queue has those too.
	idle, idleUntil time.Duration
	lastEnd         time.Duration
	spare           []*slot
	timely          uint64 // for the next call to be admitted

	prompt *slot // the oldest call that is not overdue
	live   *slot // the oldest call that is not stuck
	// A stuck call has run so long, as a long poll or a leak does, that it says
	// nothing about load. It does not count against an adaptive limit.
	stuck     int
	lastStuck uint64
}

// active is the number of calls that count against the limit.
func (f *flight) active() int { return f.Len() - f.stuck }

// busy is the time spent in flight by all calls up to now. It may overflow, but
// the difference of two readings is right.
func (f *flight) busy(now time.Duration) time.Duration { return f.net + time.Duration(f.Len())*now }

func (f *flight) add(l *Limiter, now time.Duration) *slot {
	if f.active() == 0 {
		if gap := now - f.lastEnd; 2*gap >= l.control.usual {
			f.idle, f.idleUntil = f.idle+gap, now
		}
	}
	var s *slot
	if last := len(f.spare) - 1; last < 0 {
		s = &slot{limiter: l}
	} else {
		s, f.spare = f.spare[last], f.spare[:last]
	}
	f.admitted++
	f.net -= now
	s.number, s.start, s.timely, f.timely = f.admitted, now, f.timely, 0
	f.Push(s, &s.link)
	if f.prompt == nil {
		f.prompt = s
	}
	if f.live == nil {
		f.live = s
	}
	return s
}

// overdue reports whether the first cursor has passed s.
func (f *flight) overdue(s *slot) bool { return f.prompt == nil || s.number < f.prompt.number }

func (f *flight) remove(s *slot, now time.Duration) {
	f.net, f.lastEnd = f.net+now, now
	if s.number <= f.lastStuck {
		f.stuck--
	}
	newer := s.link.Newer()
	if newer != nil {
		newer.timely += s.timely
	} else {
		f.timely += s.timely
	}
	if f.prompt == s {
		f.prompt = newer
	}
	if f.live == s {
		f.live = newer
	}
	f.Remove(&s.link)
	s.number, s.ctx = 0, nil
	if len(f.spare) < maxSpareSlots {
		f.spare = append(f.spare, s)
	}
}

// writeOff marks as stuck the calls admitted before the given time, and returns how many are.
func (f *flight) writeOff(before time.Duration) int {
	for ; f.live != nil && f.live.start < before; f.live = f.live.link.Newer() {
		f.stuck++
		f.lastStuck = f.live.number
	}
	return f.stuck
}
