package adaptive_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

func TestAutoRecoversFromOverloadWithRareSlowCalls(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := sim.Backend{Workers: 20, Service: []sim.Class{{Share: 99, Mean: 10 * ms}, {Share: 1, Mean: 2 * time.Second}}}
		r := t.play(adaptive.Config{}, story(phase(time.Minute, 2000, b), phase(time.Minute, 200, b)))
		assert.Less(t, r.mean(70, 120, refused), 0.01)
	})
}

func TestAutoComesBackFromAnOutageWhenLatenciesVaryWidely(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := sim.Backend{Workers: 150, Service: []sim.Class{{Share: 1, Mean: 5 * ms, Sigma: 0.3}, {Share: 1, Mean: 195 * ms, Sigma: 0.3}}}
		s := story(phase(10*time.Second, 900, b), phase(3*time.Second, 900, stalled(b)), phase(20*time.Second, 900, b))
		s.Timeout = time.Second
		assert.Less(t, t.play(adaptive.Config{}, s).mean(13, 33, refused), 0.25)
	})
}

func TestAutoForgetsACapacityThatNoLongerHolds(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{}, story(phase(10*time.Second, 1000, pool(20, 40*ms, 0.3)), phase(20*time.Second, 1000, usual)))
		assert.Less(t, r.stats().Utilisation, 0.7)
		assert.Equal(t, weir.Safe, r.stats().Level)
	})
}

func TestAutoLetsBunchesInAgainAfterAnOverload(t *testing.T) {
	for _, size := range []int{1, 4} {
		synctest.Test(t, func(t *testing.T) {
			l, workers := newLimiter(t, adaptive.Config{}), make(chan struct{}, size)
			assert.Positive(t, bunches(t, l, workers, 3*size, ms, time.Second))
			bunches(t, l, workers, 8*size, 40*ms, 2*time.Second)
			assert.Zero(t, bunches(t, l, workers, 8*size, 40*ms, 10*time.Second), "%d workers", size)
		})
	}
}
