package adaptive

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/list"
)

const (
	// maxSpareSlots covers the swing in calls in flight of a busy service, yet
	// lets the memory of a rare pile-up go.
	maxSpareSlots = 1024
	// A caller that gives up after giveUpFactor baselines has timed out.
	giveUpFactor = 2
	// The firstGap'th gap is timed, and then ever fewer down to one in gapEvery. So most
	// events read no clock and take no lock, and one long stream does not speak for all.
	firstGap, gapEvery = 4, 64
	// leastGap stands in for the gaps between events that were sent together.
	leastGap = time.Millisecond
)

// A slot is one call in flight.
type slot struct {
	limiter *Limiter
	route   *route
	// number counts admissions from 1, and is zero while the slot is spare.
	number uint64
	start  time.Duration
	link   list.Link[slot]
	ctx    context.Context
	sample int    // its number in the route's sample, or zero
	tenant uint64 // see shares.admitted

	streaming bool // it has had an event
	stuck     bool // it no longer counts against its route's limits
	// untimed counts down the events until one ends a timed gap, which began at gapFrom.
	untimed atomic.Int32
	gapFrom atomic.Int64
	between int32
}

func (l *Limiter) admit(ctx context.Context, r *route, request *weir.Request) weir.Permit {
	var s *slot
	if last := len(l.spare) - 1; last < 0 {
		s = &slot{limiter: l}
		s.gapFrom.Store(int64(l.now))
	} else {
		s, l.spare = l.spare[last], l.spare[:last]
	}
	l.admitted++
	l.inFlight++
	r.Admitted++
	r.count(1)
	r.net -= l.now
	s.route, s.number, s.start, s.ctx, s.sample = r, l.admitted, l.now, ctx, l.sample(r)
	if r.flight.Push(s, &s.link); r.live == nil {
		r.live = s
	}
	if request.Nested {
		r.Nested++
	}
	if l.cohort.filling {
		l.cohort.join(s, l.inFlight)
	}
	if r.group != nil {
		r.group.charge(r, l.now)
	}
	if l.shares != nil {
		s.tenant = l.shares.admitted(request, r.Calls.Mean, l.config.TenantWeights)
	}
	return weir.NewPermit(s, s.number)
}

// Release implements [weir.Slot].
func (s *slot) Release(number uint64, o weir.Outcome) {
	l := s.limiter
	now := l.clock.Now()
	l.mu.Lock()
	if s.number == number {
		l.now = max(l.now, now)
		l.finish(s, o)
		l.advance(now)
		l.reopen()
	}
	l.mu.Unlock()
}

func (l *Limiter) finish(s *slot, o weir.Outcome) {
	r := s.route
	l.completed[o]++
	if s.streaming {
		s.streaming, s.between = false, 0
		s.untimed.Store(0)
		r.Streams--
	} else {
		l.measure(s, o, l.now-s.start)
	}
	if s.tenant != 0 && l.shares != nil {
		l.shares.ended(s.tenant, l.now-s.start)
	}

	l.inFlight--
	r.Ended++
	r.net += l.now
	if !s.stuck {
		r.count(-1)
	}
	if r.live == s {
		r.live = s.link.Newer()
	}
	r.flight.Remove(&s.link)
	s.number, s.ctx, s.stuck, s.tenant = 0, nil, false, 0
	if len(l.spare) < maxSpareSlots {
		l.spare = append(l.spare, s)
	}
	if l.limit.end(s.start); r.group != nil {
		r.group.end(s.start)
		if until := s.start + r.decision.Cost; o == weir.Overload && until > l.now {
			r.group.pushed, r.group.inFlight = append(r.group.pushed, until), r.group.inFlight+1
		} else if o == weir.Success {
			r.group.movedAt, r.group.scouts = l.now, 0
		}
	}
}

// measure takes in a call's latency, at its end or its first event.
func (l *Limiter) measure(s *slot, o weir.Outcome, took time.Duration) {
	r := s.route
	if l.decision.OnCall != nil && (o == weir.Success || o == weir.Overload) {
		l.tell(Call{Start: s.start, Took: took, InFlight: int32(l.inFlight), Outcome: o})
	}
	if o == weir.Ignore && l.abandoned(s, took) {
		o = weir.Overload
	}
	var log float64
	switch o {
	case weir.Success:
		log = l.latencies.Add(l.now, took).Log()
		r.Calls.serve(took, log)
		r.overtaker, r.longest = s.start, max(took, r.longest-r.longest/longestMemory)
	case weir.Overload:
		r.Overloads++
	}
	if c := r.Calls.find(s.sample); c != nil {
		c.Took, c.Outcome = max(took, 1), o
	}
	switch {
	case r.governor == nil:
	case o == weir.Success, o == weir.Overload:
		r.governor.Observe(s.start, l.now, o == weir.Overload)
	default:
		r.governor.Ignore()
	}
	if l.cohort.end(s, o, took, log) {
		l.due = l.now
	}
}

// abandoned reports whether a call's caller gave up because it was taking too long.
func (l *Limiter) abandoned(s *slot, took time.Duration) bool {
	usual := s.route.decision.Baseline
	if usual == 0 {
		usual = s.route.Calls.Mean
	}
	return usual > 0 && took > giveUpFactor*usual && s.ctx.Err() != nil
}

// Event implements [weir.StreamSlot]. A stale permit can at worst spoil one timed
// gap of the slot's next call.
func (s *slot) Event(number uint64) {
	switch left := s.untimed.Add(-1); {
	case left == 1:
		s.gapFrom.Store(int64(s.limiter.clock.Now()))
	case left < 1:
		s.timeEvent(number)
	}
}

// Resume implements [weir.StreamSlot].
func (s *slot) Resume(number uint64) {
	if s.untimed.Load() > 1 {
		return
	}
	l := s.limiter
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.number == number {
		s.gapFrom.Store(int64(now))
	}
}

func (s *slot) timeEvent(number uint64) {
	l := s.limiter
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.number != number {
		return
	}
	l.now = max(l.now, now)
	if l.streams == nil {
		l.streams = new(streamGauges)
	}
	if r := s.route; s.streaming {
		gap := max(l.now-time.Duration(s.gapFrom.Load()), leastGap)
		r.Gaps.serve(gap, l.streams.gaps.Add(gap).Log())
		if r.Gaps.Served%(1+r.Streams/sampledInFlight) == 0 {
			r.Gaps.record(Call{Start: l.now, Took: gap, InFlight: int32(r.InFlight)})
		}
	} else {
		if s.stuck {
			r.count(1)
		}
		s.streaming, s.stuck = true, false
		r.Streams++
		took := l.now - max(s.start, time.Duration(s.gapFrom.Load()))
		l.streams.firstEvents.Add(took)
		l.measure(s, weir.Success, took)
	}
	s.between = min(max(2*s.between, firstGap), gapEvery)
	s.untimed.Store(s.between)
	l.advance(now)
}
