package sim_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

const service = 10 * time.Millisecond

func limiter(c adaptive.Config) sim.NewGate {
	return func(clock weir.Clock) (weir.Gate, error) {
		c.Clock = clock
		return adaptive.New(c)
	}
}

func run(t *testing.T, s sim.Scenario, gate sim.NewGate) sim.Result {
	t.Helper()
	r, err := sim.Run(s, gate, sim.Options{Seed: 1})
	require.NoError(t, err)
	return r
}

// markov is Poisson traffic of the given Erlangs on workers with exponential service.
func markov(workers int, erlangs float64, calls int) sim.Scenario {
	rate := erlangs / service.Seconds()
	return sim.Scenario{Timeout: time.Minute, Phases: []sim.Phase{{
		Length: time.Duration(float64(calls) / rate * float64(time.Second)), Rate: rate,
		Backends: []sim.Backend{{Workers: workers, Service: []sim.Class{{Share: 1, Mean: service, Exponential: true}}}},
	}}}
}

func erlangB(workers int, erlangs float64) float64 {
	blocked := 1.0
	for n := 1; n <= workers; n++ {
		blocked = erlangs * blocked / (float64(n) + erlangs*blocked)
	}
	return blocked
}

// erlangWait is the mean wait in an M/M/c queue, in seconds.
func erlangWait(workers int, erlangs float64) float64 {
	c, b := float64(workers), erlangB(workers, erlangs)
	return c * b / (c - erlangs*(1-b)) * service.Seconds() / (c - erlangs)
}

func TestAPoolWaitsAsTheMMcQueueDoes(t *testing.T) {
	testkit.LongSimulation(t)
	for workers, erlangs := range map[int]float64{1: 0.5, 3: 2} {
		r := run(t, markov(workers, erlangs, 2_000_000), sim.NoGate)
		assert.InEpsilon(t, erlangWait(workers, erlangs), (r.Mean - service).Seconds(), 0.02, "%d workers", workers)
		assert.InEpsilon(t, erlangs/service.Seconds()*r.Mean.Seconds(), r.InFlight, 0.02, "Little's law")
	}
}

func TestAFixedLimitRefusesAsErlangBSays(t *testing.T) {
	testkit.LongSimulation(t)
	r := run(t, markov(10, 12, 300_000), limiter(adaptive.Config{Algorithm: adaptive.Fixed(10)}))
	assert.InEpsilon(t, erlangB(10, 12), float64(r.Rejected)/float64(r.Offered), 0.02)
}

func TestWaitingAtTheGateIsTheSameQueue(t *testing.T) {
	testkit.LongSimulation(t)
	gate := limiter(adaptive.Config{Algorithm: adaptive.Fixed(2), Queue: adaptive.Queue{Backpressure: true}})
	s := markov(2, 1.4, 20_000)
	atGate, atBackend := run(t, s, gate), run(t, s, sim.NoGate)
	assert.Zero(t, atGate.Rejected)
	assert.InEpsilon(t, float64(atBackend.Mean), float64(atGate.Mean), 1e-6)
	assert.Positive(t, atGate.Tiers[0].Gates[0].Wait.Count())
}

func TestSharedCoresSlowEveryCallAlike(t *testing.T) {
	testkit.LongSimulation(t)
	s := markov(1, 0.5, 300_000)
	s.Tiers = []sim.Tier{{Sharing: true}}
	s.Phases[0].Backends[0].Service[0].Exponential = false // the mean does not depend on the distribution
	assert.InEpsilon(t, service.Seconds()/(1-0.5), run(t, s, sim.NoGate).Mean.Seconds(), 0.02)
}

func TestContentionCostsThroughput(t *testing.T) {
	s := markov(4, 1, 1)
	s.Tiers = []sim.Tier{{Sharing: true, Contention: 0.5}}
	s.Phases[0].Length, s.Phases[0].Rate, s.Phases[0].Callers = 200*time.Second, 0, 12
	r := run(t, s, sim.NoGate)
	assert.InEpsilon(t, 400/(1+0.5*2), float64(r.Served)/200, 0.02)
	assert.InEpsilon(t, 12, r.InFlight, 0.01)
}

func TestABlockingTierIsHeldByTheNext(t *testing.T) {
	work := func(workers int, mean time.Duration) sim.Backend {
		return sim.Backend{Workers: workers, Service: []sim.Class{{Share: 1, Mean: mean}}}
	}
	s := sim.Scenario{Timeout: time.Minute, Tiers: []sim.Tier{{Blocking: true}, {}}, Phases: []sim.Phase{
		{Length: 100 * time.Second, Callers: 50, Backends: []sim.Backend{work(5, service), work(100, 4*service)}},
	}}
	r := run(t, s, sim.NoGate)
	assert.InEpsilon(t, 100, float64(r.Served)/100, 0.01)
	assert.Less(t, math.Abs(r.Goodput-1), 0.01)
}
