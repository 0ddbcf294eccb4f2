package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
	"github.com/weir/weir/internal/tally"
)

const (
	// A round has at least roundCalls calls, and waits for one in endedShare to end.
	roundCalls, endedShare = 8, 4
	// Rates are averaged over about rateCalls calls, and at least rateFor latencies.
	rateCalls, rateFor = 100, 4
	// The load is compared with the limit over fitsCalls calls and fitsFor latencies,
	// and for at least leastFit, which outlasts the stalls of a real machine.
	fitsCalls, fitsFor, leastFit = 60, 16, 250 * time.Millisecond
	// After so long with few calls, whatever overload there was has gone with them.
	rest      = 5 * time.Second
	fullShare = 0.6
	lagShare  = 0.33
	// What was shown to be harmless is believed for harmlessFor latencies.
	harmlessFor   = 1000
	leastHarmless = 5 * time.Minute
)

// A bottleneck is a set of routes that wait in one queue, and the limit that holds them.
type bottleneck struct {
	*auto
	members  []*watched
	limit    float64
	cause    weir.Cause
	evidence *evidence
	lookAt   time.Duration

	// The present round's calls are those admitted from start on. While the calls
	// that a cut left in flight are draining, it has yet to start.
	start               time.Duration
	draining, transient bool
	fitted              int
	seenAt              time.Duration

	heldAt time.Duration

	servedBefore                   float64
	peak                           float64 // in flight
	rejectedBefore, admittedBefore float64

	probe *probe // nil while steering
	steering
	queue span // the last time that it was far longer than the aim

	// capacity is the work that it gets done when it is full, in calls in flight.
	capacity float64
	fitAt    time.Duration // when the load was last compared with that
	ratedAt  time.Duration
}

// A member is a route's part in its bottleneck.
type member struct {
	bottleneck *bottleneck
	// throughput is its calls that end in a second, and open its streams that are
	// getting their events at full speed.
	throughput, open float64
	rated, fit       counts // at the bottleneck's ratedAt and fitAt
	rise             average
	found            float64
}

type counts struct{ admitted, rejected, ended int }

func (r *watched) counts() counts { return counts{r.Admitted, r.Rejected, r.completed()} }

// cost is how long one of r's calls holds a slot when it meets no queue.
func (r *watched) cost() time.Duration {
	cost := r.calls.mean
	if cost == 0 {
		cost = r.Calls.Mean
	}
	if r.throughput > 0 {
		cost += time.Duration(r.open / r.throughput * float64(time.Second))
	}
	return max(cost, time.Microsecond)
}

// openStreams is how many streams at full speed would get as much done as r's do.
func (r *watched) openStreams() float64 {
	if r.gaps == nil || !r.gaps.known() {
		return float64(r.Streams)
	}
	return float64(r.Streams) * min(float64(r.gaps.typical)/float64(r.Gaps.typical()), 1)
}

// hold makes a bottleneck of routes. The caller gives it its first limit.
func (a *auto) hold(routes []*watched) *bottleneck {
	b := &bottleneck{auto: a, fitAt: a.now, heldAt: a.now, seenAt: a.now, queue: span{math.MinInt64 / 2, math.MinInt64 / 2}, ratedAt: a.now, lookAt: a.now}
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
	s := r.slowest()
	if s == nil {
		s = r.calls
	}
	r.member = member{
		bottleneck: b, found: float64(r.InFlight), rated: r.counts(), fit: r.counts(), open: r.openStreams(),
		throughput: float64(r.completed()-s.ended) / max(b.now-s.endedAt, r.calls.mean, leastLook).Seconds(),
	}
	r.trouble, b.members = nil, append(b.members, r)
	for s := range b.allSignals(r) {
		s.from, s.here, s.above = b.now, new(profile), new(profile)
		if s.known() {
			s.learnedTo, s.draftTo, s.draft = s.since, s.since, false
		}
	}
}

