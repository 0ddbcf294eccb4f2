package adaptive_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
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
			assert.Less(t, share(r.Rejected, r.Offered), 0.01, "%d workers, %+v", workers, class)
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

func TestAutoShedsNothingWhenCallsBecomeDearerAndStillFit(t *testing.T) {
	dearer := sim.Backend{Workers: 20, Service: []sim.Class{{Share: 3, Mean: 10 * ms, Sigma: 0.3}, {Share: 1, Mean: 100 * ms, Sigma: 0.3}}}
	r := play(t, adaptive.Config{}, story(phase(10*time.Second, 300, usual), phase(50*time.Second, 300, dearer)))
	assert.Less(t, share(r.Rejected, r.Offered), 0.002)
}

func TestAutoSeesAPathGetShorterUnderOverload(t *testing.T) {
	far := usual
	far.Network = 30 * ms
	var loss float64
	for _, at := range []time.Duration{8, 9, 10, 11, 12} { // anywhere between routine probes
		loss += play(t, adaptive.Config{}, story(phase(2*time.Second, 1000, far), phase(at*time.Second, 4000, far), phase(10*time.Second, 4000, usual))).Loss / 5
	}
	assert.Less(t, loss, 0.06)
}

// Their calls come no faster than before, and latency stays level.
func TestAutoSeesTheQueueOfCallersThatWaitForEachAnswer(t *testing.T) {
	for workers, callers := range map[int]int{2: 8, 20: 40} {
		b := []sim.Backend{pool(workers, 10*ms, 0.1)}
		r := play(t, adaptive.Config{}, story(
			sim.Phase{Length: 2 * time.Second, Callers: workers, Backends: b},
			sim.Phase{Length: 30 * time.Second, Callers: callers, Backends: b}))
		assert.Less(t, r.P50, 16*ms, "%d workers", workers)
	}
}

func TestAutoHoldsLoadJustAboveCapacity(t *testing.T) {
	b := pool(40, 100*ms, 0.4)
	r := play(t, adaptive.Config{}, story(phase(20*time.Second, 200, b), phase(5*time.Minute, 420, b)))
	assert.Less(t, r.Loss, 0.05)
}

// The quick calls of such a mix still succeed when the slow ones have filled the cores.
func TestAutoSeesAQueueOfSlowCallsOnSharedCores(t *testing.T) {
	b := sim.Backend{Workers: 24, Service: []sim.Class{{Share: 9, Mean: 2 * ms, Sigma: 0.3}, {Share: 1, Mean: 200 * ms, Sigma: 0.5}}}
	for _, timeout := range []time.Duration{2 * time.Second, 20 * time.Second} {
		s := story(phase(20*time.Second, 650, b), phase(time.Minute, 2700, b))
		s.Tiers, s.Timeout = []sim.Tier{{Sharing: true}}, timeout
		assert.Less(t, play(t, adaptive.Config{}, s).Loss, 0.1, "timeout %v", timeout)
	}
}

func TestAutoSeesAColdOverloadAmongQuickErrors(t *testing.T) {
	b := pool(200, 100*ms, 0.7)
	b.ErrorShare = 0.25
	assert.Less(t, play(t, adaptive.Config{}, story(phase(30*time.Second, 8000, b))).Loss, 0.05)
}

// The first calls to end give a baseline so high that later ones time out before they are overdue.
func TestAutoCutsOnTimeoutsBeforeAnyCallIsOverdue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		for i := range 1300 {
			if permit, err := l.Acquire(t.Context(), weir.Request{}); err == nil && i < 20 {
				time.AfterFunc(800*ms, func() { permit.Done(weir.Success) })
			} else {
				time.AfterFunc(time.Second, func() { permit.Done(weir.Overload) })
			}
			time.Sleep(ms)
		}
		assert.Equal(t, adaptive.CauseOverdue, l.Stats().Cause)
		time.Sleep(time.Second)
	})
}

func TestAutoComesBackFromAnOutageWhenLatenciesVaryWidely(t *testing.T) {
	b := sim.Backend{Workers: 150, Service: []sim.Class{{Share: 1, Mean: 5 * ms, Sigma: 0.3}, {Share: 1, Mean: 195 * ms, Sigma: 0.3}}}
	s := story(phase(10*time.Second, 900, b), phase(3*time.Second, 900, stalled(b)), phase(20*time.Second, 900, b))
	s.Timeout = time.Second
	assert.Less(t, play(t, adaptive.Config{}, s).mean(13, 33, refused), 0.25)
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
	servedBeside := func(polls int) (served int) {
		synctest.Test(t, func(t *testing.T) {
			l, workers := newLimiter(t, adaptive.Config{}), make(chan struct{}, 16)
			bunches(t, l, workers, 4, ms, time.Second)
			hold(t, l, polls)
			bunches(t, l, workers, 4, ms, 2*time.Second)
			served = 12*4000 - bunches(t, l, workers, 12, ms/4, time.Second)
		})
		return served
	}
	assert.InEpsilon(t, servedBeside(0), servedBeside(200), 0.05)
}

// Backends of under four workers are left out: even an oracle loses much there.
func TestAutoOnRandomScenarios(t *testing.T) {
	var loss, played float64
	for seed := range uint64(50) {
		s := sim.Random(seed)
		if !slices.ContainsFunc(s.Phases, func(p sim.Phase) bool { return p.Backends[0].Workers < 4 }) {
			loss, played = loss+play(t, adaptive.Config{}, s).Loss, played+1
		}
	}
	assert.Less(t, loss/played, 0.057)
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
