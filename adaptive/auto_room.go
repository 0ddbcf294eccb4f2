package adaptive

import (
	"math"
	"slices"

	"github.com/weir/weir/internal/compare"
)

// This file has the one probe that steps the limit up. Latency that moves by itself
// can lead steering ever further down, and no further cut would show that.

const (
	// A full backend gets the same work done under any limit. Under lostWork times what it
	// has done before, either it has lost capacity or the limit is all that holds it back.
	lostWork = 0.6
	// Each step multiplies the limit by stepUp, which in a queue leaves calls about twice their baseline.
	stepUp = 1.7
)

// stifled reports whether the limit may be what keeps the work down. A few calls in
// flight are too few to tell, and may be a small share of a fleet's.
func (b *bottleneck) stifled() bool {
	return b.knownWork > 2*leastProbe && b.work() < lostWork*b.knownWork && b.pressed()
}

func (b *bottleneck) tryMore() {
	b.startProbe(probe{kind: ofRoom, resume: b.limit, cut: b.limit})
	b.startFrom(span{max(b.heldAt, b.now-2*b.ripe()), b.now})
	b.setLimit(stepUp*b.limit, CauseProbe)
}

// explainRoom goes back if latency rose with the step, and lifts the limit if two
// steps or more have made room for all calls without that.
func (b *bottleneck) explainRoom(precise bool) {
	p, fall, load := b.probe, b.fall(), b.met(func(s *signal) *profile { return &s.here })
	rise, growth, first := compare.Rise{Log: -fall.Log, Error: fall.Error}, math.Log(load/p.load), p.resume == p.cut
	switch {
	case !precise && compare.Judge(rise, growth) == compare.Unsure:
	case b.crowdsOthers():
		b.knownWork = b.work()
		b.steerFrom(p.cut, CauseLatency)
	case rise.Log > growth/2, first && growth < leastGrowth:
		b.knownWork, b.proven = math.Sqrt(b.knownWork*b.work()), b.proven || rise.Above(0)
		b.steerFrom(p.resume, CauseLatency)
	case !first && !b.pressed():
		b.giveUp()
	default:
		p.resume = b.limit
		b.stepBy(stepUp)
		p.load = load
	}
}

// crowdsOthers reports whether the steps so far have raised a latency that never drifts. In a queue
// that a fleet shares it rises far less than one member's limit does, and the work has only gone to the others.
func (b *bottleneck) crowdsOthers() bool {
	return b.rise().Above(b.recentRise+tolerance) && !slices.ContainsFunc(b.members, func(r *watched) bool { return r.calls.drift.sigma > 0 })
}
