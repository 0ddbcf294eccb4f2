package adaptive_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// drifting makes all calls slower and quicker together, often by half and sometimes twofold.
func drifting(phases ...sim.Phase) sim.Scenario {
	s := story(phases...)
	s.Drift = []sim.Variation{{Sigma: 0.35, Lasts: time.Second}}
	return s
}

// Each pause piles calls up, and the drift that follows could pass for a queue.
func TestAutoShedsNothingWhileLatencyDrifts(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(10_000, 100*ms, 0.3)
		s := drifting(phase(20*time.Second, 1000, b), phase(300*ms, 1000, stalled(b)))
		s.Repeat = 8
		assert.Less(t, refusedOf(t.play(adaptive.Config{}, s).Summary), 0.03)
	})
}

func TestAutoStillCutsAnOverloadWhileLatencyDrifts(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(200, 100*ms, 0.3)
		r := t.play(adaptive.Config{}, drifting(phase(30*time.Second, 400, b), phase(30*time.Second, 5000, b)))
		assert.Less(t, r.mean(35, 60, p99), 2.0, "with no limiter, every call times out at 5 s")
		assert.Greater(t, r.mean(35, 60, served), 600.0)
	})
}
