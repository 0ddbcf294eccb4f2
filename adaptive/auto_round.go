package adaptive

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

// A round has at least roundCalls calls, and waits for one in endedShare to end.
const roundCalls, endedShare = 8, 4

// rounds is a bottleneck's present round: the calls admitted under one limit.
type rounds struct {
	// While the calls that a cut left in flight are draining, it has yet to start.
	start    time.Duration
	draining bool
	// peak is the most in flight so far or, while draining, the fewest.
	peak            float64
	rejected        float64 // in all, when the limit was set
	rejectedByProbe float64 // in all, when the last probe ended
	judgedAt        time.Duration
}

// A round is a signal's part of that.
type round struct {
	// here is its calls admitted from from on.
	from time.Duration
	here profile
	// above is its calls at a probe's step before, which were admitted in before.
	above  profile
	before span
	// sharing is from 0 in a pool to 1 on shared cores. See [signal.slowdown].
	sharing average
}

// signals yields those of b's routes that have a baseline.
func (b *bottleneck) signals(yield func(*signal) bool) {
	for _, r := range b.members {
		for s := range r.signals {
			if s.known() && s.round != nil && !yield(s) {
				return
			}
		}
	}
}

// setLimit starts a round under a new limit. After a small move, calls that were
// admitted under the last one will do as well.
func (b *bottleneck) setLimit(limit float64, cause weir.Cause) {
	limit = max(limit, leastLimit)
	if b.probe != nil || math.Abs(math.Log(limit/b.limit)) > 2*tolerance {
		b.draining, b.start = true, b.now
	}
	if cause == CauseOverdue && b.probe != nil {
		b.probe.cut = limit
	}
	b.limit, b.cause, b.peak, b.rejected = limit, cause, 0, b.rejections()
}

func (b *bottleneck) rejections() float64 {
	return sum(b.members, func(r *watched) float64 { return float64(r.Rejected) })
}

// pressed reports whether the present limit has refused any call.
func (b *bottleneck) pressed() bool { return b.rejections() > b.rejected }

// unused reports whether no call has been refused since the last probe.
func (b *bottleneck) unused() bool { return b.rejections() == b.rejectedByProbe }

// load is the number in flight that the round's calls met.
func (b *bottleneck) load() float64 {
	if b.pressed() {
		return b.limit
	}
	return min(b.limit, max(b.peak, 1))
}

// restart begins the round afresh. While steering, a route that is slower than the
// rounds keeps its calls, or it would never be heard.
func (b *bottleneck) restart() {
	b.start, b.peak, b.draining = b.now, 0, false
	for s := range b.signals {
		if b.probe != nil || s.ripe() < b.length {
			s.from = b.now
		}
	}
}

func (b *bottleneck) lookEvery() time.Duration {
	return clamp(b.byLoad(func(r *watched) time.Duration { return r.calls.typical })/looksPerLatency, time.Millisecond, longestTick)
}

// advance moves the round on.
func (b *bottleneck) advance() {
	inFlight := b.inFlight()
	switch {
	case b.probe == nil && b.now >= b.probeAt:
		b.check()
	case b.draining:
		if inFlight < b.peak || b.peak == 0 {
			b.peak, b.start = inFlight, b.now
		}
		if inFlight > 2*b.limit && b.onset() {
			b.queue.to = b.now
		}
		switch drained := inFlight <= 1.1*b.limit+1; {
		case !drained && b.now-b.start <= 2*max(b.ripe(), b.latency()):
		case !drained && b.hung():
			b.giveUp()
		default:
			b.restart()
		}
	default:
		if b.peak = max(b.peak, inFlight); looksPerLatency*(b.now-b.judgedAt) >= b.byLoad(func(r *watched) time.Duration { return r.calls.typical }) {
			b.judgedAt = b.now
			b.judge()
		}
	}
}

// judge acts on the round, if it has had the calls.
func (b *bottleneck) judge() {
	var calls profile
	var gaps, ignored float64
	for _, r := range b.members {
		for s := range r.signals {
			if s.round == nil {
				s.round = &round{from: b.now}
			}
			admitted := s.admitted().of(s.Recent)
			if p := s.here.fill(admitted, b.now, s.prompt); s == r.gaps {
				gaps += p.n
			} else {
				ignored += float64(len(admitted)) - p.calls()
				calls.n, calls.served, calls.timedOut, calls.failed = calls.n+p.n, calls.served+p.served, calls.timedOut+p.timedOut, calls.failed+p.failed
			}
		}
	}
	enough := calls.calls() >= roundCalls && calls.served+calls.failed > 0 &&
		(calls.served >= roundCalls || (calls.served+calls.timedOut+calls.failed)*endedShare >= calls.calls())
	stopped := calls.timedOut > failuresPerSuccess*calls.served && calls.timedOut >= min(calls.calls()/endedShare, roundCalls) ||
		calls.failed > failuresPerSuccess*max(calls.n, 1) && b.limit > 1
	switch {
	case stopped && int(calls.timedOut+calls.failed) >= b.members[0].longestRun():
		b.afterTimeouts()
	case !enough && ignored > failuresPerSuccess*max(calls.calls(), 1) && b.now-b.start > max(standingFor*b.latency(), leastSilence):
		b.retire(true) // the calls end in ways that say nothing of load, so no round could ever raise the limit
	case b.now-b.start < b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() + r.calls.mean/2 }):
	case b.probe == nil:
		if enough || gaps >= recentCalls && b.rise().Above(slowRise) {
			b.steer()
		}
	case enough && !slices.ContainsFunc(b.members, b.unheard):
		b.explain()
	}
}

// admitted is when the ripe calls of s's round were admitted.
func (s *signal) admitted() span { return span{s.from, s.route.now - s.ripe()} }

// unheard reports whether r has many of the calls in flight, and has yet to show how they fare.
func (b *bottleneck) unheard(r *watched) bool {
	return b.heavy(r) && r.calls.here.calls() < firstCalls && b.now-b.start < awaitFor*r.calls.ripe()
}

// rise returns how much worse than the baseline the round's calls fared.
func (b *bottleneck) rise() compare.Rise {
	return b.compare(func(s *signal) compare.Rise { return s.here.worse(&s.profile) })
}

// noise is the part of the error in rise that more of the round's calls would shrink.
func (b *bottleneck) noise() float64 {
	return b.compare(func(s *signal) compare.Rise {
		r := s.here.worse(&s.profile)
		if r.Error != unknown {
			r.Error *= math.Sqrt(s.calls() / (s.profile.calls() + s.here.calls()))
		}
		return r
	}).Error
}

// compare blends a rise over the routes, each of which counts both by its number of
// calls and by its work. It returns that of their gaps if it is clearly the higher.
func (b *bottleneck) compare(rise func(*signal) compare.Rise) compare.Rise {
	var ofCalls, ofGaps blend
	mean := b.work() / b.throughput()
	for s := range b.signals {
		into := &ofCalls
		if s == s.route.gaps {
			into = &ofGaps
		}
		into.add(rise(s), s.here.calls()*(mean+s.route.cost().Seconds()))
	}
	calls, gaps := ofCalls.rise(), ofGaps.rise()
	if gaps.Log-gaps.Error > calls.Log || calls.Error == unknown {
		return gaps
	}
	return calls
}