func (*bottleneck) allSignals(r *watched) func(func(*signal) bool) {
	return func(yield func(*signal) bool) { _ = yield(r.calls) && r.gaps != nil && yield(r.gaps) }
}

// release opens r again.
func (b *bottleneck) release(r *watched) {
	b.members = slices.DeleteFunc(b.members, func(o *watched) bool { return o == r })
	r.bottleneck, r.timeouts = nil, 0
	for s := range b.allSignals(r) {
		s.here, s.above = nil, nil
		if s.learnedTo, s.draft = b.now, false; s.known() {
			s.restart(b.now, b.now)
		}
	}
}

// lift opens all the routes.
func (b *bottleneck) lift() {
	for len(b.members) > 0 {
		b.release(b.members[0])
	}
}

// signals yields those of its routes that have a baseline.
func (b *bottleneck) signals(yield func(*signal) bool) {
	for _, r := range b.members {
		for s := range r.signals {
			if s.here != nil && !yield(s) {
				return
			}
		}
	}
}

func (b *bottleneck) trusted() bool {
	return b.probe.routine || b.sum(func(r *watched) float64 { return float64(r.InFlight+1) * (tally.OneIf(r.calls.trusted) - 0.5) }) > 0
}

func (b *bottleneck) known() bool {
	return slices.ContainsFunc(b.members, func(r *watched) bool { return r.calls.known() })
}

func (b *bottleneck) sum(of func(*watched) float64) (sum float64) {
	for _, r := range b.members {
		sum += of(r)
	}
	return sum
}

func (b *bottleneck) inFlight() float64 {
	return b.sum(func(r *watched) float64 { return float64(r.InFlight) })
}

func (b *bottleneck) throughput() float64 {
	return b.sum(func(r *watched) float64 { return r.throughput })
}

// work is the number of calls in flight that would get the same throughput with no
// queue. That is Little's law.
func (b *bottleneck) work() float64 {
	return b.sum(func(r *watched) float64 { return r.throughput * r.cost().Seconds() })
}

// byLoad returns the mean of a duration over the calls in flight.
func (b *bottleneck) byLoad(of func(*watched) time.Duration) time.Duration {
	weight := func(r *watched) float64 { return float64(r.InFlight) + r.throughput*r.cost().Seconds() + 1e-3 }
	return time.Duration(b.sum(func(r *watched) float64 { return weight(r) * float64(of(r)) }) / b.sum(weight))
}

// latency is how long its calls hold their slots when they meet no queue.
func (b *bottleneck) latency() time.Duration { return b.byLoad((*watched).cost) }

// lag is how long a new limit takes to have its full effect. Where a few calls are
// far slower than the rest, that is longer than a mean latency.
func (b *bottleneck) lag() time.Duration {
	return b.byLoad(func(r *watched) time.Duration {
		s := r.calls
		return max(r.cost(), scale(s.typical, lagShare*s.square.or(1)/s.skew.or(1)))
	})
}

// setLimit starts a round under a new limit.
func (b *bottleneck) setLimit(limit float64, cause weir.Cause) {
	limit = max(limit, leastLimit)
	if b.probe != nil || math.Abs(math.Log(limit/b.limit)) > 2*tolerance {
		b.draining = true
		b.restart()
	}
	b.admittedBefore = b.admitted()
	b.limit, b.cause, b.peak, b.rejectedBefore = limit, cause, 0, b.rejected()
}

func (b *bottleneck) restart() {
	b.start, b.servedBefore = b.now, b.served()
	for _, r := range b.members {
		for s := range b.allSignals(r) {
			if b.probe != nil || s.ripe() < b.now-b.movedBefore {
				s.from = b.now
			}
		}
	}
}

