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
	slack        = 24
	chanceMemory = 8000
	slackCalls   = 150
	slackFactor  = 2.5
	leastSlack   = 6
	mostSlack    = 36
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
	leastSwing  = 0.6
	plainlySlow = 2.5
	mostFailing = 0.3

	relapseCalls  = 32
	relapseRise   = 0.3
	relapsePeriod = 2
	relapseFor    = 500

	strict         = 1.0
	lenient        = 0.5
	leadSwing      = 1.0
	leastSlow      = 1.5
	silentFor      = 20
	leastSilence   = 2 * time.Second
	standingPeriod = 16
	growingCalls   = 120
	streamTurns    = 4

	usualSwing = 2
	leastThird = 6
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

// slack is a backlog that chance would not give r. At a small backend chance gives a lot.
func (r *watched) slack() float64 {
	if r.calls.baseline.calls() < slackCalls {
		return slack
	}
	return clamp(slackFactor*r.chance, leastSlack+usualSwing*math.Sqrt(r.calls.usual), mostSlack)
}

// examine looks for the queue, if any, behind each open route that is in trouble.
func (a *auto) examine(suspects []*watched) {
	for _, r := range suspects {
		s := r.slowest()
		switch {
		case r.bottleneck != nil:
		case r.timingOut():
			a.hold(slices.DeleteFunc(slices.Clone(a.routes), func(o *watched) bool { return o.bottleneck != nil || o != r && !o.timingOut() })).afterTimeouts()
		case s != nil:
			if a.now-s.since < standingFor*leastWait && r.backlog(a.now) < 1 {
				continue
			}
			set := a.slowLike(s)
			if !a.pilingUp(set[:1], set) && (len(set) == 1 || !a.pilingUp(set, set)) {
				a.settle(set)
			}
		}
	}
}

// timingOut reports whether r's calls have stopped succeeding, and take long to fail.
func (r *watched) timingOut() bool {
	if r.timeouts >= timeoutStreak {
		for _, c := range slices.Backward(r.Calls.Recent) {
			if c.Took > 0 {
				return c.Took > max(giveUpFactor*r.calls.mean, 2*leastWait)
			}
		}
	}
	return false
}

