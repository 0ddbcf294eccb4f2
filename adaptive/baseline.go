package adaptive

import (
	"math"
	"time"
)

const (
	// A cohort aims for this standard error in log latency, within these sizes.
	cohortError                = 0.08
	leastCohort, largestCohort = 8, 400
	// trustedAfter calm windows, a baseline cannot be from the start of an overload.
	trustedAfter = 3
	// A baseline known to this standard error stops rising unless a probe says
	// so. Otherwise it would follow a queue that grows slowly.
	settledError, settledSamples = 0.02, 100
	// mostTail bounds what long polls can add to the baseline.
	mostTail = 4
	// In a queue, quick calls rise by over this share of the rise in log latency.
	quickRise = 0.65
)

// baseline is what has been learned about calls that meet no queue.
type baseline struct {
	estimate
	calmWindows int
	lastSize    float64 // of a cohort

	spread   average
	coupling coupling
	// Cohorts cut their slowest calls short. The ratio of these restores them.
	servedMean, cohortMean average
}

func (b *baseline) known() bool { return b.n > 0 }
func (b *baseline) trusted() bool {
	return b.calmWindows >= trustedAfter || b.calmWindows == trustedAfter-1 && b.n > settledSamples
}

// replace installs a baseline that a probe has found.
func (b *baseline) replace(e estimate) {
	if e.log > b.log+math.Ln2 {
		b.coupling = coupling{} // the step in latency would pass for a correlation
	}
	b.estimate, b.calmWindows = e, trustedAfter
}

// learn takes in a cohort that no limit held back. It reports whether the
// baseline has had to fall.
func (b *baseline) learn(e estimate) (fell bool) {
	settled := b.n >= clamp(b.variance/(settledError*settledError), settledSamples, mostWeight)
	switch {
	case b.suddenlyAbove(e):
		b.estimate = b.weighing(max(e.n, 30)).merged(e)
		return true
	case !settled && !e.slowerThan(b.estimate), !b.trusted() && !e.suddenlyAbove(b.estimate):
		b.estimate = b.merged(e)
	}
	return false
}

func (b *baseline) noteSpread(w Window) {
	if w.Samples > 1 {
		b.lastSize = float64(w.Samples)
		b.spread.add(w.Spread*w.Spread, w.Samples, 100)
	}
}

// noteSteady takes in a window during which no queue was growing or draining.
func (b *baseline) noteSteady(w Window) {
	b.coupling.add(w, b.log)
	b.servedMean.add(float64(w.servedMean), w.Served, mostWeight)
	b.cohortMean.add(float64(w.Mean), w.Served, mostWeight)
}

// latency is the mean latency, slowest calls included.
func (b *baseline) latency() time.Duration {
	if b.cohortMean.n < settledSamples {
		return time.Duration(b.mean)
	}
	return time.Duration(b.mean * clamp(b.servedMean.value/b.cohortMean.value, 1, mostTail))
}

// skew is the mean over the typical latency: near 1 unless the tail is heavy.
func (b *baseline) skew() float64 { return max(float64(b.latency())/math.Exp(b.log), 1) }

// slowdown is 1 plus the time that e's calls waited, in baselines.
//
// The difference in means would give that, but a heavy tail drowns it in noise.
// So it is held between two steadier figures: what the rise in typical latency
// means if every call was stretched alike, as on shared cores, and if every
// call waited alike, as for a pool.
func (b *baseline) slowdown(e estimate) float64 {
	stretched := math.Exp(e.log-b.log) - 1
	waited := stretched / b.skew()
	return 1 + clamp((e.mean-b.mean)/float64(b.latency()), min(stretched, waited), max(stretched, waited))
}

// remixed reports whether e is slower because more of its calls are dear ones.
// A queue would have held up the quick calls too.
func (b *baseline) remixed(e estimate) bool {
	return e.quick-b.quick < quickRise*(e.log-b.log)
}

// error is the standard error in the log latency of n calls.
func (b *baseline) error(n float64) float64 { return math.Sqrt(max(b.variance, b.spread.value) / n) }

// samplesFor is the number of calls that gives the standard error.
func (b *baseline) samplesFor(err float64) float64 { return math.Pow(b.error(1)/err, 2) }
