package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir/internal/compare"
)

const (
	// A fleet's members check together every checkPeriod latencies. One whose baseline has changed checks twice as often.
	checkPeriod = 150
	// The baseline averages over checkMemory checks.
	checkMemory = 12
)

// check begins a routine probe at its round time. It dips just below what keeps the
// backend full, or well below that if the baseline is in doubt.
func (b *bottleneck) check() {
	if b.unused() { // a dip would be all that it ever refused
		b.retire(!b.lasting)
		return
	}
	if b.stifled() {
		b.tryMore()
		return
	}
	keep, together := firstCut/b.aim(b.limit), b.probeAt%roundPeriod(b.period()) == 0
	if b.rule != nil { // it may keep a longer queue than the aim
		keep = min(keep, firstCut/b.recent)
	}
	if b.confirmed == 0 {
		keep = max(step/math.Exp(max(b.recentRise, 0)), step*step*step)
	}
	if together && b.raised {
		keep = min(keep, 0.5)
	}
	b.peak = max(b.peak, step*b.limit)
	b.startProbe(probe{kind: ofRoutine, together: together, queued: true, resume: b.limit})
	b.stepBy(keep)
}

// endCheck learns from a dip. Only one that a whole fleet makes may raise the
// baseline, since at any other the rest may be holding the queue.
func (b *bottleneck) endCheck(rise compare.Rise) {
	best := b.best
	switch {
	case atBaseline(rise), b.probe.together && !rise.Above(0) && b.probe.resume > firstCut*best:
		b.confirm(rise)
	case b.probe.together && b.fall().Log < 2*tolerance: // or some of the queue may be left
		b.confirmed, b.raised = 1, false
		b.adopt(1)
		b.resume()
	default:
		b.confirmed++
		b.resume()
		b.best = best
	}
}

// scheduleCheck sets the time of the next check.
func (b *bottleneck) scheduleCheck() {
	b.probeAt = boundary(b.now, max(b.period()<<min(b.confirmed, 1)/2, 10*leastWait))
}

// period is the time between a fleet's checks. It goes by the latency that calls have
// now, on which a fleet agrees even if its baselines do not.
func (b *bottleneck) period() time.Duration {
	return max(scale(b.lag(), checkPeriod*clamp(b.recent, 1, 4)), 10*leastWait)
}
