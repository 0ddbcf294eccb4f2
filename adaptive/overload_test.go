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

func TestAutoKeepsItsBaselineThroughManyProbes(t *testing.T) {
	overSeeds(t, func(t trial) {
		stats := t.play(adaptive.Config{}, story(phase(time.Minute, 4000, usual))).stats()
		assert.Greater(t, stats.Changes[adaptive.CauseProbe], uint64(10))
		assert.InEpsilon(t, 0.01, stats.Baseline.Seconds(), 0.1)
		assert.InEpsilon(t, 2000, stats.Capacity, 0.1)
	})
}

func TestAutoSeesAPathGetShorterUnderOverload(t *testing.T) {
	overSeeds(t, func(t trial) {
		far := usual
		far.Network = 30 * ms
		var loss float64
		for _, at := range []time.Duration{8, 9, 10, 11, 12} { // anywhere between routine probes
			loss += t.play(adaptive.Config{}, story(phase(2*time.Second, 1000, far), phase(at*time.Second, 4000, far), phase(10*time.Second, 4000, usual))).Loss / 5
		}
		assert.Less(t, loss, 0.06)
	})
}

// Their calls come no faster than before, and latency stays level.
func TestAutoSeesTheQueueOfCallersThatWaitForEachAnswer(t *testing.T) {
	overSeeds(t, func(t trial) {
		for workers, callers := range map[int]int{2: 8, 20: 40} {
			b := []sim.Backend{pool(workers, 10*ms, 0.1)}
			r := t.play(adaptive.Config{}, story(
				sim.Phase{Length: 2 * time.Second, Callers: workers, Backends: b},
				sim.Phase{Length: 30 * time.Second, Callers: callers, Backends: b}))
			assert.Less(t, r.P50, 16*ms, "%d workers", workers)
		}
	})
}

func TestAutoHoldsLoadJustAboveCapacity(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(40, 100*ms, 0.4)
		r := t.play(adaptive.Config{}, story(phase(20*time.Second, 200, b), phase(5*time.Minute, 420, b)))
		t.misses("the loss", r.Loss, 0.05, 0.08)
	})
}

// The quick calls of such a mix still succeed when the slow ones have filled the cores.
func TestAutoSeesAQueueOfSlowCallsOnSharedCores(t *testing.T) {
	overCases(t, []time.Duration{2 * time.Second, 20 * time.Second}, func(t trial, timeout time.Duration) {
		b := sim.Backend{Workers: 24, Service: []sim.Class{{Share: 9, Mean: 2 * ms, Sigma: 0.3}, {Share: 1, Mean: 200 * ms, Sigma: 0.5}}}
		s := story(phase(20*time.Second, 650, b), phase(time.Minute, 2700, b))
		s.Tiers, s.Timeout = []sim.Tier{{Sharing: true}}, timeout
		assert.Less(t, t.play(adaptive.Config{}, s).Loss, 0.1, "timeout %v", timeout)
	})
}

func TestAutoSeesAColdOverloadAmongQuickErrors(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(200, 100*ms, 0.7)
		b.ErrorShare = 0.25
		t.misses("the loss", t.play(adaptive.Config{}, story(phase(30*time.Second, 8000, b))).Loss, 0.05, 0.09)
	})
}

// The first calls to end give a baseline so high that later ones time out before they look slow.
func TestAutoCutsOnTimeoutsThatComeSoonAfterTheBaseline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		for i := range 3000 {
			if permit, err := l.Acquire(t.Context(), weir.Request{}); err == nil && i < 20 {
				time.AfterFunc(800*ms, func() { permit.Done(weir.Success) })
			} else {
				time.AfterFunc(time.Second, func() { permit.Done(weir.Overload) })
			}
			time.Sleep(ms)
		}
		assert.Less(t, l.Stats().Limit, 500, "a thousand would be in flight")
		time.Sleep(time.Second)
	})
}

func TestAutoHoldsAFleetToOneBackend(t *testing.T) {
	overCases(t, []int{10, 100}, func(t trial, members int) {
		b := pool(60, 100*ms, 0.4)
		s := story(phase(time.Minute, 300, b), phase(5*time.Minute, 1200, b))
		s.Tiers = []sim.Tier{{Fleet: members}}
		assert.Less(t, t.play(adaptive.Config{}, s).Loss, 0.05, "%d members", members)
	})
}

func TestAutoKeepsOneOrTwoCoresBusy(t *testing.T) {
	overSeeds(t, func(t trial) {
		for cores := 1; cores <= 2; cores++ {
			b, capacity := pool(cores, 20*ms, 0.05), 50*float64(cores)
			s := story(phase(2*time.Second, capacity/2, b), phase(time.Minute, 2*capacity, b), phase(10*time.Second, capacity/2, b))
			s.Tiers = []sim.Tier{{Sharing: true}}
			r := t.play(adaptive.Config{}, s)
			assert.Greater(t, r.mean(2, 62, served), 0.9*capacity, "%d cores", cores)
			t.misses("the P99 in seconds", r.P99.Seconds(), 0.5, 0.75)
			t.misses("the share refused from 2 s after", r.mean(64, 72, refused), 0, 0.25)
		}
	})
}

// For many seconds after the cut, the cores are still busy with calls that have timed out.
func TestAutoWaitsForAbandonedWorkToDrain(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(5, 60*ms, 0.5)
		s := story(phase(time.Minute, 40, b), phase(3*time.Minute, 330, b))
		s.Tiers, s.Timeout = []sim.Tier{{Sharing: true, Contention: 0.25}}, 4500*ms
		assert.Less(t, t.play(adaptive.Config{}, s).Loss, 0.25)
	})
}

// Within a latency of the surge, the cores are so crowded that no call will ever end.
func TestAutoCutsAFloodBeforeCoresThatThrashAreLost(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(8, 20*ms, 0.4)
		s := story(phase(10*time.Second, 200, b), phase(time.Minute, 1200, b))
		s.Tiers = []sim.Tier{{Sharing: true, Contention: 0.2}}
		assert.Less(t, t.play(adaptive.Config{}, s).Loss, 0.1)
	})
}

// The first members to cut stop the queue from growing, so the rest see little evidence.
func TestAutoHoldsAFleetInAMildOverload(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(60, 100*ms, 0.4)
		s := story(phase(30*time.Second, 300, b), phase(2*time.Minute, 850, b))
		s.Tiers = []sim.Tier{{Fleet: 10}}
		assert.Less(t, t.play(adaptive.Config{}, s).Loss, 0.1)
	})
}

// A cache's clients give up within milliseconds, as soon as a slower service would push back.
func TestAutoCutsOnVeryShortTimeouts(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(2, 400*time.Microsecond, 0.3)
		s := story(phase(time.Second, 1500, b), phase(3*time.Second, 8000, b))
		s.Timeout = 3 * ms
		assert.Greater(t, t.play(adaptive.Config{}, s).mean(2, 4, served), 3000.0)
	})
}
