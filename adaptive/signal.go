package adaptive

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// Calls are judged at an age of ripeFactor latencies, by when most have ended.
	// Under a heavy tail the mean is no guide, and mostRipe typical latencies must do.
	ripeFactor, mostRipe = 1.5, 6
	// A baseline needs firstCalls calls, and remembers about baselineCalls.
	firstCalls, baselineCalls = 4, 1000

	skewCalls    = 24
	sharingPrior = 0.3
	trustedCalls = 60
	// It learns from learnBatch calls at a time, at learnFactor times the age of ripe ones.
	learnBatch = 16
	// A difference in log latency under tolerance is none, however sure it is.
	tolerance = 0.05
	// Calls are slow from this rise in log latency.
	slowRise = 0.3
	// recentCalls that are not slow end a slow stretch.
	recentCalls = 16
)

// A signal is what Auto knows of one [Series]: its baseline, and whether it is slow.
type signal struct {
	*Series
	route *watched

	baseline profile
	// typical and mean are the baseline's latencies.
	typical, mean time.Duration
	skew, square  average // of latency over typical
	// usual is the number in flight on the route that the baseline's calls found.
	usual     float64
	learnedTo time.Duration
	draft     bool // many of its calls were still running

	// Calls from since on have been slow, taken together, or it is too early to say.
	since   time.Duration
	slow    bool
	rise    compare.Rise
	seen    int
	draftTo time.Duration
	retest  bool
	trusted bool
	probeAt time.Duration
	// ended is the route's Ended when the calls began to be slow, at endedAt.
	ended   int
	endedAt time.Duration

	// While its route is held: the calls under the present limit, from when they
	// were admitted, and those under the limit before.
	sharing float64
	before  span // when the calls of above were admitted

	from        time.Duration
	here, above *profile
}

func (s *signal) known() bool { return s.typical > 0 }

// ripe is the age at which a call is old enough to judge.
func (s *signal) ripe() time.Duration {
	typical := s.Series.typical()
	return max(scale(typical, ripeFactor), min(scale(s.Mean, ripeFactor), mostRipe*typical))
}

// collect makes p the profile of calls.
func (s *signal) collect(p *profile, calls []Call, now time.Duration) *profile {
	p.reset()
	var ripe time.Duration
	for _, c := range calls {
		if c.Outcome == weir.Overload && ripe == 0 {
			ripe = s.ripe()
		}
		p.add(c, now, ripe)
	}
	return p
}

// learn is the only writer of the baseline. It merges p into at most keep calls of
// it or, if they clearly differ, replaces it. It reports whether they did.
func (s *signal) learn(p *profile, keep float64) (replaced bool) {
	if p.served == 0 && !s.known() {
		return false
	}
	if rise := p.worse(&s.baseline); !s.known() || differs(rise) && (keep < baselineCalls || rise.Below(-slowRise/2-tolerance)) {
		replaced = true
		keep = 0
	}
	s.skew.weight, s.square.weight = min(s.skew.weight, max(keep, skewCalls)), min(s.square.weight, max(keep, skewCalls))
	if s.baseline.merge(p, keep); s.baseline.served > 0 {
		s.typical = s.baseline.typical()
	}
	s.mean = scale(s.typical, s.skew.or(float64(s.Mean)/math.Exp(s.Log)))
	if s.route.bottleneck == nil {
		s.usual = math.Exp(s.baseline.meanLoad())
	}
	return replaced
}

// forget drops the baseline, for calls admitted from since on to replace it.
func (s *signal) forget(since time.Duration) {
	s.typical, s.mean, s.since = 0, 0, since
}

// An average weighs each value by its calls, and remembers about baselineCalls of those.
type average struct{ weight, value float64 }

func (a *average) add(value, calls float64) {
	a.value += (value - a.value) * calls / (a.weight + calls)
	a.weight = min(a.weight+calls, baselineCalls)
}

func (a *average) or(guess float64) float64 {
	return (a.value*a.weight + max(guess, 1)) / (a.weight + 1)
}

// finished returns the calls of a span, if all have ended but those that are stuck.
func (s *signal) finished(of span, now time.Duration) []Call {
	calls := of.of(s.Recent)
	for i, c := range calls {
		if c.Took == 0 && now-c.Start < stuckFactor*s.Mean && len(calls)-i < keptCalls*3/4 {
			return calls[:i]
		}
	}
	return calls
}

// weigh learns the mean latency from calls that met no queue, and have all ended.
func (s *signal) weigh(calls []Call) {
	var sum, squares, n float64
	for _, c := range calls {
		if c.Took > 0 && c.Outcome == weir.Success {
			took := float64(c.Took) / float64(s.typical)
			sum, squares, n = sum+took, squares+took*took, n+1
		}
	}
	if n > 0 {
		s.skew.add(sum/n, n)
		s.square.add(squares/n, n)
		s.mean = scale(s.typical, s.skew.or(1))
	}
}

func differs(r compare.Rise) bool { return r.Above(2*tolerance) || r.Below(-2*tolerance) }

// restart forgets any slow stretch, and has the next begin at since or later.
func (s *signal) restart(since, now time.Duration) {
	s.probeAt, s.seen = math.MinInt64, 0
	s.since, s.slow, s.ended, s.endedAt = since, false, s.route.completed(), now
}

