package adaptive

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// Calls are ripe for judging at an age of ripeFactor latencies, by when most have ended.
	// Under a heavy tail the mean is no guide, and mostRipe typical latencies must do.
	ripeFactor, mostRipe = 1.5, 6
	// Calls are slow from a rise in log latency of slowRise, and far slower from farRise.
	slowRise, farRise = 0.3, 0.7
	// recentCalls is enough to say what is happening now.
	recentCalls = 16
)

// A signal is what Auto knows of one [Series]: its baseline, and whether it is slow.
type signal struct {
	*Series
	route *watched
	baseline
	drift drift

	// The calls admitted from since on are its stretch. Taken together they have been
	// slower than the baseline by rise, and are slow if that is beyond doubt.
	since time.Duration
	rise  compare.Rise
	slow  bool
	// completed is the route's when the stretch began, at beganAt.
	completed int
	beganAt   time.Duration
	// cutAt is when a slow stretch is to be put to the test, if that has been decided.
	cutAt time.Duration

	*round // nil unless its route is held
}

func (r *watched) signal(series *Series) *signal {
	s := &signal{Series: series, route: r}
	s.restart(never)
	return s
}

// restart forgets any slow stretch, and has the next begin at since or later.
func (s *signal) restart(since time.Duration) {
	s.since, s.slow, s.cutAt, s.completed, s.beganAt = since, false, never, s.route.completed(), s.route.now
}

// ripe is the age at which a call is old enough to judge.
func (s *signal) ripe() time.Duration {
	typical := s.latest()
	return max(scale(typical, ripeFactor), min(scale(s.Mean, ripeFactor), mostRipe*typical))
}

// prompt is the time within which a call that meets overload has been pushed back, not timed out.
func (s *signal) prompt() time.Duration {
	return min(s.ripe(), max(cmp.Or(firstCalls*s.mean, s.ripe()), 2*leastWait))
}

// stretch is when those of the stretch's calls that are old enough to judge were
// admitted. In a steep pile-up none is ripe, so the older half must do.
func (s *signal) stretch() span {
	now := s.route.now
	return span{s.since, now - min(s.ripe(), max((now-s.since)/2, scale(s.typical, ripeFactor)))}
}

// collect returns the profile of calls, in the given scratch space.
func (s *signal) collect(scratch int, calls []Call) *profile {
	return s.route.scratch[scratch].fill(calls, s.route.now, s.prompt)
}

// split returns the profiles of the calls that found at most so many in flight, and of the rest.
func (s *signal) split(calls []Call, inFlight float64) (few, many *profile) {
	scratch, now := s.route.scratch, s.route.now
	return scratch[0].fillWithin(calls, now, s.prompt, -1, inFlight), scratch[1].fillWithin(calls, now, s.prompt, inFlight, math.Inf(1))
}

// worse returns how much worse than the baseline some calls fared.
func (s *signal) worse(calls []Call) compare.Rise { return s.collect(0, calls).worse(&s.profile) }

func (s *signal) look() {
	stretch := s.stretch()
	calls := stretch.of(s.Recent)
	if !s.known() {
		if s.Served >= firstCalls && len(calls) >= firstCalls && s.collect(0, calls).served > 0 {
			s.adopt(&s.route.scratch[0], stretch, 0)
		}
		return
	}
	if s.study(); len(calls) == 0 || s.route.bottleneck != nil {
		return
	}
	if s.measureDrift(); !s.slow && s.quick(calls) {
		s.restart(stretch.to)
		return
	}
	s.rise = s.worse(calls)
	s.slow = s.rise.Log > slowRise && s.rise.Above(0)
	n := len(calls)
	if n > 2*recentCalls {
		if lately := s.worse(calls[n-max(recentCalls, n/8):]); lately.Log < slowRise && lately.Below(s.rise.Log) {
			s.rise = lately
		}
	}
	switch {
	case s.rise.Log <= slowRise, !s.slow && n > 2*max(recentCalls, int(s.calls())):
		s.restart(stretch.to)
	case s.slow && n >= 3*firstCalls && s.worse(calls[:n/3]).Log < slowRise: // it began later than it seemed
		s.since = calls[n/3].Start
	}
}

// quick reports, at little cost, that most calls were about as quick as the baseline and none failed.
func (s *signal) quick(calls []Call) bool {
	slower, bound := 0, scale(s.typical, 1+slowRise)
	for _, c := range calls {
		if c.Outcome == weir.Overload {
			return false
		}
		if cmp.Or(c.Took, s.route.now-c.Start) > bound {
			slower++
		}
	}
	return 2*slower < len(calls)
}

// waited reports whether the calls of p lost more time than a busy machine takes from any call.
func (s *signal) waited(p *profile) bool { return p.median()-s.typical > leastWait/5 || p.failed > 0 }

// wait is how much longer than the baseline's the calls of p, or the latest, have taken.
func (s *signal) wait(p *profile) time.Duration { return max(p.median()-s.typical, s.Mean-s.mean) }
