package adaptive_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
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

func TestAStalePermitCannotFreeAReusedSlot(t *testing.T) {
	l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1)})
	first := hold(t, l, 1)[0]
	first.Done(weir.Success)
	hold(t, l, 1)
	first.Done(weir.Overload)
	_, err := l.Acquire(t.Context(), weir.Request{})
	assert.Equal(t, "at_limit", reason(err))
	assert.Equal(t, [weir.NumOutcomes]uint64{weir.Success: 1}, l.Stats().Completed)
}

func TestACallWhoseContextHasEndedIsNotAdmitted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	l := newLimiter(t, adaptive.Config{})
	_, err := l.Acquire(ctx, weir.Request{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Zero(t, l.Stats().InFlight)
}

func TestStatsDescribeRecentSuccessesAndTheOldestPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(200)})
		permits := hold(t, l, 102)
		permits[100].Done(weir.Failure)
		for _, permit := range permits[:100] {
			time.Sleep(ms)
			permit.Done(weir.Success)
		}
		stats := l.Stats()
		assert.InEpsilonSlice(t, []float64{0.0505, 0.05, 0.09, 0.099},
			[]float64{stats.Mean.Seconds(), stats.P50.Seconds(), stats.P90.Seconds(), stats.P99.Seconds()}, 0.02)
		time.Sleep(12 * time.Second)
		stats = l.Stats()
		assert.Zero(t, stats.P99)
		assert.Equal(t, 12100*ms, stats.Oldest)
	})
}

func TestAdmittingAndRefusingDoNotAllocate(t *testing.T) {
	for _, r := range []weir.Request{{}, {Tenant: "a", Priority: weir.High}} {
		l := newLimiter(t, adaptive.Config{MaxLimit: 1})
		assert.Zero(t, testing.AllocsPerRun(5000, func() {
			permit, _ := l.Acquire(context.Background(), r)
			_, _ = l.Acquire(context.Background(), r)
			permit.Done(weir.Success)
		}))
	}
}

func TestEndlessTenantsLeaveMemoryBounded(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	l, before := newLimiter(t, adaptive.Config{}), heap()
	for i := range 200_000 {
		permit, _ := l.Acquire(t.Context(), weir.Request{Tenant: strconv.Itoa(i)})
		permit.Done(weir.Success)
	}
	assert.Less(t, heap()-before, int64(1<<20))
	runtime.KeepAlive(l)
}

func TestMaxLimitAndCountsHoldUnderConcurrentUseAndUpdates(t *testing.T) {
	const most, callers, calls = 4, 16, 1500
	l := newLimiter(t, adaptive.Config{MaxLimit: most})
	var inFlight atomic.Int32
	var group sync.WaitGroup
	for seed := range uint64(callers) {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for range calls {
				if rng.IntN(200) == 0 {
					c := adaptive.Config{MaxLimit: 1 + rng.IntN(most), Queue: adaptive.Queue{MaxWait: time.Duration(rng.IntN(2)) * ms}}
					c.Target.P90 = time.Duration(rng.IntN(2)) * time.Microsecond
					assert.NoError(t, l.Update(c)) //nolint:testifylint // require must not be called from a goroutine
				}
				permit, err := l.Acquire(t.Context(), weir.Request{Priority: weir.Priority(rng.IntN(9) / 8)})
				if err == nil {
					assert.LessOrEqual(t, inFlight.Add(1), int32(most))
					runtime.Gosched()
					inFlight.Add(-1)
					permit.Done(weir.Outcome(rng.IntN(weir.NumOutcomes)))
				}
			}
		})
	}
	group.Wait()
	stats := l.Stats()
	assert.EqualValues(t, callers*calls, stats.Admitted+stats.Rejected)
	assert.Zero(t, stats.InFlight+stats.Queued)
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
		assert.Equal(t, ms, stats.Baseline)
		assert.EqualValues(t, "update", stats.Cause)
	})
}

// erratic is a user's algorithm that returns nonsense, under ever new names.
type erratic struct{ windows int }

func (*erratic) NewController() (adaptive.Controller, error) { return &erratic{}, nil }

func (e *erratic) Update(adaptive.Window) adaptive.Decision {
	e.windows++
	limits := []float64{math.NaN(), -5, math.Inf(1), 0, 2.5}
	return adaptive.Decision{Limit: limits[e.windows%len(limits)], Cause: weir.Cause(fmt.Sprint("cause_", e.windows))}
}

func TestAUsersAlgorithmIsHeldWithinBounds(t *testing.T) {
	r := play(t, adaptive.Config{Algorithm: &erratic{}, MaxLimit: 50}, story(phase(time.Minute, 500, usual)))
	for _, p := range r.Series {
		assert.True(t, p.Limit >= 1 && p.Limit <= 50, "limit %d", p.Limit)
	}
	assert.Len(t, r.stats().Changes, 33)
}

func TestAnAlgorithmThatPanicsLeavesTheLimiterWorking(t *testing.T) {
	broken := adaptive.Rule(func(adaptive.Round) (float64, weir.Cause) { panic("bug") })
	r := play(t, adaptive.Config{Algorithm: broken}, story(phase(5*time.Second, 4000, usual)))
	assert.Positive(t, r.stats().Changes["algorithm_panicked"])
	assert.Greater(t, r.Goodput, 0.8)
}
