package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// Throughput is averaged over about rateCalls calls.
const rateCalls = 100

// A bottleneck is a set of routes that wait in one queue, and the limit that holds them.
type bottleneck struct {
	*auto
	members  []*watched
	limit    float64
	cause    weir.Cause
	evidence *evidence

	rounds
	probe *probe // nil while steering
	steering

	// queue is the last time that the queue was far longer than the aim.
	queue span
	// capacity is the work that it gets done when it is full, in calls in flight.
	capacity float64
	// knownWork is the work that it has been seen to get done. It falls only when a higher limit does not help.
	knownWork float64
	// These are when it was first cut and last had a call in flight, and when the throughput and
	// the load were last looked at.
	heldAt, busyAt, ratedAt, fitAt time.Duration
	// lowest is the lowest limit since fitAt.
	lowest float64
	// lasting reports that the load has been found not to fit.
	lasting bool
	// proven reports that a cut has been seen to help beyond doubt.
	proven bool
}

// A member is a route's part in its bottleneck.
type member struct {
	bottleneck *bottleneck
	// throughput is its calls that are completed in a second, and open how many
	// streams at full speed would get as much done as its own do.
	throughput, open float64
	found            int    // in flight when it joined
	rated, fit       counts // at the bottleneck's ratedAt and fitAt
}

// hold makes a bottleneck of routes. The caller gives it its first limit.
func (a *auto) hold(routes []*watched) *bottleneck {
	b := &bottleneck{auto: a, queue: span{never, never}, heldAt: a.now, busyAt: a.now, ratedAt: a.now, fitAt: a.now, lowest: ceiling}
	b.judgedAt, b.movedAt = a.now, a.now
	if i := slices.Index(a.bottlenecks, nil); i >= 0 {
		a.bottlenecks[i] = b
	} else {
		a.bottlenecks = append(a.bottlenecks, b)
	}
	for _, r := range routes {
		b.add(r)
	}
	return b
}

func (b *bottleneck) add(r *watched) {
	s := cmp.Or(r.slowest(), r.calls)
	r.member = member{
		bottleneck: b, found: r.InFlight, rated: r.counts(), fit: r.counts(), open: r.openStreams(),
		throughput: float64(r.completed()-s.completed) / max(b.now-s.beganAt, r.calls.mean, leastWait).Seconds(),
	}
	b.knownWork += r.calls.usual - 1
	r.trouble, r.peak, b.members = nil, 0, append(b.members, r)
	for s := range r.signals {
		s.round, s.unread, s.draft = &round{from: b.now}, span{}, false
	}
}

// release opens r again.
func (b *bottleneck) release(r *watched) {
	b.members = slices.DeleteFunc(b.members, func(o *watched) bool { return o == r })
	r.bottleneck, r.timeouts = nil, 0
	for s := range r.signals {
		s.drift.resume(b.now)
		if s.round = nil; !s.draft {
			s.unread.from = b.now
		}
		if s.known() {
			s.restart(b.now)
		}
	}
}

// lift opens all the routes.
func (b *bottleneck) lift() {
	for len(b.members) > 0 {
		b.release(b.members[0])
	}
}

func (r *watched) openStreams() float64 {
	if r.gaps == nil || !r.gaps.known() {
		return float64(r.Streams)
	}
	return float64(r.Streams) * min(float64(r.gaps.typical)/float64(r.Gaps.latest()), 1)
}

// work is the number of r's calls in flight that would get the same throughput with
// no queue. That is Little's law.
func (r *watched) work() float64 { return r.throughput * r.cost().Seconds() }

func (b *bottleneck) work() float64 { return max(sum(b.members, (*watched).work), 1e-9) }

func (b *bottleneck) throughput() float64 {
	return max(sum(b.members, func(r *watched) float64 { return r.throughput }), 1e-9)
}

func (b *bottleneck) inFlight() float64 {
	return sum(b.members, func(r *watched) float64 { return float64(r.InFlight) })
}

func (b *bottleneck) usual() float64 {
	return sum(b.members, func(r *watched) float64 { return r.calls.usual })
}

// byLoad returns the mean of a duration over the calls in flight.
func (b *bottleneck) byLoad(of func(*watched) time.Duration) time.Duration {
	weight := func(r *watched) float64 { return float64(r.InFlight) + r.work() + 1e-3 }
	return time.Duration(sum(b.members, func(r *watched) float64 { return weight(r) * float64(of(r)) }) / sum(b.members, weight))
}

// latency is how long its calls hold their slots when they meet no queue.
func (b *bottleneck) latency() time.Duration { return b.byLoad((*watched).cost) }

// lag is how long a new limit takes to have its effect. Where a few calls are far
// slower than the rest, that is longer than a mean latency.
func (b *bottleneck) lag() time.Duration {
	return b.byLoad(func(r *watched) time.Duration { return scale(r.cost(), math.Sqrt(r.calls.skew.or(1))) })
}

func (b *bottleneck) ripe() time.Duration {
	return b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() })
}

// update reports whether the bottleneck is still needed.
func (b *bottleneck) update() bool {
	for _, step := range [...]func(){b.noteRest, b.advance, b.rate, b.compareLoad} {
		if len(b.members) > 0 {
			step()
		}
	}
	return len(b.members) > 0
}

// rate follows each route's throughput while the backend is full: during steering,
// and as a pile-up drains.
func (b *bottleneck) rate() {
	length := (b.now - b.ratedAt).Seconds()
	completed := func(r *watched) float64 { return float64(r.completed() - r.rated.completed) }
	switch {
	case length == 0:
	case b.probe == nil:
		latency := b.latency().Seconds()
		weight := 1 - math.Exp(-length/clamp(rateCalls/b.throughput(), 4*latency, standingFor*latency))
		for _, r := range b.members {
			r.throughput += (completed(r)/length - r.throughput) * weight
			r.open += (r.openStreams() - r.open) * weight
		}
	case b.draining && b.cause == CauseOverdue:
		// Calls end in batches and slow ones end late, so a higher figure needs a latency's time, and a lower one two.
		latencies, done := length/b.latency().Seconds(), sum(b.members, func(r *watched) float64 { return completed(r) * r.cost().Seconds() })
		if latencies > 1 && sum(b.members, completed) >= recentCalls && done > length*b.work() || latencies > 2 && b.inFlight() > 1.5*b.limit {
			for _, r := range b.members {
				r.throughput = completed(r) / length
			}
			b.limit = max(b.probe.cut, min(firstCut*b.work(), step*cmp.Or(b.probe.load, 2*b.inFlight())))
		}
		return
	}
	b.markRates()
}

func (b *bottleneck) markRates() {
	b.ratedAt = b.now
	for _, r := range b.members {
		r.rated = r.counts()
	}
}
