package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/compare"
)

const (
	// A route is in a queue if that clearly raises its log latency by memberRise.
	memberRise = 0.15
	// A slow route can fill a pool and hardly notice the wait, so a smaller rise will do at joinSigmas standard errors.
	joinSigmas = 3.0
	// A route may be causing a queue if it has heavyShare of the limit in flight.
	heavyShare = 0.3
	// A probe waits to hear from such a route for awaitFor times the age of its ripe calls.
	awaitFor = 3
)

// An exposure is the calls of a route that were admitted while a bottleneck had a long queue.
type exposure struct {
	to    *bottleneck
	until time.Duration
	calls profile
}

// sortOut puts r with the bottleneck whose queue it waits in, or in none.
func (r *watched) sortOut() {
	own := r.bottleneck
	for i, b := range r.bottlenecks {
		if b == nil || len(b.members) == 0 || own != nil && b != own && !b.onset() || !r.calls.known() {
			continue
		}
		switch rise, fresh := r.expose(i); {
		case !fresh:
		case b == own:
			if len(b.members) > 1 && rise.Log < tolerance && rise.Below(memberRise) {
				b.drop(r)
				return
			}
		case rise.Log-r.allowed() > max(joinSigmas*rise.Error, 2*tolerance):
			b.take(r)
			return
		}
	}
}

// expose returns how much slower r's calls are when the i'th bottleneck has a long
// queue, and whether that is news.
func (r *watched) expose(i int) (rise compare.Rise, fresh bool) {
	s, b := r.calls, r.bottlenecks[i]
	for len(r.exposures) <= i {
		r.exposures = append(r.exposures, exposure{})
	}
	e := &r.exposures[i]
	if e.to != b {
		*e = exposure{to: b, until: never}
	}
	if e.until >= b.queue.to {
		return rise, false
	}
	t := span{max(b.queue.from, e.until), min(b.queue.to, r.now-s.ripe())}
	p := s.collect(0, t.of(s.Recent))
	if e.until = max(e.until, t.to); p.calls() == 0 {
		return rise, false
	}
	e.calls.merge(p, baselineCalls)
	return e.calls.worse(&s.profile), true
}

// allowed is the rise in log latency that r's own bottleneck, if any, leaves it with.
func (r *watched) allowed() float64 {
	b := r.bottleneck
	if b == nil {
		return 0
	}
	return math.Log1p((b.aim(b.limit) - 1) * max(float64(unnoticed)/float64(r.cost()), 1))
}

// onset reports whether b is still finding the end of a queue that it has just met.
func (b *bottleneck) onset() bool {
	return b != nil && len(b.members) > 0 && b.probe != nil && !b.probe.routine && b.cause != CauseOverload
}

// noteQueue takes in a time during which the queue was far longer than the aim.
func (b *bottleneck) noteQueue(t span) {
	if t.from > b.queue.to+2*b.ripe() {
		b.queue.from = t.from
	}
	b.queue.to = max(b.queue.to, t.to)
}

func (b *bottleneck) heavy(r *watched) bool { return float64(r.InFlight) > heavyShare*b.limit }

// awaited reports whether a slower route is piling up, whose calls are too young to
// show if they are in b's queue. They may be what causes it.
func (b *bottleneck) awaited() bool {
	return slices.ContainsFunc(b.routes, func(r *watched) bool {
		return r.bottleneck != b && r.rising() && b.now-b.heldAt < awaitFor*r.calls.ripe() && r.calls.mean > b.latency()
	})
}

// move makes r a member of b, and returns the work that it brings.
func (b *bottleneck) move(r *watched) float64 {
	old, throughput := r.bottleneck, r.throughput
	if old != nil {
		old.drop(r)
	}
	if b.add(r); old != nil {
		r.throughput = throughput
	}
	b.best, b.capacity = b.best+r.work(), b.capacity+r.work()
	return r.work()
}

// take adds a route that has been seen to wait in b's queue. If the queue may be that
// route's doing, the search for its end starts again.
func (b *bottleneck) take(r *watched) {
	if work := b.move(r); !b.heavy(r) {
		b.limit += work
		return
	}
	b.heldAt = b.now
	b.markRates()
	b.startProbe(probe{queued: true})
	for s := range b.signals {
		s.above.reset()
	}
	b.setLimit(max(firstCut*b.work(), min(roundCalls, b.inFlight()/3)), CauseOverdue)
}

// drop releases a route that does not wait in b's queue.
func (b *bottleneck) drop(r *watched) {
	if i := slices.Index(b.bottlenecks, b); i < len(r.exposures) {
		r.exposures[i] = exposure{to: b, until: b.now}
	}
	share := 1 - r.work()/b.work()
	if b.release(r); len(b.members) > 0 {
		b.best, b.capacity = b.best*share, b.capacity*share
		b.setLimit(b.limit*share, b.cause)
	}
}

// splitSlow hands the routes that are still slow, after a cut that has cured others,
// to a bottleneck of their own. That goes on probing.
func (b *bottleneck) splitSlow() {
	var cured bool
	var slow []*signal
	for s := range b.signals {
		rise := s.here.worse(&s.profile)
		if cured = cured || rise.Below(slowRise); rise.Above(slowRise) && s == s.route.calls {
			slow = append(slow, s)
		}
	}
	if !cured || len(slow) == 0 || len(slow) == len(b.members) {
		return
	}
	other := b.hold(nil)
	for _, s := range slow {
		round := s.round
		other.move(s.route)
		s.round, other.limit = round, other.limit+max(float64(s.route.InFlight), 1)
	}
	other.evidence, other.peak = b.evidence, other.limit
	other.startProbe(probe{})
	other.stepDown(step)
}

// splitCalm releases the routes that do not feel a queue that others do, as they
// would if they shared it. Two queues that begin together look like one at first.
func (b *bottleneck) splitCalm() {
	doubt := func(r *watched) float64 { return tolerance + 1/math.Sqrt(r.rise.weight) }
	least := func(r *watched) float64 { return r.rise.value - doubt(r) }
	queued := slices.MaxFunc(b.members, func(x, y *watched) int { return cmp.Compare(least(x), least(y)) })
	expected := func(r *watched) float64 { // in a pool or on shared cores, whichever is less
		return min(math.Log1p(max(math.Expm1(least(queued)), 0)*float64(queued.calls.mean)/float64(r.cost())), least(queued))
	}
	if !slices.ContainsFunc(b.members, func(r *watched) bool { return r.rise.value+doubt(r) < expected(r) && expected(r) > 0 }) {
		return
	}
	for _, r := range slices.Clone(b.members) {
		if r != queued && r.rise.weight > 0 && (least(r) < 0 || r.rise.value < expected(r)/3) {
			b.drop(r)
		}
	}
}
