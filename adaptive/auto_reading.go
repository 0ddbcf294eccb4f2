package adaptive

import (
	"math"

	"github.com/weir/weir/internal/compare"
)

// A reading is the queue that a round's calls met.
type reading struct {
	admitted span
	// slowdown is their latency over the baseline, weighted by work, and error the
	// standard error of its log.
	slowdown, error float64
	// wait is the seconds that they waited, as the quickest routes show best, and
	// quick the baseline of those routes.
	wait, quick float64
	// failing is the share that failed because of the load.
	failing float64
	// quicker reports that some were quicker than any of the baseline's. That is the only
	// trace that a shorter path leaves, as the queue at once takes up the slack.
	quicker bool
}

// worst is the slowdown of the routes that feel the queue most.
func (q *reading) worst() float64 { return max(q.slowdown, 1+q.wait/q.quick) }

// slowdown turns a rise in log latency into 1 plus the time waited, in mean baselines.
// On shared cores every call is stretched alike. In a pool every call waits alike, so
// the typical call's wait is less of a mean baseline if there are far slower ones.
func (s *signal) slowdown(rise float64) float64 {
	pool := min(float64(s.typical)/float64(s.mean), 1)
	return 1 + math.Expm1(rise)*(pool+(1-pool)*clamp(2*s.sharing.value-0.5, 0, 1))
}

// noteRound learns which of the two it is from the mean latency, which is right for
// both but far too noisy to steer by.
func (s *signal) noteRound() {
	rise := s.here.slower(&s.profile).Log

	waited := math.Expm1(rise) * float64(s.typical) / float64(s.mean)
	if apart := math.Expm1(rise) - waited; apart > tolerance {
		seen := (float64(s.Mean-s.mean)/float64(s.mean) - waited) / apart
		s.sharing.weight = max(s.sharing.weight, recentMemory)
		s.sharing.add(clamp(seen, -2, 3), min(apart, 1)*min(s.here.n, recentMemory), 2*baselineCalls)
	}
}

// read sums up the round.
func (b *bottleneck) read() reading {
	q := reading{admitted: span{b.now, never}}
	var slowdown blend
	var precision, calls float64
	floor := min(b.work()/b.throughput(), unnoticed.Seconds())
	for s := range b.signals {
		n, mean := s.here.calls(), s.mean.Seconds()
		if s == s.route.calls && n > 0 {
			calls, q.failing = calls+n, q.failing+n*s.here.failing(&s.profile)
		}
		rise := s.here.slower(&s.profile)
		if rise.Error == unknown {
			continue
		}
		slower := s.slowdown(rise.Log)
		rise = compare.Rise{Log: slower, Error: (s.slowdown(rise.Log+tolerance)/slower - 1) / tolerance * rise.Error}
		q.admitted = span{min(q.admitted.from, s.from), max(q.admitted.to, s.admitted().to)}
		q.quicker = q.quicker || s.n > trustedCalls && s.here.below(s.low-1) >= firstCalls-1
		if s == s.route.gaps {
			slowdown.add(rise, n*s.route.cost().Seconds())
			continue
		}
		slowdown.add(rise, n*mean)
		weight := n / (max(mean, floor) * max(mean, floor))
		precision, q.wait, q.quick = precision+weight, q.wait+weight*mean*(slower-1), q.quick+weight*max(mean, floor)
	}
	q.slowdown, q.error, q.failing = max(slowdown.rise().Log, 0.1), slowdown.rise().Error, q.failing/max(calls, 1)
	if precision == 0 {
		q.quick, precision = 1, 1
	}
	q.wait, q.quick = q.wait/precision, q.quick/precision
	return q
}
