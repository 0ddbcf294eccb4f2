package sim_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

var generators = map[string]func(uint64) sim.Scenario{
	"one backend": sim.Random, "routes": sim.RandomRoutes, "streams": sim.RandomStreams, "graph": sim.RandomGraph,
}

func healthy(s sim.Scenario) bool { return strings.HasPrefix(s.Name, "healthy-") }

// brief keeps a part of each phase.
func brief(s sim.Scenario, part float64) sim.Scenario {
	for i := range s.Phases {
		s.Phases[i].Length = 1000 + time.Duration(float64(s.Phases[i].Length)*part)
	}
	return s
}

func TestRandomScenariosAreValidAndHalfAreHarmless(t *testing.T) {
	harmless := 0
	for seed := range uint64(5000) {
		s := sim.Random(seed)
		if require.NoError(t, s.Validate(), s.Name); healthy(s) {
			harmless++
		}
	}
	assert.InDelta(t, 2500, harmless, 150)
}

func TestASeedDecidesARandomScenario(t *testing.T) {
	for name, generate := range generators {
		for seed := range uint64(30) {
			first := generate(seed)
			require.NoError(t, first.Validate(), name)
			require.Equal(t, first, generate(seed), name)
		}
	}
}

func TestRandomOverloadsNeedALimitAndHarmlessOnesDoNot(t *testing.T) {
	testkit.LongSimulation(t)
	for name, generate := range generators {
		var calm, overloaded, informed []float64
		for seed := uint64(0); len(calm) < 5 || len(overloaded) < 5; seed++ {
			switch s := brief(generate(seed), 0.15); {
			case healthy(s) && len(calm) < 5:
				calm = append(calm, run(t, s, sim.NoGate).RouteLoss)
			case !healthy(s) && len(overloaded) < 5:
				oracle, err := sim.Oracle(s, sim.Options{Seed: 1})
				require.NoError(t, err)
				overloaded, informed = append(overloaded, run(t, s, sim.NoGate).RouteLoss), append(informed, oracle.RouteLoss)
			}
		}
		assert.Less(t, median(calm), 0.02, name)
		assert.Greater(t, median(overloaded), 0.1, name)
		assert.Less(t, median(informed), median(overloaded)/2, name)
	}
}

func median(of []float64) float64 { return slices.Sorted(slices.Values(of))[len(of)/2] }

func TestEveryTryAndPermitIsAccountedForInRandomScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	for _, generate := range generators {
		for seed := range uint64(10) {
			s := brief(generate(seed), 0.1)
			config := adaptive.Config{Algorithm: adaptive.Fixed(8), Queue: adaptive.Queue{MaxWait: s.Timeout}}
			if seed%2 == 0 {
				config = adaptive.Config{}
			}
			r, err := sim.Run(s, limiter(config), sim.Options{Seed: seed, Points: 2 + int(seed)*7})
			require.NoError(t, err)
			assert.Equal(t, r.Offered, r.Served+r.Rejected+r.TimedOut+r.Failed, s.Name)
			assertSeriesSums(t, r)
			for _, tier := range r.Tiers {
				for _, gate := range tier.Gates {
					assert.Zero(t, gate.InFlight+gate.Queued, s.Name)
				}
			}
		}
	}
}
