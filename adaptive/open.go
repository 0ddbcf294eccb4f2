package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// slack calls more than usual in flight is a queue that chance seldom makes,
	// even at 80% load on one worker.
	slack = 24
	// A wait under leastWait is no queue, however quick calls should be. A scheduler
	// or collector causes as much, and a real overload soon causes more.
	leastWait = 5 * time.Millisecond
	// A pile-up tells nothing until the log of the number in flight has risen by leastGrowth.
	leastGrowth = 0.2
	// Slow calls that show no pile-up are settled after standingFor latencies and
	// standingCalls calls, or chanceCalls if they do queue.
	standingFor, standingCalls, chanceCalls = 16, 48, 250
	// Under random arrivals the log of the number in flight swings by about 1.6 over
	// its square root. Under leastSwing, something holds it.
	leastSwing     = 0.6
	plainlySlow    = 2.5
	mostUnanswered = 4096
	usualSwing     = 2
	leastThird     = 6
	// Calls only time out once timeoutStreak have, with each success making up for timeoutsPerSuccess.
	timeoutStreak, timeoutsPerSuccess = 16, 8
	// The routes behind one queue wait alike, within this factor.
	alike = 3
	// Calls made for admitted requests are left to the limiter that admitted those,
	// until their latency has risen by a further nestedQueue baselines.
	nestedQueue    = 1.5
	nestedPatience = 30
)

// slowest returns the signal that is slow, if any, and the gaps if both are.
func (r *watched) slowest() (slow *signal) {
	for s := range r.signals {
		if s.slow {
			slow = s
		}
	}
	return slow
}

// backlog is how many more of r's calls are in flight than is known to be harmless.
func (r *watched) backlog(now time.Duration) float64 {
	if now > r.harmlessUntil {
		r.harmless = 0
	}
	return float64(r.InFlight) - max(r.calls.usual, r.harmless)
}

// examine looks for the queue, if any, behind each open route that is in trouble.
func (a *auto) examine(suspects []*watched) {
	slices.SortStableFunc(suspects, func(x, y *watched) int { return cmp.Compare(y.backlog(a.now), x.backlog(a.now)) })
	var seen []*watched
	for _, r := range suspects {
		s := r.slowest()
		switch {
		case r.bottleneck != nil || slices.Contains(seen, r):
		case r.timingOut():
			a.hold(slices.DeleteFunc(slices.Clone(a.routes), func(o *watched) bool { return o.bottleneck != nil || o != r && !o.timingOut() })).afterTimeouts()
		case s != nil:
			set := a.slowLike(s)
			for _, o := range set {
				seen = append(seen, o.route)
			}
			if !a.pilingUp(set) {
				a.settle(set)
			}
		}
	}
}

// timingOut reports whether r's calls have stopped succeeding, and take long to fail.
func (r *watched) timingOut() bool {
	if r.Admitted-r.answered >= mostUnanswered && r.calls.known() && !r.streamed && r.Ended-r.endedBefore < mostUnanswered/2 {
		return true
	}
	if r.timeouts >= timeoutStreak {
		for _, c := range slices.Backward(r.Calls.Recent) {
			if c.Took > 0 {
				return c.Took > max(giveUpFactor*r.calls.mean, 2*leastWait)
			}
		}
	}
	return false
}

// slowLike returns s, and the slow signals of other open routes that wait or are
// stretched about as much.
func (a *auto) slowLike(s *signal) []*signal {
	near := func(x, y float64) bool { return x < alike*y && y < alike*x }
	set := []*signal{s}
	for _, r := range a.routes {
		o := r.slowest()
		if o == nil || o == s || r.bottleneck != nil {
			continue
		}
		mine, theirs := math.Expm1(s.rise), math.Expm1(o.rise)
		if near(mine, theirs) || near(mine*float64(s.typical), theirs*float64(o.typical)) {
			set = append(set, o)
		}
	}
	return set
}

func routesOf(set []*signal) (routes []*watched) {
	for _, s := range set {
		routes = append(routes, s.route)
	}
	return routes
}

// pilingUp holds the routes of set, and reports true, if their calls are piling up
// in a queue. A pile-up is a free experiment, as it admits calls beside ever more
// others. If the later ones were no slower for that, there is no queue.
func (a *auto) pilingUp(set []*signal) bool {
	var backlog, served float64
	for _, s := range set {
		backlog, served = backlog+s.route.backlog(a.now), served+float64(s.route.Calls.Served-s.ended)
	}
	if backlog < slack || a.now-set[0].since < scale(set[0].mean, nestedPatience*set[0].route.nested()) {
		return false
	}
	if s := set[0]; s.collect(&a.scratch[0], s.stretch(a.now).of(s.Recent), a.now).unharmed(&s.baseline) {
		return false
	}
	parts := func(from, to int) func(*signal) ([]Call, []Call) {
		return func(s *signal) ([]Call, []Call) { thirds := s.thirds(a.now); return thirds[from], thirds[to] }
	}
	calls := 0
	for _, s := range set {
		calls += len(s.thirds(a.now)[0])
	}
	queued := calls >= leastThird && compare.Judge(a.experiment(set, parts(0, 2))) == compare.Queue
	for third := 0; queued && third < 2; third++ { // or latency took one step, and is level again
		rise, growth := a.experiment(set, parts(third, third+1))
		queued = rise.Log > growth/3
	}
	// Cores that thrash soon finish nothing, and only the very first calls differ.
	for n := firstCalls; !queued && served < backlog && n < keptCalls/3 && set[0].dwindling(a.now); n *= 2 {
		queued = compare.Judge(a.experiment(set, func(s *signal) ([]Call, []Call) { return s.firstSlow(n, a.now) })) == compare.Queue
	}
	if queued {
		a.hold(routesOf(set)).afterPileUp(set, served < backlog)
	}
	return queued
}

