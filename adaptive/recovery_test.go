package adaptive_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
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

// A fanOut is a caller that makes several calls at once.
type fanOut struct {
	// outcome is how its calls end, unless it cancels them because one was refused.
	outcome weir.Outcome
	cancels bool
}

// request reports whether all of its n calls were admitted.
func (f fanOut) request(t *testing.T, l *adaptive.Limiter, workers chan struct{}, n int) bool {
	var permits []weir.Permit
	for range n {
		if permit, err := l.Acquire(t.Context(), weir.Request{}); err == nil {
			permits = append(permits, permit)
		}
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	for _, permit := range permits {
		if f.cancels && len(permits) < n {
			permit.Done(weir.Ignore)
			continue
		}
		workers <- struct{}{}
		calls.Go(func() {
			time.Sleep(ms)
			<-workers
			permit.Done(f.outcome)
		})
	}
	return len(permits) == n
}

// The overload ends at a random moment, which may be in any step of a probe.
func TestNoLimitOutlivesItsOverload(t *testing.T) {
	testkit.LongSimulation(t)
	callers := []fanOut{{weir.Success, true}, {weir.Success, false}, {weir.Ignore, false}, {weir.Failure, false}}
	targets := []adaptive.Target{{}, {}, {P99: 15 * ms, Window: 400 * ms}}
	overSeeds(t, func(t trial) {
		random := t.rand()
		for i := range len(callers) * len(targets) {
			caller, target, size := callers[i%len(callers)], targets[i%len(targets)], 1<<random.IntN(4)
			calls, overload := size*(2+random.IntN(7)), time.Duration(100+random.IntN(500))*ms
			synctest.Test(t.T, func(t *testing.T) {
				l, workers := newLimiter(t, adaptive.Config{Target: target}), make(chan struct{}, size)
				bunches(t, l, workers, size, 2*ms, 200*ms)
				require.Positive(t, bunches(t, l, workers, 3*size, ms, overload))

				var refusedAfter time.Duration
				for start := time.Now(); time.Since(start) < 6*time.Second; time.Sleep(time.Duration(2*calls/size) * ms) {
					if !caller.request(t, l, workers, calls) {
						refusedAfter = time.Since(start)
					}
				}
				assert.Less(t, refusedAfter, 4*time.Second, "%+v with %d calls on %d workers, %+v", caller, calls, size, target)
			})
		}
	})
}

func TestAutoRefusesNoneOfABurstThatIsOverBeforeTheNext(t *testing.T) {
	for _, size := range []int{1, 8, 32} {
		synctest.Test(t, func(t *testing.T) {
			l, workers := newLimiter(t, adaptive.Config{}), make(chan struct{}, size)
			bunches(t, l, workers, size, 2*ms, time.Second)
			assert.Zero(t, bunches(t, l, workers, 40*size, 120*ms, 3*time.Second), "%d workers", size)
		})
	}
}