// stretch is the time in which the calls that may be slow, and are old enough to
// judge, were admitted. In a steep pile-up none is ripe, so half of them must do.
func (s *signal) stretch(now time.Duration) span {
	if !s.known() {
		return span{s.since, now - s.ripe()}
	}
	return span{s.since, now - min(s.ripe(), max((now-s.since)/2, scale(s.typical, ripeFactor)))}
}

// watch follows a signal whose route is not held. Scratch is overwritten.
func (s *signal) watch(now time.Duration, scratch *profile) {
	ripe := s.stretch(now)
	if ripe.to <= ripe.from {
		return
	}
	calls := ripe.of(s.Recent)
	if !s.known() {
		if s.Served >= firstCalls && len(calls) >= firstCalls {
			s.accept(ripe, now, scratch)
		}
		return
	}
	if s.study(now, scratch); s.route.bottleneck != nil {
		return
	}
	if len(calls) == 0 || !s.slow && len(calls) < 3 && len(calls) == s.seen {
		return
	}
	s.seen = len(calls)
	if !s.slow && s.quick(calls, now) {
		s.restart(ripe.to, now)
		s.retest = s.retest && len(calls) < firstCalls
		return
	}
	if s.collect(scratch, calls, now).calls() == 0 {
		return
	}
	rise := scratch.worse(&s.baseline)
	s.slow = rise.Log > slowRise && rise.Above(0)
	if n := len(calls); n > 2*recentCalls && s.collect(scratch, calls[n-max(recentCalls, n/8):], now).calls() > 0 {
		if lately := scratch.worse(&s.baseline); lately.Log < slowRise && lately.Below(rise.Log) {
			rise, s.slow = lately, false
		}
	}
	if n := len(calls) / 3; s.slow && n >= firstCalls && s.collect(scratch, calls[:n], now).calls() > 0 && scratch.worse(&s.baseline).Log < slowRise {
		s.since = calls[n].Start // it began later than it seemed
	}
	s.rise = rise
	if rise.Log <= slowRise || !s.slow && len(calls) > 2*max(recentCalls, int(s.baseline.calls())) {
		s.restart(ripe.to, now)
		s.retest = s.retest && len(calls) < firstCalls
	}
}

// quick reports, at little cost, that most calls were about as quick as the baseline and none failed.
func (s *signal) quick(calls []Call, now time.Duration) bool {
	slower, bound := 0, scale(s.typical, 1+slowRise)
	for _, c := range calls {
		if c.Outcome == weir.Overload {
			return false
		}
		if cmp.Or(c.Took, now-c.Start) > bound {
			slower++
		}
	}
	return 2*slower < len(calls)
}

// accept takes the calls admitted in a span for the baseline. Some are still
// running, so study will go over them again.
func (s *signal) accept(calls span, now time.Duration, scratch *profile) {
	if s.collect(scratch, calls.of(s.Recent), now).calls() > 0 {
		s.learn(scratch, 0)
		s.learnedTo, s.draftTo, s.draft, s.trusted = calls.from, calls.to, true, false
	}
	s.route.capacity = 0
	s.restart(calls.to, now)
}

// study learns from calls that were not slow, once they have ended.
func (s *signal) study(now time.Duration, scratch *profile) {
	all := span{s.learnedTo, s.since}
	if s.draft || s.route.bottleneck != nil {
		all.to = s.draftTo
	}
	calls := s.finished(all, now)
	enough := learnBatch
	if s.draft || s.route.bottleneck != nil {
		enough = len(all.of(s.Recent))
	}
	if len(calls) < enough {
		return
	}
	if s.collect(scratch, calls, now).calls() == 0 {
		s.draft = false
		return
	}
	switch s.learnedTo = calls[len(calls)-1].Start + 1; {
	case s.draft:
		s.learn(scratch, 0)
	case s.route.bottleneck != nil: // a probe has learned from them already
	case scratch.slower(&s.baseline).Above(tolerance):
		return
	case s.learn(scratch, baselineCalls), s.usual-1 > s.route.capacity*s.route.cost().Seconds():
		s.route.capacity = 0
	}
	s.trusted = s.trusted || !s.draft && s.route.bottleneck == nil && s.baseline.calls() > trustedCalls
	s.draft = false
	s.weigh(calls)
}

// slowdown turns a rise in log latency into 1 plus the time waited, in mean baselines.
// On shared cores every call is stretched alike. In a pool every call waits alike,
// so the typical call's wait is less of a mean baseline if there are far slower ones.
func (s *signal) slowdown(rise float64) float64 {
	stretched, waited := s.readings(rise)
	return 1 + waited + (stretched-waited)*clamp(s.sharing+sharingPrior, 0, 1)
}

func (s *signal) readings(rise float64) (stretched, waited float64) {
	stretched = math.Exp(rise) - 1
	return stretched, stretched * float64(s.typical) / float64(s.mean)
}

// noteSharing learns which of the two it is from the mean latency, which is right
// for both but far too noisy to steer by.
func (s *signal) noteSharing(rise, calls float64) {
	stretched, waited := s.readings(rise)
	if apart := stretched - waited; apart > tolerance {
		seen := (float64(s.Mean-s.mean)/float64(s.mean) - waited) / apart
		s.sharing += (clamp(seen, -2, 3) - sharingPrior - s.sharing) * min(apart, 1) * min(calls/recentMemory, 1) / 4
	}
}