// update reports whether the bottleneck is still needed.
func (b *bottleneck) update() bool {
	if len(b.members) == 0 {
		return false
	}
	inFlight := b.inFlight()
	if inFlight == 0 && b.now-b.seenAt > max(rest, fitsFor*b.latency()) {
		b.lift()
		return false
	}
	b.seenAt = b.now
	if b.draining && b.onset() && inFlight > 2*b.limit {
		b.queue.to = b.now
	}
	if b.draining && (b.probe != nil || b.now < b.probeAt) {
		if inFlight < b.peak || b.peak == 0 {
			b.peak, b.start = inFlight, b.now
		}
		ripe := b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() })
		if b.draining = inFlight > 1.1*b.limit+1 && b.now-b.start < 2*max(ripe, b.latency()); !b.draining {
			b.peak = 0
			b.restart()
		}
	} else if b.peak = max(b.peak, inFlight); b.probe == nil && b.now >= b.probeAt {
		b.check()
	} else if b.now >= b.lookAt {
		b.lookAt = b.now + b.byLoad(func(r *watched) time.Duration { return r.calls.typical })/looksPerLatency
		b.judge()
	}
	b.rate()
	if len(b.members) > 0 && b.fits() {
		for _, r := range b.members {
			if b.fitted == 1 && b.transient { // the queue would have gone by itself
				r.harmless = max(r.harmless, 2*r.found)
				r.harmlessUntil, r.queuedUntil = b.now+max(harmlessFor*r.cost(), leastHarmless), 0
			} else {
				r.queuedUntil = b.now + relapseFor*r.cost()
			}
		}
		b.lift()
	}
	return len(b.members) > 0
}

// rate follows each route's throughput while the backend is full: during steering,
// and as a pile-up drains.
func (b *bottleneck) rate() {
	length := (b.now - b.ratedAt).Seconds()
	served := b.sum(func(r *watched) float64 { return float64(r.completed() - r.rated.ended) })
	switch {
	case b.probe == nil && length > 0:
		latency := b.latency().Seconds()
		weight := 1 - math.Exp(-length/clamp(rateCalls/b.throughput(), rateFor*latency, fitsFor*latency))
		for _, r := range b.members {
			r.throughput += (float64(r.completed()-r.rated.ended)/length - r.throughput) * weight
			r.open += (r.openStreams() - r.open) * weight
		}
	case b.probe != nil && b.draining && !b.probe.queued:
		if served >= recentCalls && b.sum(func(r *watched) float64 { return float64(r.completed()-r.rated.ended) * r.cost().Seconds() }) > length*b.work() {
			for _, r := range b.members {
				r.throughput = float64(r.completed()-r.rated.ended) / length
			}
			b.limit = max(b.limit, min(firstCut*b.work(), step*cmp.Or(b.probe.load, b.inFlight()*2)))
		}
		return
	}
	for _, r := range b.members {
		r.rated = r.counts()
	}
	b.ratedAt = b.now
}

// judge acts on the round, if it has had the calls.
func (b *bottleneck) judge() {
	var calls, gaps, served, timedOut, failed float64
	for _, r := range b.members {
		for s := range b.allSignals(r) {
			if s.here == nil {
				s.from, s.here, s.above = b.now, new(profile), new(profile)
			}
			if p := s.collect(s.here, span{s.from, b.now - s.ripe()}.of(s.Recent), b.now); s == r.gaps {
				gaps += p.n
			} else {
				calls, served, timedOut, failed = calls+p.calls(), served+p.served, timedOut+p.timedOut, failed+p.failed
			}
		}
	}
	if b.probe == nil && calls < roundCalls && gaps >= 2*roundCalls && b.against(baselineOf).Above(slowRise) {
		calls, served = gaps, gaps
	}
	switch {
	case timedOut > timeoutsPerSuccess*served && timedOut >= min(calls/endedShare, roundCalls), failed > timeoutsPerSuccess*max(calls-failed, 1) && b.limit > 1:
		b.afterTimeouts()
	case calls < roundCalls || served+failed == 0 || (served+timedOut+failed)*endedShare < calls && served < roundCalls:
	case b.now-b.start < b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() + r.calls.mean/2 }):
	case b.probe != nil && slices.ContainsFunc(b.members, b.unripe):
	case b.probe != nil:
		b.explain()
	default:
		b.steer()
	}
}

