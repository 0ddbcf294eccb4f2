package adaptive

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// An experiment needs leastCalls on each side, and the log of the number in flight to differ by leastGrowth.
	leastCalls, leastGrowth = 6, 0.1
	// Calls made for admitted requests are left to the limiter that admitted those, for
	// nestedPatience baselines and until they wait nestedQueue more than others would.
	nestedPatience, nestedQueue = 30, 1.5
	// A young baseline may hold only the quick calls, which end first. Against one, calls
	// must have been slow for coldPatience baselines.
	coldPatience = 12
)

// examine looks for the queue, if any, behind the open routes that are in trouble.
func (a *auto) examine() {
	var worst *signal
	var backlog float64
	for _, r := range a.routes {
		if r.timingOut() {
			a.hold(slices.DeleteFunc(slices.Clone(a.routes), func(o *watched) bool { return !o.timingOut() })).afterTimeouts()
		}
		if s := r.slowest(); s != nil {
			if backlog += max(r.backlog(), 0); worst == nil || r.backlog() > worst.route.backlog() {
				worst = s
			}
		}
	}
	for _, r := range a.routes {
		s := r.slowest()
		if s == nil || r.lookedAt != a.now {
			continue
		}
		switch {
		case r.silent():
			a.cut(a.slowLike(s), pileUp{stalled: true})
		case a.cpu == weir.CPUSwamped && s.usual < float64(waitingPerCore*a.cores) && s.Mean-s.mean > leastWait: // calls that only compute queue in plain sight
			a.cut(a.slowLike(s), pileUp{})
		case a.pilingUp([]*signal{s}):
		case s != r.calls && r.calls.slow && a.pilingUp([]*signal{r.calls}): // first events show growth sooner than gaps do
		case s == worst && backlog >= r.slack() && backlog > r.backlog() && a.pilingUp(a.slowLike(s)):
		default:
			s.settle()
		}
	}
}

// slowLike returns s, and the signals of other open routes that became slow with it.
func (a *auto) slowLike(s *signal) []*signal {
	set := []*signal{s}
	for _, r := range a.routes {
		o := r.slowest()
		if o != nil && r != s.route && s.rise.Above(memberRise) && a.now-o.since < 4*max(a.now-s.since, o.ripe()) &&
			o.worse(span{s.since, o.stretch().to}.of(o.Recent)).Above(memberRise) && o.waited(&a.scratch[0]) {
			set = append(set, o)
		}
	}
	return set
}

// A pileUp is what is known of a queue when it is first cut.
type pileUp struct {
	// stalled reports that so few calls were ending that throughput says nothing, and
	// flooded that the only evidence is the surge of arrivals that came with that.
	stalled, flooded bool
}

// pilingUp cuts the routes of set, and reports true, if their calls are piling up in
// a queue. A pile-up is a free experiment, as it admits calls beside ever more
// others. If the later ones were no slower for that, there is no queue.
func (a *auto) pilingUp(set []*signal) bool {
	s := set[0]
	backlog, length := sum(set, func(s *signal) float64 { return s.route.backlog() }), a.now-s.since
	if backlog < s.route.slack() || length < scale(s.mean, nestedPatience*s.route.nested()) || !couldQueue(s.rise.Log, inFlight(set)) ||
		s.collect(0, s.stretch().of(s.Recent)).unharmed(&s.profile, s.drift.reach()/2) || s.drifted() {
		return false
	}
	p := pileUp{stalled: sum(set, func(s *signal) float64 { return float64(s.route.completed() - s.completed) }) < backlog}
	switch {
	case (s.trusted || length > coldPatience*s.typical) && growing(set):
	case p.stalled && flooded(set):
		p.flooded = true
	case !p.stalled || !inOrder(set):
		return false
	}
	a.cut(a.slowLike(s), p)
	return true
}

func inFlight(set []*signal) float64 {
	return sum(set, func(s *signal) float64 { return float64(s.route.InFlight) })
}

// cut holds the routes of set, with any others whose queue has just shown.
func (a *auto) cut(set []*signal, p pileUp) {
	if i := slices.IndexFunc(a.bottlenecks, (*bottleneck).onset); i >= 0 {
		for _, s := range set {
			a.bottlenecks[i].take(s.route)
		}
		return
	}
	b := a.holdSlow(set)
	b.afterPileUp(p)
	if r := b.suspect(); r != nil && b.probe != nil {
		b.take(r)
	}
}

// growing reports whether latency grew in step with the number in flight, all through the slow calls.
func growing(set []*signal) bool {
	if sum(set, func(s *signal) float64 { return float64(len(s.thirds()[0])) }) < leastCalls || compare.Judge(experiment(set, 0, 2)) != compare.Queue {
		return false
	}
	for third := range 2 { // or latency took one step, and is level again
		if rise, growth := experiment(set, third, third+1); rise.Log <= growth/3 {
			return false
		}
	}
	return true
}

// thirds divides the stretch's calls by time. It leaves out any that may have come
// before whatever changed.
func (s *signal) thirds() [3][]Call {
	calls := s.stretch().of(s.Recent)
	first := len(calls) / 8
	for first < len(calls)/2 && float64(calls[first].InFlight) < s.usual+2*s.route.swing() {
		first++
	}
	calls = calls[first:]
	third := (len(calls) + 1) / 3
	return [3][]Call{calls[:third], calls[third : len(calls)-third], calls[len(calls)-third:]}
}

// crowded reports whether c found more in flight than usual.
func (s *signal) crowded(c Call) bool { return float64(c.InFlight) >= s.usual+s.route.swing() }

// couldQueue reports whether so many calls in flight could cause a rise in log latency.
// In a pool it is at most the log of their number, and on cores that thrash half as much again.
func couldQueue(rise, inFlight float64) bool { return rise < 1.5*math.Log(inFlight)+farRise }

// experiment returns how much worse a later third of each signal's calls fared than an
// earlier one, and how much the log of the number in flight had grown. It returns
// no rise if the later ones waited too little to matter.
func experiment(set []*signal, from, to int) (compare.Rise, float64) {
	var all blend
	var growth, excess float64
	var wait time.Duration
	for _, s := range set {
		thirds := s.thirds()
		early, late := s.collect(0, thirds[from]), s.collect(1, thirds[to])
		rise, n := late.worse(early), min(early.calls(), late.calls())
		// While streams are multiplying, their long gaps are seen later than their short ones.
		if rise.Error == unknown || s == s.route.gaps && !rise.Above(slowRise) {
			continue
		}
		all.add(rise, n)
		growth += n * (late.meanLoad() - early.meanLoad())
		excess += n * (math.Expm1(late.worse(&s.profile).Log) - nestedQueue*s.route.nested())
		wait = max(wait, s.wait(late))
	}
	if growth /= all.weight; growth > leastGrowth && excess > 0 && wait > leastWait {
		return all.rise(), growth
	}
	return compare.Rise{}, 0
}
