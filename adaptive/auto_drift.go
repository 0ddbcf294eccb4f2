package adaptive

import (
	"math"
	"time"
)

const (
	// A route's level is the mean of its last levelBatches batches of calls, and its drift that of driftBatches.
	levelBatches, driftBatches = 12, 40
	// Drift of up to leastDrift is covered by the other margins. No one batch counts for over mostDrift.
	leastDrift, mostDrift = 0.1, 0.6
	// Latency is out of the ordinary from driftSigmas times the drift, and at any drift from a rise of beyondDrift.
	// That is many, since the baseline lies at the low end of the drift and the level follows it.
	driftSigmas, beyondDrift = 8, 2.3
)

// drift is how far a signal's latency moves by itself. Slower calls mean more in
// flight, so a swing upwards looks just like a queue that grows.
type drift struct {
	measuredTo      time.Duration
	level, variance average // of log latency
	// sigma is its standard deviation, as it stood before any slow stretch.
	sigma float64
}

// measureDrift takes in the next batch of an open route's calls, if there is one.
// Only falls count, since a queue that is building never makes one.
func (s *signal) measureDrift() {
	d := &s.drift
	batch := span{d.measuredTo, s.route.now - s.ripe()}
	calls := batch.of(s.Recent)
	if batch.to-batch.from < 2*s.typical || len(calls) < 2*recentCalls {
		return
	}
	d.measuredTo = batch.to
	rise := s.collect(0, calls).slower(&s.profile)
	if rise.Error == unknown {
		return
	}
	level := rise.Log + math.Log(float64(s.typical))
	if fall := d.level.value - level; d.level.weight > 0 {
		var variance float64
		if fall > 0 { // twice, to stand for the rises too
			variance = 2 * min(fall*fall-rise.Error*rise.Error, mostDrift*mostDrift)
		}
		d.variance.add(variance, 1, driftBatches)
	}
	if d.level.add(level, 1, levelBatches); !s.slow {
		sure := d.variance.weight / (d.variance.weight + 2)
		d.sigma = math.Sqrt(max(sure*d.variance.value-leastDrift*leastDrift, 0))
	}
}

// resume goes on after a cut, and forgets the pile-up that led to it.
func (d *drift) resume(now time.Duration) {
	d.measuredTo, d.level.weight, d.variance.value = now, 0, d.sigma*d.sigma+leastDrift*leastDrift
}

// reach is the rise in log latency that drift alone may give.
func (d *drift) reach() float64 { return min(driftSigmas*d.sigma, beyondDrift) }

// drifted reports whether s's latest calls are no slower than drift alone might make them.
func (s *signal) drifted() bool {
	return s.drift.sigma > 0 && s.worse(s.thirds()[2]).Log < s.drift.reach()
}
