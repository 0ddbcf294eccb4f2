package adaptive

import (
	"context"
	"time"
)

// maxSpareSlots covers the swing in calls in flight of a busy service, yet
// lets the memory of a rare pile-up go.
const maxSpareSlots = 1024

// A slot is one call in flight.
type slot struct {
	limiter *Limiter
	// number counts admissions from 1, and is zero while the slot is spare.
	number     uint64
	start      time.Duration
	prev, next *slot
	ctx        context.Context
	// served and refused are the limiter's totals at admission, from which rates
	// over the call's life follow.
	served, refused uint64
	inFlight        int // at admission, if it joined a cohort
}

// flight is the calls in flight, in order of admission. Two cursors move along
// it as calls age: past those that are overdue, and past those that are stuck.
type flight struct {
	count    int
	admitted uint64
	// ends less starts, of all calls so far. With count it gives busy.
	net time.Duration
	// idle sums the gaps with none in flight, the last of which ended at idleUntil.
	// One under half a call is left out: a server with a hidden queue has those too.
	idle, idleUntil time.Duration
	lastEnd         time.Duration
	oldest, newest  *slot
	spare           *slot
	spares          int

	prompt *slot // the oldest call that is not overdue
	live   *slot // the oldest call that is not stuck
	// A stuck call has run so long, as a long poll or a leak does, that it says
	// nothing about load. It does not count against an adaptive limit.
	stuck     int
	lastStuck uint64
}

// active is the number of calls that count against the limit.
func (f *flight) active() int { return f.count - f.stuck }

// busy is the time spent in flight by all calls up to now. It may overflow, but
// the difference of two readings is right.
func (f *flight) busy(now time.Duration) time.Duration { return f.net + time.Duration(f.count)*now }

func (f *flight) add(l *Limiter, now time.Duration) *slot {
	if f.active() == 0 {
		if gap := now - f.lastEnd; 2*gap >= l.control.usual {
			f.idle, f.idleUntil = f.idle+gap, now
		}
	}
	s := f.spare
	if s == nil {
		s = &slot{limiter: l}
	} else {
		f.spare, f.spares = s.next, f.spares-1
	}
	f.count++
	f.admitted++
	f.net -= now
	s.number, s.start, s.prev, s.next = f.admitted, now, f.newest, nil
	if f.newest == nil {
		f.oldest = s
	} else {
		f.newest.next = s
	}
	f.newest = s
	if f.prompt == nil {
		f.prompt = s
	}
	if f.live == nil {
		f.live = s
	}
	return s
}

func (f *flight) remove(s *slot, now time.Duration) {
	f.count--
	f.net, f.lastEnd = f.net+now, now
	if s.number <= f.lastStuck {
		f.stuck--
	}
	if f.prompt == s {
		f.prompt = s.next
	}
	if f.live == s {
		f.live = s.next
	}
	if s.prev == nil {
		f.oldest = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		f.newest = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.number, s.ctx, s.prev, s.next = 0, nil, nil, nil
	if f.spares < maxSpareSlots {
		s.next, f.spare, f.spares = f.spare, s, f.spares+1
	}
}

// writeOff marks as stuck the calls admitted before the given time, and returns how many are.
func (f *flight) writeOff(before time.Duration) int {
	for ; f.live != nil && f.live.start < before; f.live = f.live.next {
		f.stuck++
		f.lastStuck = f.live.number
	}
	return f.stuck
}
