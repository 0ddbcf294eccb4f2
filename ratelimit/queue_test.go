package ratelimit_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/ratelimit"
)

const refused = -1

// arrive starts a call for each context, in order and at one instant. The
// function that it returns gives the seconds that each waited, or refused.
func arrive(g weir.Gate, contexts ...context.Context) func() []float64 {
	waits, start := make([]float64, len(contexts)), time.Now()
	var calls sync.WaitGroup
	for i, ctx := range contexts {
		calls.Go(func() {
			permit, err := g.Acquire(ctx, weir.Request{})
			if waits[i] = time.Since(start).Seconds(); err != nil {
				waits[i] = refused
			}
			permit.Done(weir.Success)
		})
		synctest.Wait()
	}
	return func() []float64 { calls.Wait(); return waits }
}

func patient(n int) []context.Context {
	return slices.Repeat([]context.Context{context.Background()}, n)
}

func leaky(rate float64, maxWait time.Duration) *ratelimit.LeakyBucket {
	return must(ratelimit.NewLeakyBucket(ratelimit.LeakyBucketConfig{Rate: rate, MaxWait: maxWait}))
}

func TestLeakyBucketPacesAsNginxDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := leaky(1, 5*time.Second) // rate=1r/s burst=5
		waits := arrive(g, patient(10)...)
		require.Equal(t, 5, g.Stats().Queued)
		require.Equal(t, time.Second, refusal(t, g, weir.Request{}).RetryAfter(), "when the queue has room")
		require.Equal(t, 6*time.Second, refusal(t, g, weir.Request{NoWait: true}).RetryAfter())
		require.Equal(t, []float64{0, 1, 2, 3, 4, 5, refused, refused, refused, refused}, waits())
		s := g.Stats()
		require.EqualValues(t, 5, s.Wait.Count())

		nodelay := kinds["token bucket"](6, 0, nil)
		require.Equal(t, []float64{0, 0, 0, 0, 0, 0, refused, refused}, arrive(nodelay, patient(8)...)())
	})
}

func TestAFullQueueDrainsAtARateThatDoesNotDivideASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		waits := arrive(leaky(300, time.Second), patient(302)...)()
		require.InDelta(t, 1, waits[300], 1e-6)
		require.InDelta(t, refused, waits[301], 0)
	})
}

func TestWindowsServeWaitersAsRoomComes(t *testing.T) {
	for name, want := range map[string][]float64{
		"token bucket":   {0, 0, 1, 2, 3, 4, refused},
		"fixed window":   {0, 0, 1.5, 1.5, 3.5, 3.5, refused},
		"sliding window": {0, 0, 2, 2, 4, 4, refused},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(500 * ms)
			require.Equal(t, want, arrive(kinds[name](2, 4*time.Second, nil), patient(7)...)(), name)
		})
	}
}

func TestACallThatLeavesGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, stay := leaky(1, time.Minute), t.Context()
		leave, cancel := context.WithCancel(stay)
		waits := arrive(g, stay, leave, stay, leave, stay)
		time.Sleep(500 * ms)
		cancel()
		require.Equal(t, []float64{0, refused, 1, refused, 2}, waits())
		_, err := g.Acquire(leave, weir.Request{})
		require.ErrorIs(t, err, context.Canceled)
		require.EqualValues(t, 3, g.Stats().Rejected, "every call is counted")
	})
}

func TestACallThatWouldMissItsDeadlineIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := leaky(1, time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*ms)
		defer cancel()
		waits := arrive(g, ctx, ctx, ctx)
		require.EqualValues(t, 1, g.Stats().Rejected)
		require.Equal(t, []float64{0, 1, refused}, waits())
	})
}

func TestARefundWakesAWaiter(t *testing.T) {
	eachKind(t, func(t *testing.T, newGate func(int, time.Duration, weir.Clock) gate) {
		g := newGate(1, time.Minute, nil)
		permit := hold(t, g, 1)
		waits := arrive(g, t.Context())
		time.Sleep(250 * ms)
		permit.Done(weir.Unused)
		require.Equal(t, []float64{0.25}, waits())
	})
}

func TestWaitersFollowANewRateButKeepTheirBound(t *testing.T) {
	for rate, want := range map[float64][]float64{10: {0, 0.1, 0.2, 0.3}, 0.5: {0, 2, refused, refused}} {
		synctest.Test(t, func(t *testing.T) {
			g, start := leaky(1, 3*time.Second), time.Now()
			waits := arrive(g, patient(4)...)
			require.NoError(t, g.Update(ratelimit.LeakyBucketConfig{Rate: rate, MaxWait: 3 * time.Second}))
			require.InDeltaSlice(t, want, waits(), 1e-6)
			require.LessOrEqual(t, time.Since(start), 3*time.Second)
		})
	}
}
