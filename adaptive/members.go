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
	calmShare  = 0.9
	riseCalls  = 400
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

// splitSlow hands the routes that are still slow, after a cut that has cured others,
// to a bottleneck of their own. That goes on probing.
func (b *bottleneck) splitSlow() {
	var cured bool
	var slow []*signal
	for s := range b.signals {
		rise := s.here.worse(&s.baseline)
		if cured = cured || rise.Below(slowRise); rise.Above(slowRise) && s == s.route.calls {
			slow = append(slow, s)
		}
	}
	if !cured || len(slow) == 0 || len(slow) == len(b.members) {
		return
	}
	other := b.hold(nil)
	for _, s := range slow {
		r, here, from := s.route, *s.here, s.from
		throughput := r.throughput
		other.limit += max(float64(r.InFlight), 1)
		b.drop(r)
		other.add(r)
		r.throughput, *s.here, s.from = throughput, here, from
	}
	other.evidence, other.peak = b.evidence, other.limit
	other.dip(step, false)
	other.probe.queued = false
}

// splitCalm releases the routes that do not feel a queue that others do, as they
// would if they shared it. Two queues that begin together look like one at first.
func (b *bottleneck) splitCalm() {
	if len(b.members) < 2 {
		return
	}
	lower := func(r *watched) float64 { return r.rise.value - r.riseError() }
	queued := slices.MaxFunc(b.members, func(x, y *watched) int { return cmp.Compare(lower(x), lower(y)) })
	expected := func(r *watched) float64 {
		return min(math.Log1p(max(math.Expm1(lower(queued)), 0)*float64(queued.calls.mean)/float64(r.cost())), lower(queued))
	}
	if !slices.ContainsFunc(b.members, func(r *watched) bool { return r.rise.value+r.riseError() < calmShare*expected(r) }) {
		return
	}
	for _, r := range slices.Clone(b.members) {
		if r != queued && r.rise.weight > 0 && (lower(r) < 0 || r.rise.value < expected(r)/3) {
			b.drop(r)
		}
	}
}

// riseError is how far r's mean rise in log latency may be from the truth.
func (r *watched) riseError() float64 { return tolerance + 1/math.Sqrt(r.rise.weight) }

// awaited reports whether a slower route is piling up, whose calls are too young to
// show if they are in b's queue. They may be what causes it.
func (b *bottleneck) awaited() bool {
	return slices.ContainsFunc(b.routes, func(r *watched) bool {
		return r.bottleneck != b && r.calls.mean > b.latency() && b.now-b.heldAt < awaitFor*r.calls.ripe() &&
			r.backlog(b.now) > usualSwing*(1+math.Sqrt(r.calls.usual))
	})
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