// unripe reports whether r has many of the calls in flight, and has yet to show how they fare.
func (b *bottleneck) unripe(r *watched) bool {
	return float64(r.InFlight) > causeShare*b.limit && r.calls.here.calls() < firstCalls && b.now-b.start < awaitFor*r.calls.ripe()
}

func baselineOf(s *signal) *profile { return &s.baseline }

func (b *bottleneck) served() float64 {
	return b.sum(func(r *watched) float64 { return float64(r.completed()) })
}

// noise is the standard error of the round's latency.
func (b *bottleneck) noise() float64 {
	calls, gaps := b.compare(func(s *signal) compare.Rise {
		r := s.here.worse(&s.baseline)
		if r.Error != unknown {
			r.Error *= math.Sqrt(s.baseline.calls() / (s.baseline.calls() + s.here.calls()))
		}
		return r
	})
	if calls.Error == unknown {
		calls = gaps
	}
	return calls.Error
}

// against returns how much worse the round's calls fared than others of the same routes.
func (b *bottleneck) against(other func(*signal) *profile) compare.Rise {
	return higher(b.compare(func(s *signal) compare.Rise { return s.here.worse(other(s)) }))
}

func higher(x, y compare.Rise) compare.Rise {
	if y.Error != unknown && (x.Error == unknown || y.Log-y.Error > x.Log) {
		return y
	}
	return x
}

// compare blends a rise over the routes, for their calls and for their gaps. A route
// counts both by its number of calls and by its work.
func (b *bottleneck) compare(rise func(*signal) compare.Rise) (calls, gaps compare.Rise) {
	var ofCalls, ofGaps blend
	mean := b.work() / max(b.throughput(), 1e-9)
	for s := range b.signals {
		into := &ofCalls
		if s == s.route.gaps {
			into = &ofGaps
		}
		into.add(rise(s), s.here.calls()*(mean+s.route.cost().Seconds()))
	}
	return ofCalls.rise(), ofGaps.rise()
}

// fits reports whether the load would need no limit.
func (b *bottleneck) fits() bool {
	length := b.now - b.fitAt
	if length < max(fitsFor*b.latency(), leastFit) {
		return false
	}
	var offered, rejected, demand, carried float64
	for _, r := range b.members {
		admitted, refused := float64(r.Admitted-r.fit.admitted), float64(r.Rejected-r.fit.rejected)
		slots := float64(r.cost()) / float64(length)
		offered, rejected, demand, carried = offered+admitted+refused, rejected+refused, demand+(admitted+refused)*slots, carried+admitted*slots
	}
	if b.probe != nil && rejected > 0 && b.fitted == 0 {
		return false
	}
	if offered < fitsCalls && (length < rest || rejected > 0 || b.inFlight() > 0) {
		return false
	}
	fits := b.probe == nil && demand*(1+2/math.Sqrt(offered)) < b.capacity
	if !fits && rejected > 0 && demand < b.capacity && offered < baselineCalls { // more calls will tell
		return false
	}
	b.fitted++
	b.transient = fits
	if b.fitAt = b.now; b.probe == nil && (carried > b.capacity || carried < fullShare*demand) {
		b.capacity = carried
	}
	for _, r := range b.members {
		switch r.fit = r.counts(); {
		case b.probe != nil:
		case carried < (1-tolerance)*demand && b.roomy == 0:
			r.capacity = b.capacity / r.cost().Seconds()
		case carried >= b.capacity:
			r.capacity = 0
		}
	}
	if b.probe == nil {
		b.splitCalm()
	}
	return offered < fitsCalls || rejected == 0 && b.roomy > 0 || fits
}
