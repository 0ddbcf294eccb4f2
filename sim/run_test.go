package sim_test

import (
	"context"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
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

func TestASeedDecidesTheWholeResult(t *testing.T) {
	testkit.LongSimulation(t)
	s := markov(8, 20, 20_000)
	s.Retries, s.Tiers = 2, []sim.Tier{{Fleet: 3}}
	s.Phases[0].Sources = []sim.Source{{Share: 1, Tenant: "t", Tenants: 50}, {Share: 1, Priority: weir.High}}
	gate := limiter(adaptive.Config{Queue: adaptive.Queue{MaxWait: service}})
	play := func(seed uint64) sim.Result {
		r, err := sim.Run(s, gate, sim.Options{Seed: seed, Points: 20})
		require.NoError(t, err)
		return r
	}
	first := play(7)
	assert.Equal(t, first, play(7))
	assert.NotEqual(t, first.Summary, play(8).Summary)
}

func TestAbandonedWorkAndRetriesKeepAnUnprotectedServiceDown(t *testing.T) {
	s := markov(10, 8, 16_000)
	s.Timeout, s.Retries = 20*service, 3
	stall := s.Phases[0]
	stall.Length, stall.Backends = time.Second, []sim.Backend{stall.Backends[0]}
	stall.Backends[0].Stalled = true
	s.Phases = []sim.Phase{s.Phases[0], stall, s.Phases[0]}
	assert.InDelta(t, 0.5, run(t, s, sim.NoGate).Goodput, 0.02, "nothing is served after the stall")
	oracle, err := sim.Oracle(s, sim.Options{})
	require.NoError(t, err)
	assert.Greater(t, oracle.Goodput, 0.99)
}

func TestMemoryDoesNotGrowWithCalls(t *testing.T) {
	testkit.LongSimulation(t)
	allocated := func(calls int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		run(t, markov(20, 40, calls), limiter(adaptive.Config{}))
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	assert.Less(t, allocated(500_000), 2*allocated(50_000))
}

func TestInvalidScenariosNameTheField(t *testing.T) {
	for want, spoil := range map[string]func(*sim.Scenario){
		"Timeout":                                func(s *sim.Scenario) { s.Timeout = 0 },
		"Phases is empty":                        func(s *sim.Scenario) { s.Phases = nil },
		"Phases[0].Rate":                         func(s *sim.Scenario) { s.Phases[0].Rate = math.NaN() },
		"Phases[0].Backends[0].Workers":          func(s *sim.Scenario) { s.Phases[0].Backends[0].Workers = 0 },
		"Phases[0].Backends[0].Service[0].Sigma": func(s *sim.Scenario) { s.Phases[0].Backends[0].Service[0].Sigma = -1 },
		"Phases[0].Backends":                     func(s *sim.Scenario) { s.Tiers = make([]sim.Tier, 2) },
		"Tiers[0].Contention":                    func(s *sim.Scenario) { s.Tiers = []sim.Tier{{Contention: 1}} },
		"the limit is":                           func(s *sim.Scenario) { s.Phases[0].Length = 300 * 24 * time.Hour },
	} {
		s := markov(2, 1, 100)
		spoil(&s)
		_, err := sim.Run(s, sim.NoGate, sim.Options{})
		assert.ErrorContains(t, err, want)
	}
}

// The same overload is played twice: by the simulator, and by goroutines that
// queue for a pool, on a limiter that reads the system clock.
func TestTheSimulatorAgreesWithRealGoroutines(t *testing.T) {
	const workers, calls = 16, 60_000
	s := markov(workers, 2*workers, calls)
	s.Phases[0].Backends[0].Service[0] = sim.Class{Share: 1, Mean: service, Sigma: 0.4}
	simulated := run(t, s, limiter(adaptive.Config{}))

	synctest.Test(t, func(t *testing.T) {
		l, err := adaptive.New(adaptive.Config{})
		require.NoError(t, err)
		rng, pool := rand.New(rand.NewPCG(1, 2)), make(chan struct{}, workers)
		var callers sync.WaitGroup
		var served, took atomic.Int64
		for range calls {
			time.Sleep(time.Duration(rng.ExpFloat64() / s.Phases[0].Rate * float64(time.Second)))
			work := time.Duration(float64(service) * math.Exp(0.4*rng.NormFloat64()-0.08))
			permit, err := l.Acquire(context.Background(), weir.Request{})
			if err != nil {
				continue
			}
			callers.Go(func() {
				start := time.Now()
				pool <- struct{}{}
				time.Sleep(work)
				<-pool
				permit.Done(weir.Success)
				served.Add(1)
				took.Add(int64(time.Since(start)))
			})
		}
		callers.Wait()
		assert.InEpsilon(t, simulated.Served, served.Load(), 0.02)
		assert.InEpsilon(t, int64(simulated.Mean), took.Load()/served.Load(), 0.06)
	})
}
