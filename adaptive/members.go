package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/compare"
)

const (
	// A route that became slow with others joins them if its log latency has clearly risen by memberRise.
	memberRise = 0.15
	// A first cut waits for the calls of a slower route that is piling up, for awaitFor times the age of ripe ones.
	awaitFor = 3
	// A route that may be causing a queue joins if it was slower at those times, by joinSigmas standard errors.
	joinSigmas = 3.0
	// A route may be causing it if it has causeShare of the limit in flight.
	causeShare = 0.3
	// A route is being refused if it loses more than one call for every refusedShare admitted.
	refusedShare = 4
	paroleFor    = 16
	paroleLeast  = 2
)

// sortOut puts r with the bottleneck whose queue it waits in, or in none.
func (a *auto) sortOut(r *watched) {
	own := r.bottleneck
	for i, b := range a.bottlenecks {
		if b == nil || len(b.members) == 0 || own != nil && b != own && !b.onset() {
			continue
		}
		switch rise, fresh := r.exposure(i, b); {
		case !fresh:
		case b == own:
			if len(b.members) > 1 && rise.Log < tolerance && rise.Below(memberRise) {
				b.drop(r)
				return
			}
		case rise.Log-own.allowed(r) > max(joinSigmas*rise.Error, 2*tolerance):
			b.take(r)
			return
		}
	}
}

// onset reports whether b is still finding the end of a queue that it has just met.
func (b *bottleneck) onset() bool {
	return b != nil && len(b.members) > 0 && b.probe != nil && !b.probe.routine && b.cause != CauseOverload
}

// noteQueue takes in a time during which the queue was far longer than the aim.
func (b *bottleneck) noteQueue(t span) {
	if t.from > b.queue.to+b.byLoad(func(r *watched) time.Duration { return 2 * r.calls.ripe() }) {
		b.queue.from = t.from
	}
	b.queue.to = max(b.queue.to, t.to)
	paroled := b.paroled
	if b.paroled = nil; b.now < b.paroleEnds {
		for _, r := range paroled {
			b.take(r)
		}
	}
}

// allowed is the rise in log latency that steering leaves r with. A nil b allows none.
func (b *bottleneck) allowed(r *watched) float64 {
	if b == nil {
		return 0
	}
	return math.Log1p((b.aim(b.limit) - 1) * max(float64(unnoticed)/float64(r.cost()), 1))
}

// An exposure is the calls of a route that were admitted while a bottleneck had a long queue.
type exposure struct {
	to    *bottleneck
	until time.Duration
	calls profile
}

// exposure returns how much slower r's calls are when the i'th bottleneck has a queue,
// and whether that is news. A slow route can fill a pool and hardly notice the wait,
// so the evidence is gathered over all those times.
func (r *watched) exposure(i int, b *bottleneck) (rise compare.Rise, fresh bool) {
	s := r.calls
	if !s.known() {
		return rise, false
	}
	for len(r.exposures) <= i {
		r.exposures = append(r.exposures, exposure{})
	}
	e := &r.exposures[i]
	if e.to != b {
		*e = exposure{to: b, until: math.MinInt64}
	}
	t := span{max(b.queue.from, e.until), min(b.queue.to, b.now-s.ripe())}
	if t.from >= t.to {
		return rise, false
	}
	if e.until = t.to; s.collect(&b.scratch[0], t.of(s.Recent), b.now).calls() == 0 {
		return rise, false
	}
	e.calls.merge(&b.scratch[0], baselineCalls)
	return e.calls.worse(&s.baseline), true
}

// dropSlower releases the routes that are no quicker for a cut that has cured others.
func (b *bottleneck) dropSlower() {
	var cured bool
	var slower []*signal
	for s := range b.signals {
		rise := s.here.worse(&s.baseline)
		cured = cured || rise.Below(slowRise)
		if rise.Above(slowRise) && s == s.route.calls {
			slower = append(slower, s)
		}
	}
	for _, s := range slower {
		if cured && b.quickerCured(s) {
			s.route.noteTrouble(s, b.now)
			here := span{s.from, b.now - s.ripe()}
			b.drop(s.route)
			s.accept(here, b.now, &b.scratch[0])
		}
	}
}

func (b *bottleneck) quickerCured(s *signal) bool { return true }

// awaited reports whether a slower route is piling up, whose calls are too young to
// show if they are in b's queue. They may be what causes it.
func (b *bottleneck) awaited() bool {
	return slices.ContainsFunc(b.routes, func(r *watched) bool {
		return r.bottleneck != b && r.calls.mean > b.latency() && b.now-b.heldAt < awaitFor*r.calls.ripe() &&
			r.backlog(b.now) > usualSwing*(1+math.Sqrt(r.calls.usual))
	})
}

// parole releases the slowest of the routes that are being refused, once, unless it
// can be seen to wait like the others. Two queues that began together look like one.
// If the route does share theirs, it will soon be back.
func (b *bottleneck) parole(refused []*watched) {
	if len(refused) < paroleLeast || b.probe != nil || slices.ContainsFunc(refused, func(r *watched) bool { return b.now < r.paroledUntil }) {
		return
	}
	r := slices.MaxFunc(refused, func(x, y *watched) int { return cmp.Compare(x.cost(), y.cost()) })
	if !slices.ContainsFunc(refused, func(o *watched) bool { return o.rise.value < b.allowed(o)/3 }) {
		return
	}
	for _, o := range b.members {
		o.paroledUntil = b.now + harmlessFor*b.latency()
	}
	b.paroled = slices.DeleteFunc(slices.Clone(b.members), func(o *watched) bool { return o != r && slices.Contains(refused, o) })
	b.paroleEnds = b.now + paroleFor*r.cost()
	for _, o := range b.paroled {
		b.drop(o)
	}
}

// take adds a route that has been seen to wait in b's queue.
func (b *bottleneck) take(r *watched) {
	if r.bottleneck == b {
		return
	}
	old, throughput := r.bottleneck, r.throughput
	if old != nil {
		old.drop(r)
	}
	if b.add(r); old != nil {
		r.throughput = throughput
	}
	work := r.throughput * r.cost().Seconds()
	b.best, b.capacity = b.best+work, b.capacity+work
	if float64(r.InFlight) > causeShare*b.limit { // the queue may be r's doing
		b.ratedAt = b.now
		for _, o := range b.members {
			o.rated = o.counts()
		}
		b.heldAt, b.probe = b.now, &probe{work: max(b.work(), leastLimit), taken: true, resume: b.aim(b.work())}
		b.setLimit(max(firstCut*b.work(), min(roundCalls, b.inFlight()/3)), CauseOverdue)
	} else {
		b.limit += work
	}
}

// drop releases a route that does not wait in b's queue.
func (b *bottleneck) drop(r *watched) {
	if i := slices.Index(b.bottlenecks, b); i < len(r.exposures) {
		r.exposures[i] = exposure{to: b, until: b.now}
	}
	share := max(1-r.throughput*r.cost().Seconds()/max(b.work(), 1e-9), leastLimit/b.limit)
	if b.release(r); len(b.members) > 0 {
		b.best, b.capacity = b.best*share, b.capacity*share
		b.setLimit(b.limit*share, b.cause)
	}
}
