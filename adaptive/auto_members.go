package adaptive

import (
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
	rise  compare.Rise // of those calls
	// rivalry is how the bottleneck's room has gone with the route's calls in flight.
	rivalry regression
	// tried reports that the route has been dropped from it once. If it is back, it is likely to belong there.
	tried bool
}

// ample reports whether there are the calls to show that the route does not feel the queue.
func (e *exposure) ample() bool {
	return e.calls.n > trustedCalls && !e.tried || e.calls.n > baselineCalls/2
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
			if expected := b.expected(r, i); b.probe == nil && r.exposures[i].ample() && expected > tolerance && rise.Log < expected/3 && rise.Log+2*rise.Error < expected {
				b.drop(r)
				return
			}
		case own != nil && r.exposures[i].tried: // it left that one, and has shown a queue of its own
		case own != nil && own.proven && own.probe == nil && rise.Log < step*b.members[0].calls.rise.Log: // its own queue swings by that much
		case rise.Log-r.allowed() > max(joinSigmas*rise.Error, 2*tolerance) && r.calls.waited(&r.exposures[i].calls):
			b.take(r)
			return
		}
	}
}

// exposure returns r's exposure to the i'th bottleneck.
func (r *watched) exposure(i int) *exposure {
	for len(r.exposures) <= i {
		r.exposures = append(r.exposures, exposure{})
	}
	e := &r.exposures[i]
	if b := r.bottlenecks[i]; e.to != b {
		*e = exposure{to: b, until: never}
	}
	return e
}

// expose returns how much slower r's calls are when the i'th bottleneck has a long
// queue, and whether that is news.
func (r *watched) expose(i int) (rise compare.Rise, fresh bool) {
	s, b, e := r.calls, r.bottlenecks[i], r.exposure(i)
	queue := b.queue
	if b == r.bottleneck { // steering keeps a short one, which tells in the end
		queue = span{never, b.movedAt}
	}
	if e.until >= queue.to {
		return rise, false
	}
	t := span{max(queue.from, e.until), min(queue.to, r.now-s.ripe())}
	p := s.collect(0, t.of(s.Recent))
	if e.until = max(e.until, t.to); p.calls() == 0 {
		return rise, false
	}
	e.calls.merge(p, baselineCalls)
	e.rise = e.calls.worse(&s.profile)
	return e.rise, true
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
	return b != nil && len(b.members) > 0 && b.probe != nil && b.probe.kind != ofRoutine && b.probe.kind != ofRoom && b.cause != CauseOverload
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

// suspect returns the slowest open route that is piling up beside b's far quicker ones, if any.
// Its calls are too young to show that they are in the queue, but are its likely cause.
// Streams are left out, since their number grows slowly for all kinds of reasons.
func (b *bottleneck) suspect() (found *watched) {
	var slow time.Duration
	for _, r := range b.members {
		if slow = max(slow, 2*r.calls.mean); r.streamed {
			return nil
		}
	}
	for _, r := range b.routes {
		if r.bottleneck == nil && !r.streamed && r.rising() && r.calls.mean > slow && b.now-b.queue.from < awaitFor*r.calls.ripe() {
			found, slow = r, r.calls.mean
		}
	}
	return found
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

// take adds a route that waits in b's queue, or is suspected to. If the queue may be that
// route's doing, the search for its end starts again.
func (b *bottleneck) take(r *watched) {
	if work := b.move(r); !b.heavy(r) {
		b.limit += work
		return
	}
	b.heldAt = b.now
	b.markRates()
	b.probePile()
	b.probe.queued = true
	b.setLimit(max(firstCut*b.work(), min(leastProbe, b.inFlight()/3)), CauseOverdue)
}

// forget starts r's exposure to b afresh.
func (b *bottleneck) forget(r *watched) *exposure {
	e := r.exposure(slices.Index(b.bottlenecks, b))
	*e = exposure{to: b, until: b.now, tried: e.tried}
	return e
}

// drop releases a route that does not wait in b's queue.
func (b *bottleneck) drop(r *watched) {
	b.forget(r).tried = true
	share := 1 - r.work()/b.work()
	if b.release(r); len(b.members) > 0 {
		b.best, b.capacity, b.knownWork = b.best*share, b.capacity*share, b.knownWork*share
		b.setLimit(b.limit*share, b.cause)
	}
}

// splitSlow hands the routes that are still slow, after a cut that has cured others,
// to a bottleneck of their own, if they have the calls in flight to be its cause. That goes on probing.
func (b *bottleneck) splitSlow() {
	var cured bool
	var slow []*signal
	for s := range b.signals {
		rise := s.here.worse(&s.profile)
		if cured = cured || rise.Below(slowRise); rise.Above(slowRise) && s == s.route.calls {
			slow = append(slow, s)
		}
	}
	if !cured || !slices.ContainsFunc(slow, func(s *signal) bool { return b.heavy(s.route) }) || len(slow) == len(b.members) {
		return
	}
	other := b.hold(nil)
	for _, s := range slow {
		round := s.round
		other.move(s.route)
		s.round, other.limit = round, other.limit+max(float64(s.route.InFlight), 1)
	}
	other.evidence, other.peak = b.evidence, other.limit
	other.startProbe(probe{kind: ofDoubt})
	other.stepBy(step)
}

// expected is the least that r's log latency would rise by in b's queue, going by the
// member that has felt it most. In a pool all wait alike, and on cores all are stretched alike.
func (b *bottleneck) expected(r *watched, i int) (rise float64) {
	for _, o := range b.members {
		felt := o.exposure(i).rise
		least := max(felt.Log-compare.Sigmas*felt.Error, 0)
		if least > 0 && o.calls.trusted {
			rise = max(rise, min(least, math.Log1p(math.Expm1(least)*float64(o.calls.typical)/float64(r.calls.typical))))
		}
	}
	return rise
}
