package capacity_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/cmd/weir/internal/capacity"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

// measureAll has a light and a heavy route on shared, and a third on a pool of its own.
func measureAll(t *testing.T, shared *service, maxRate float64) (s *capacity.Service) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		own := &service{workers: 3, work: 30 * ms, sigma: 0.3}
		var configs []capacity.Config
		for i, path := range []string{"orders", "search", "reports?times=10"} {
			c, behind := defaults(), []*service{shared, own, shared}[i]
			behind.rng, behind.slots = rand.New(rand.NewPCG(1, 2)), make(chan struct{}, behind.workers)
			c.URL, c.Transport, c.MaxRate = c.URL+path, behind, maxRate
			configs = append(configs, c)
		}
		var err error
		s, err = capacity.MeasureAll(t.Context(), configs, func(_, _ capacity.Target, _ bool) {})
		shared.unfinished.Wait()
		own.unfinished.Wait()
		require.NoError(t, err)
	})
	return s
}

func TestRoutesThatShareABottleneckAreFoundAndModelled(t *testing.T) {
	testkit.LongSimulation(t)
	for _, sharing := range []bool{false, true} {
		s := measureAll(t, &service{workers: 4, work: 20 * ms, sigma: 0.3, sharing: sharing}, 5000)
		assert.Equal(t, [][]int{{0, 2}, {1}}, s.Bottlenecks)
		limit, exact := s.EvenLimit()
		assert.True(t, exact)
		assert.InEpsilon(t, 3*4/(0.02+0.2), limit, 0.15)

		f, err := scenario.Parse(s.Scenario())
		require.NoError(t, err, string(s.Scenario()))
		r, err := f.Run(scenario.NoLimiter, sim.Options{})
		require.NoError(t, err)
		require.Len(t, r.Routes, 3)
		assert.Equal(t, "GET /reports?times=10", r.Routes[1].Name)
		assert.InDelta(t, 4, f.Resources[0].Workers, 1)
		assert.InDelta(t, 3, f.Resources[1].Workers, 1)
	}
}

func TestAPairIsNeverSentMoreThanMaxRate(t *testing.T) {
	s := measureAll(t, &service{workers: 4, work: 20 * ms, sigma: 0.3}, 150)
	assert.Equal(t, [][]int{{0}, {1}, {2}}, s.Bottlenecks)
	assert.Equal(t, 2, s.Untested)
}

func TestOneBadURLStopsTheTestBeforeAnyLoad(t *testing.T) {
	good, bad, behind := defaults(), defaults(), &service{}
	good.Transport, bad.URL = behind, "nothing"
	_, err := capacity.MeasureAll(t.Context(), []capacity.Config{good, bad}, nil)
	require.ErrorContains(t, err, "want a URL")
	assert.Zero(t, behind.calls)
}
