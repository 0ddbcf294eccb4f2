package adaptive_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

func TestAutoRecoversFromOverloadWithRareSlowCalls(t *testing.T) {
	b := sim.Backend{Workers: 20, Service: []sim.Class{{Share: 99, Mean: 10 * ms}, {Share: 1, Mean: 2 * time.Second}}}
	r := play(t, adaptive.Config{}, story(phase(time.Minute, 2000, b), phase(time.Minute, 200, b)))
	assert.Less(t, r.mean(70, 120, refused), 0.01)
}

func TestAutoKeepsItsBaselineThroughManyProbes(t *testing.T) {
	stats := play(t, adaptive.Config{}, story(phase(time.Minute, 4000, usual))).stats()
	assert.Greater(t, stats.Changes[adaptive.CauseProbe], uint64(20))
	assert.InEpsilon(t, 0.01, stats.Baseline.Seconds(), 0.1)
	assert.InEpsilon(t, 2000, stats.Capacity, 0.1)
}

func TestAutoLetsQueuesComeAndGoAtASmallBackend(t *testing.T) {
	for workers := 1; workers <= 2; workers++ {
		for _, class := range []sim.Class{{}, {Sigma: 0.4}, {Exponential: true}} {
			class.Share, class.Mean = 1, 10*ms
			r := play(t, adaptive.Config{}, story(phase(5*time.Minute, 80*float64(workers), sim.Backend{Workers: workers, Service: []sim.Class{class}})))
			assert.Less(t, share(r.Refused, r.Offered), 0.01, "%d workers, %+v", workers, class)
		}
	}
}

func TestAutoTellsALongerPathFromAQueue(t *testing.T) {
	for _, network := range []time.Duration{10 * ms, 40 * ms, 150 * ms} {
		far := usual
		far.Network = network
		r := play(t, adaptive.Config{}, story(phase(10*time.Second, 1000, usual), phase(50*time.Second, 1000, far)))
		assert.Greater(t, r.Goodput, 0.99, "%v further", network)
		assert.InEpsilon(t, (10*ms + network).Seconds(), r.stats().Baseline.Seconds(), 0.15)
	}
}

func TestAutoForgetsACapacityThatNoLongerHolds(t *testing.T) {
	r := play(t, adaptive.Config{}, story(phase(10*time.Second, 1000, pool(20, 40*ms, 0.3)), phase(20*time.Second, 1000, usual)))
	assert.Less(t, r.stats().Utilisation, 0.7)
	assert.Equal(t, weir.Safe, r.stats().Level)
}

func TestAutoHoldsAFleetToOneBackend(t *testing.T) {
	for members, workers := range map[int]int{10: 60, 100: 60} {
		b := pool(workers, 100*ms, 0.4)
		s := story(phase(time.Minute, 300, b), phase(5*time.Minute, 1200, b))
		s.Tiers = []sim.Tier{{Fleet: members}}
		assert.Less(t, play(t, adaptive.Config{}, s).Loss, 0.05, "%d members", members)
	}
}

// bunches sends n calls together in each period, to a pool of workers.
func bunches(t *testing.T, l *adaptive.Limiter, workers chan struct{}, n int, period, length time.Duration) (refusals int) {
	var callers sync.WaitGroup
	defer callers.Wait()
	for range length / period {
		for range n {
			permit, err := l.Acquire(t.Context(), weir.Request{})
			if err != nil {
				refusals++
				continue
			}
			callers.Go(func() {
				workers <- struct{}{}
				time.Sleep(ms)
				<-workers
				permit.Done(weir.Success)
			})
		}
		time.Sleep(period)
	}
	return refusals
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

func TestLongPollsDoNotCrowdOutOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, workers := newLimiter(t, adaptive.Config{}), make(chan struct{}, 4)
		bunches(t, l, workers, 2, ms, time.Second)
		hold(t, l, 200)
		bunches(t, l, workers, 2, ms, 2*time.Second)
		assert.InDelta(t, 2*4*2000, bunches(t, l, workers, 12, ms, 2*time.Second), 800, "only the excess is refused")
	})
}

// The means are what these seeds score, with room for harmless changes.
func TestAutoOnRandomScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	const scenarios = 40
	var loss float64
	for seed := range uint64(scenarios) {
		loss += play(t, adaptive.Config{}, sim.Random(seed)).Loss / scenarios
	}
	assert.Less(t, loss, 0.07)
}

func TestAutoKeepsOneOrTwoCoresBusy(t *testing.T) {
	for cores := 1; cores <= 2; cores++ {
		b, capacity := pool(cores, 20*ms, 0.05), 50*float64(cores)
		s := story(phase(2*time.Second, capacity/2, b), phase(time.Minute, 2*capacity, b), phase(10*time.Second, capacity/2, b))
		s.Tiers = []sim.Tier{{Sharing: true}}
		r := play(t, adaptive.Config{}, s)
		assert.Greater(t, r.mean(2, 62, served), 0.9*capacity, "%d cores", cores)
		assert.Less(t, r.P99, 25*20*ms, "%d cores", cores)
		assert.Zero(t, r.mean(64, 72, refused), "%d cores", cores)
	}
}