// slowLike returns s, and the signals of other open routes that became slow with it.
// Only the route with the longest backlog speaks for the rest.
func (a *auto) slowLike(s *signal) []*signal {
	set := []*signal{s}
	if !s.rise.Above(memberRise) || slices.ContainsFunc(a.routes, func(r *watched) bool {
		return r.bottleneck == nil && r.calls.slow && r.backlog(a.now) > s.route.backlog(a.now)
	}) {
		return set
	}
	for _, r := range a.routes {
		if o := r.slowest(); o != nil && o != s && r.bottleneck == nil && a.now-o.since < 4*max(a.now-s.since, o.ripe()) &&
			o.collect(&a.scratch[0], span{s.since, o.stretch(a.now).to}.of(o.Recent), a.now).worse(&o.baseline).Above(memberRise) {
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
func (a *auto) pilingUp(set, all []*signal) bool {
	if slices.ContainsFunc(set, func(o *signal) bool { return o.route.backlog(a.now) > set[0].route.backlog(a.now) }) {
		return false
	}
	var backlog, served float64
	for _, s := range set {
		backlog, served = backlog+s.route.backlog(a.now), served+float64(s.route.completed()-s.ended)
	}
	if backlog < set[0].route.slack() && !set[0].silent(a.now) || a.now-set[0].since < scale(set[0].mean, nestedPatience*set[0].route.nested()) {
		return false
	}
	if s := set[0]; s.collect(&a.scratch[0], s.stretch(a.now).of(s.Recent), a.now).unharmed(&s.baseline) && !s.silent(a.now) {
		return false
	}
	queued := set[0].silent(a.now) || a.growing(set, 0) || a.growing(set, 0.6)
	// Cores that thrash soon finish nothing, and only the very first calls differ.
	for n := firstCalls; !queued && served < backlog && n < keptCalls/3; n *= 2 {
		rise, growth := a.experiment(set, func(s *signal) ([]Call, []Call) { return s.firstSlow(n, a.now) })
		if !set[0].dwindling(a.now) {
			rise.Error *= strict
		} else {
			rise.Error *= lenient
		}
		queued = compare.Judge(rise, growth) == compare.Queue
	}
	if queued {
		if i := slices.IndexFunc(a.bottlenecks, (*bottleneck).onset); i >= 0 {
			for _, s := range all {
				a.bottlenecks[i].take(s.route)
			}
			return true
		}
		b := a.hold(routesOf(all))
		if b.afterPileUp(all, served < backlog); b.probe != nil {
			b.probe.gradual = a.now-set[0].since > standingFor*set[0].mean && set[0].rise.Log < 2
		}
	}
	return queued
}

// silent reports whether calls have kept coming as before, and long since stopped succeeding.
func (s *signal) silent(now time.Duration) bool {
	r := s.route
	silence, unanswered := now-r.answeredAt, r.Admitted-r.Ended-r.answered
	return s.trusted && !r.streamed && unanswered > slack && silence > max(silentFor*s.mean, leastSilence) &&
		float64(unanswered)*float64(s.mean)/float64(silence) < 2*(s.usual-1)
}

// growing reports whether latency grew in step with the number in flight, all through
// the slow calls that are left after skipping a share of them.
func (a *auto) growing(set []*signal, skip float64) bool {
	between := func(from, to int) (compare.Rise, float64) {
		return a.experiment(set, func(s *signal) ([]Call, []Call) { thirds := s.thirds(skip, a.now); return thirds[from], thirds[to] })
	}
	calls := 0
	for _, s := range set {
		calls += len(s.thirds(skip, a.now)[0])
	}
	if calls < leastThird || compare.Judge(between(0, 2)) != compare.Queue {
		return false
	}
	for third := range 2 { // or latency took one step, and is level again
		if rise, growth := between(third, third+1); rise.Log <= growth/3 {
			return false
		}
	}
	return true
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
		if n := min(early.calls(), late.calls()); n > 0 && (s.trusted || s != s.route.gaps || late.worse(early).Above(math.Ln2)) {
			rise.add(late.worse(early), n)
			growth += n * (late.meanLoad() - early.meanLoad())
			slowdown += n * (math.Exp(late.worse(&s.baseline).Log) - 1 - nestedQueue*s.route.nested())
			wait = max(wait, late.typical()-s.typical, s.Mean-s.mean)
		}
	}
	if growth /= rise.weight; growth > leastGrowth/2 && slowdown > 0 && wait > leastWait {
		return rise.rise(), growth
	}
	return compare.Rise{}, 0
}

// thirds divides the slow calls that are ripe by time. The very first are left out,
// as they may have come before whatever changed.
func (s *signal) thirds(skip float64, now time.Duration) [3][]Call {
	calls := s.stretch(now).of(s.Recent)
	first := max(len(calls)/8, int(skip*float64(len(calls))))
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
		if float64(c.InFlight) >= s.usual+leadSwing*math.Sqrt(s.usual) && (c.Took == 0 || c.Took > scale(s.typical, leastSlow)) {
			if first = append(first, c); len(first) == 3*n {
				return first[:n], first[n:]
			}
		}
	}
	return nil, nil
}

// slowerPileUp is the age at which calls are ripe on the slowest route that is piling up, which may be what holds s up.
func (a *auto) slowerPileUp(s *signal) (ripe time.Duration) {
	for _, r := range a.routes {
		if r != s.route && r.backlog(a.now) > usualSwing*(1+math.Sqrt(r.calls.usual)) {
			ripe = max(ripe, min(r.calls.ripe()/4, time.Second))
		}
	}
	return ripe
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
	relapse := a.now < s.route.queuedUntil && len(calls) >= relapseCalls && s.rise.Log > relapseRise && s.route.backlog(a.now) > s.route.chance/2 && s.Mean-s.mean > leastWait
	if relapse && s.probeAt <= s.since {
		s.probeAt = boundary(a.now, relapsePeriod*s.mean)
	}
	if s.probeAt > s.since || s.retest || len(calls) >= growingCalls && s.route.backlog(a.now) > s.route.chance && a.now-s.since > standingFor*max(s.mean, leastWait)*time.Duration(1+2*s.route.nested()) && a.growing(set, 0) {
		if s.probeAt <= s.since {
			s.probeAt = boundary(a.now, standingPeriod*s.mean)
		} else if a.now >= s.probeAt {
			a.hold(routesOf(set)).afterPileUp(set, false)
		}
		return
	}
	if len(calls) < standingCalls || a.now-s.since < standingFor*max(s.ripe(), leastWait, a.slowerPileUp(s)) {
		return
	}
	if s.rise.Log < farRise && a.now-s.since < mildFactor*standingFor*s.ripe() {
		return
	}
	if s.route.Streams > 0 && s.route.completed()-s.ended < streamTurns*s.route.Streams && a.now-s.since < harmlessFor*s.ripe() {
		return
	}
	thirds := s.thirds(0, a.now)
	early, late := s.collect(&a.scratch[0], thirds[0], a.now), s.collect(&a.scratch[1], thirds[2], a.now)
	if late.failing(&s.baseline) < mostFailing && (differs(late.slower(early)) && len(calls) < chanceCalls || a.now-s.since < standingFor*early.typical() || late.served*endedShare < late.n) {
		return
	}
	middle, wait, failing := math.Exp(late.meanLoad()), max(late.typical()-s.typical, s.Mean-s.mean), late.failing(&s.baseline) > tolerance
	mostFail := late.failing(&s.baseline) > mostFailing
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
	pinned := swing*math.Sqrt(middle) < leastSwing && s.route.completed()-s.ended > standingFor*int(middle) && middle > 2
	switch {
	case verdict == compare.NoQueue && !pinned && !mostFail, !failing && (wait < leastWait || verdict != compare.Queue && !pinned):
		s.route.noteTrouble(s, a.now)
		s.accept(span{s.since + (a.now-s.ripe()-s.since)/2, a.now - s.ripe()}, a.now, few)
	case !failing && (len(calls) < chanceCalls || verdict == compare.Queue && s.route.backlog(a.now) < s.route.chance):
	case verdict == compare.Queue && !failing:
		s.probeAt = boundary(a.now, standingPeriod*s.mean)
	default:
		a.hold(routesOf(set)).inDoubt(set)
	}
}