// experiment returns how much worse some later calls of each signal fared than some
// earlier ones, and how much the log of the number in flight had grown. It returns
// no rise if the later ones do not matter.
func (a *auto) experiment(set []*signal, pick func(*signal) (early, late []Call)) (compare.Rise, float64) {
	var rise blend
	var growth, slowdown float64
	var wait time.Duration
	for _, s := range set {
		first, last := pick(s)
		early, late := s.collect(&a.scratch[0], first, a.now), s.collect(&a.scratch[1], last, a.now)
		if n := min(early.calls(), late.calls()); n > 0 {
			rise.add(late.worse(early), n)
			growth += n * (late.meanLoad() - early.meanLoad())
			slowdown += n * (math.Exp(late.worse(&s.baseline).Log) - 1 - nestedQueue*s.route.nested())
			wait = max(wait, late.typical()-s.typical)
		}
	}
	if growth /= rise.weight; growth > leastGrowth/2 && slowdown > 0 && wait > leastWait {
		return rise.rise(), growth
	}
	return compare.Rise{}, 0
}

// thirds divides the slow calls that are ripe by time. The very first are left out,
// as they may have come before whatever changed.
func (s *signal) thirds(now time.Duration) [3][]Call {
	calls := s.stretch(now).of(s.Recent)
	first := len(calls) / 8
	for first < len(calls)/2 && float64(calls[first].InFlight) < s.usual+usualSwing*math.Sqrt(s.usual) {
		first++
	}
	calls = calls[first:]
	third := (len(calls) + 1) / 3
	return [3][]Call{calls[:third], calls[third : len(calls)-third], calls[len(calls)-third:]}
}

// dwindling reports whether the slow calls are ending no faster than they did at first.
func (s *signal) dwindling(now time.Duration) bool {
	more := 0
	for _, c := range s.stretch(now).of(s.Recent) {
		if c.Took > scale(s.typical, plainlySlow) && c.Outcome == weir.Success {
			more += cmp.Compare(c.Start+c.Took-s.since, scale(now-s.since, 0.6))
		}
	}
	return more <= 0
}

// firstSlow returns the first n calls that were slower than the baseline, and the next 2n.
func (s *signal) firstSlow(n int, now time.Duration) (first, next []Call) {
	for _, c := range s.stretch(now).of(s.Recent) {
		if c.Took == 0 || c.Took > scale(s.typical, plainlySlow) {
			if first = append(first, c); len(first) == 3*n {
				return first[:n], first[n:]
			}
		}
	}
	return nil, nil
}

// nested is the share of r's calls that were made for admitted requests.
func (r *watched) nested() float64 { return float64(r.Nested) / float64(max(r.Admitted, 1)) }

// settle decides about calls that have long been slow without piling up. The number
// in flight swings by chance, which is an experiment too. If that shows no queue,
// this latency is the new baseline. If it cannot tell, as when a fixed number of
// callers each wait for their answer, a probe must.
func (a *auto) settle(set []*signal) {
	s := set[0]
	calls := span{s.since, a.now - s.ripe()}.of(s.Recent)
	if len(calls) < standingCalls || a.now-s.since < standingFor*max(s.ripe(), leastWait) {
		return
	}
	thirds := s.thirds(a.now)
	early, late := s.collect(&a.scratch[0], thirds[0], a.now), s.collect(&a.scratch[1], thirds[2], a.now)
	if differs(late.slower(early)) && len(calls) < chanceCalls || a.now-s.since < standingFor*early.typical() || late.served*endedShare < late.n {
		return
	}
	middle, wait, failing := math.Exp(late.meanLoad()), late.typical()-s.typical, late.failing(&s.baseline) > tolerance
	few, many := &a.scratch[0], &a.scratch[1]
	few.reset()
	many.reset()
	for _, c := range calls[len(calls)/3:] {
		if float64(c.InFlight) > middle {
			many.add(c, a.now, s.ripe())
		} else {
			few.add(c, a.now, s.ripe())
		}
	}
	verdict, swing := compare.Unsure, 0.0
	if few.calls() > 0 && many.calls() > 0 {
		swing = many.meanLoad() - few.meanLoad()
		verdict = compare.Judge(many.worse(few), swing)
	}
	pinned := swing*math.Sqrt(middle) < leastSwing && s.route.Calls.Served-s.ended > standingFor*int(middle) && middle > 2
	switch {
	case !failing && (wait < leastWait || verdict != compare.Queue && !pinned):
		for _, s := range set {
			s.route.noteTrouble(s, a.now)
			s.accept(span{s.since + (a.now-s.ripe()-s.since)/2, a.now - s.ripe()}, a.now, few)
		}
	case len(calls) < chanceCalls:
	case s.probeAt < s.since:
		s.probeAt = boundary(a.now, standingFor*s.mean)
	case a.now < s.probeAt:
	case verdict == compare.Queue && !failing:
		a.hold(routesOf(set)).afterPileUp(set, false)
	default:
		a.hold(routesOf(set)).inDoubt(set)
	}
}
