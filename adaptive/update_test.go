package adaptive_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/vegas"
)

func TestAnInvalidConfigNamesItsFieldAndChangesNothing(t *testing.T) {
	valid := adaptive.Config{MaxLimit: 7}
	l := newLimiter(t, valid)
	for field, c := range map[string]adaptive.Config{
		"MinLimit is 9":      {MinLimit: 9, MaxLimit: 8},
		"MinLimit is 5":      {MinLimit: 5, Algorithm: adaptive.Fixed(4)},
		"MaxLimit":           {MaxLimit: -1},
		"Target.P90":         {Target: adaptive.Target{P90: -ms}},
		"Target.P99":         {Target: adaptive.Target{P90: 2 * ms, P99: ms}},
		"Target.Window":      {Target: adaptive.Target{Window: 10}},
		"Queue.MaxWait":      {Queue: adaptive.Queue{MaxWait: -1}},
		"Queue.Size":         {Queue: adaptive.Queue{Size: 5}},
		`TenantWeights["a"]`: {TenantWeights: map[string]float64{"a": math.NaN()}},
		"Algorithm: Fixed":   {Algorithm: adaptive.Fixed(0)},
		"aimd: Backoff":      {Algorithm: aimd.Algorithm{Backoff: 1}},
		"gradient: Smooth":   {Algorithm: gradient.Algorithm{Smoothing: 2}},
		"vegas: Beta":        {Algorithm: vegas.Algorithm{Alpha: 5, Beta: 4}},
	} {
		_, err := adaptive.New(c)
		require.ErrorContains(t, err, field)
		require.ErrorContains(t, l.Update(c), field)
	}
	assert.Equal(t, valid, l.Config())
}

func TestAnUpdateKeepsSlotsAndWhatWasLearned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		bunches(t, l, make(chan struct{}, 4), 2, ms, time.Second)
		hold(t, l, 3)
		require.NoError(t, l.Update(adaptive.Config{Algorithm: adaptive.Auto{}, MaxLimit: 3, Target: adaptive.Target{P99: time.Second}}))
		_, err := l.Acquire(t.Context(), weir.Request{})
		assert.Equal(t, "at_limit", reason(err))
		stats := l.Stats()
		assert.InEpsilon(t, ms.Seconds(), stats.Baseline.Seconds(), 0.001)
		assert.EqualValues(t, "update", stats.Cause)
	})
}

func TestAnUpdateWithTheSameAlgorithmKeepsACut(t *testing.T) {
	rule := adaptive.Rule(func(r adaptive.Round) (float64, weir.Cause) { return r.Limit * 1.3 / r.Slowdown, "own" })
	for name, algorithm := range map[string]adaptive.Algorithm{"default": nil, "aimd": aimd.Algorithm{Backoff: 0.8}, "rule": rule} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{Algorithm: algorithm})
			bunches(t, l, make(chan struct{}, 4), 12, ms, 300*ms)
			before := l.Stats()
			require.Less(t, before.Limit, 100, name)
			for _, c := range []adaptive.Config{l.Config(), {Algorithm: algorithm}, {Algorithm: algorithm, MaxLimit: 5000}} {
				require.NoError(t, l.Update(c))
				assert.Equal(t, before.Routes, l.Stats().Routes, name)
			}

			require.NoError(t, l.Update(adaptive.Config{Algorithm: adaptive.Fixed(200)}))
			assert.Equal(t, 200, admitted(l, 300, weir.Request{}), "%s: another algorithm starts afresh", name)
		})
	}
}

func TestACutForATargetOutlastsAChangeOfTargetAndGoesWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := adaptive.Config{Algorithm: adaptive.Fixed(1000), Target: adaptive.Target{P90: 5 * ms}}
		l := newLimiter(t, c)
		bunches(t, l, make(chan struct{}, 4), 8, ms, 500*ms)
		cut := l.Stats().Limit
		require.Less(t, cut, 1000)

		c.Target.P90 = 4 * ms
		require.NoError(t, l.Update(c))
		assert.Equal(t, cut, l.Stats().Limit)
		c.Target = adaptive.Target{}
		require.NoError(t, l.Update(c))
		assert.Equal(t, 1000, l.Stats().Limit)
		assert.Empty(t, l.Stats().Routes[0].Explanation)
	})
}
