package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// A baseline needs firstCalls calls, can be trusted from trustedCalls, and remembers about baselineCalls.
	firstCalls, trustedCalls, baselineCalls = 4, 60, 1000
	// A difference in log latency under tolerance is none, however sure it is.
	tolerance = 0.05
	// A mean of over mostSkew medians comes of a median near zero, and says nothing of the work.
	mostSkew = 100
)

// A baseline is how a signal's calls fare when they meet no queue.
type baseline struct {
	profile
	// typical is their median latency and mean their mean, which is skew times that.
	typical, mean time.Duration
	skew          average
	// usual is the number in flight that they found while the route was open.
	usual float64
	// trusted reports that it cannot be from the start of an overload.
	trusted bool

	// unread is the calls that it has yet to learn from as they ended. If it is a
	// draft, it holds them as they stood while many were still running.
	unread span
	draft  bool
}

func (b *baseline) known() bool { return b.typical > 0 }

// learn is the only writer of the baseline. It merges p into at most keep calls of it
// or, if they clearly differ, replaces it, and reports whether they did. An empty p
// with nothing to keep leaves it unknown.
func (s *signal) learn(p *profile, keep float64) (replaced bool) {
	rise := p.worse(&s.profile)
	margin := 2 * tolerance
	if keep == baselineCalls { // among so many batches, a few are far off by chance
		margin *= 2
	}
	if replaced = !s.known() || rise.Above(margin) || rise.Below(-margin); replaced {
		keep = 0
	}
	s.skew.weight = min(s.skew.weight, max(3*keep, recentMemory))
	if s.merge(p, keep); s.served > 0 || p.calls() == 0 {
		s.typical = s.median()
	}
	s.mean = scale(s.typical, s.skew.or(min(float64(s.Mean)/math.Exp(s.Log), mostSkew)))
	if s.route.bottleneck == nil {
		s.usual = math.Exp(s.meanLoad())
	}
	if replaced || s.usual-1 > s.route.capacity*s.route.cost().Seconds() {
		s.route.capacity = 0
	}
	return replaced
}

// adopt learns from the calls admitted in a span, although some may still be running.
func (s *signal) adopt(p *profile, calls span, keep float64) (replaced bool) {
	replaced = s.learn(p, keep) || keep == 0
	s.unread, s.draft = calls, replaced
	s.restart(calls.to)
	return replaced
}

// study learns from calls that met no queue, once they have ended.
func (s *signal) study() {
	open := s.route.bottleneck == nil && !s.draft
	if open {
		s.unread.to = s.since
	}
	calls := s.unread.of(s.Recent)
	for i, c := range calls {
		if c.Took == 0 && s.route.now-c.Start < stuckFactor*max(s.Mean, s.mean) && len(calls)-i < keptCalls*3/4 {
			if calls = calls[:i]; !open {
				return
			}
			break
		}
	}
	if open && len(calls) < max(recentCalls, int(s.calls())/recentCalls) { // a full baseline hardly moves, and comparing is dear
		return
	}
	p, draft := s.collect(0, calls), s.draft
	if s.draft = false; p.calls() == 0 {
		return
	}
	switch s.unread.from = calls[len(calls)-1].Start + 1; {
	case draft:
		s.learn(p, 0)
	case !open: // a probe has learned from them already
	case p.slower(&s.profile).Above(tolerance): // or the baseline would follow a queue that grows slowly
		return
	default:
		s.learn(p, baselineCalls)
		s.trusted = s.trusted || s.calls() > trustedCalls
	}
	var total, n float64
	for _, c := range calls {
		if c.Took > 0 && c.Outcome == weir.Success {
			total, n = total+float64(c.Took), n+1
		}
	}
	if n > 0 && s.known() {
		s.skew.add(min(total/n/float64(s.typical), mostSkew), n, baselineCalls)
		s.mean = scale(s.typical, s.skew.or(1))
	}
}

// An average weighs each value by its calls. An ewma cannot, as it gives every value the same weight.
type average struct{ weight, value float64 }

// add remembers about most calls.
func (a *average) add(value, calls, most float64) {
	a.value += (value - a.value) * calls / (a.weight + calls)
	a.weight = min(a.weight+calls, most)
}

// or returns the average, or a guess of at least 1 while it has no calls.
func (a *average) or(guess float64) float64 {
	return (a.value*a.weight + max(guess, 1)) / (a.weight + 1)
}
