package adaptive_test

import (
	"context"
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
)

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
	for _, r := range []weir.Request{{}, {Tenant: "a", Priority: weir.High}, {Route: "GET /orders/{id}"}, {Route: "a", Nested: true, Origin: 7}} {
		l := newLimiter(t, adaptive.Config{MaxLimit: 1})
		assert.Zero(t, testing.AllocsPerRun(5000, func() {
			permit, _ := l.Acquire(context.Background(), r)
			_, _ = l.Acquire(context.Background(), r)
			permit.Done(weir.Success)
		}))
	}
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

// shifted is a clock that is behind another.
type shifted struct {
	weir.Clock
	by time.Duration
}

func (c shifted) Now() time.Duration { return c.Clock.Now() - c.by }

func TestAClockMayStartBefore1970(t *testing.T) {
	overSeeds(t, func(t trial) {
		for _, early := range []time.Duration{4 * time.Second, 50 * 365 * 24 * time.Hour} {
			s := story(phase(2*time.Second, 1000, usual), phase(10*time.Second, 4000, usual), phase(3*time.Second, 1000, usual))
			r := t.playGate(s, func(clock weir.Clock) (weir.Gate, error) {
				return adaptive.New(adaptive.Config{Clock: shifted{clock, clock.Now() + early}, Target: adaptive.Target{P99: time.Second}})
			})
			assert.Less(t, r.Loss, 0.08, "%v early", early)
			assert.Zero(t, r.mean(14, 15, refused), "%v early", early)
			assert.InEpsilon(t, 0.01, r.stats().P50.Seconds(), 0.5, "%v early", early)
			require.NotEmpty(t, r.stats().Decisions)
			assert.Less(t, r.stats().Decisions[0].At.Year(), 1970)
		}
	})
}
