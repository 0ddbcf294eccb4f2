package ratelimit_test

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/ratelimit"
)

func TestTokenBucketAgreesWithXTimeRate(t *testing.T) {
	for seed := range uint64(100) {
		random, clock := rand.New(rand.NewPCG(seed, 0)), &handClock{now: time.Hour}
		pick := func() ratelimit.TokenBucketConfig {
			return ratelimit.TokenBucketConfig{Rate: 0.1 + 1000*random.Float64(), Burst: 1 + random.IntN(50), Clock: clock}
		}
		c := pick()
		ours, theirs := must(ratelimit.NewTokenBucket(c)), rate.NewLimiter(rate.Limit(c.Rate), c.Burst)
		for i := range 1000 {
			clock.now += time.Duration(random.ExpFloat64() * 3e9 / c.Rate)
			now := time.Unix(0, int64(clock.now))
			if random.IntN(100) == 0 {
				c = pick()
				require.NoError(t, ours.Update(c))
				theirs.SetLimitAt(now, rate.Limit(c.Rate))
				theirs.SetBurstAt(now, c.Burst)
			}
			cost := 1 + random.IntN(8)
			require.Equal(t, theirs.AllowN(now, cost), passes(ours, cost), "seed %d, call %d", seed, i)
		}
	}
}

// inTurn makes calls one after another, and returns the seconds that each waited.
func inTurn(t *testing.T, g weir.Gate, costs ...int) (waits []float64) {
	for _, cost := range costs {
		start := time.Now()
		hold(t, g, cost).Done(weir.Success)
		waits = append(waits, time.Since(start).Seconds())
	}
	return waits
}

func TestWaitsAreThoseOfGuava(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		require.InDeltaSlice(t, []float64{0, 0.2, 0.2}, inTurn(t, leaky(5, 0), 1, 1, 1), 1e-6)

		// Guava stores five permits, and lets one more call through on credit.
		bursty := must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 5, Burst: 6, MaxWait: time.Minute}))
		require.InDeltaSlice(t, []float64{0, 0, 0, 0, 0.2}, inTurn(t, bursty, 1, 1, 3, 1, 1), 1e-6)

		warming := must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 2, Burst: 1, WarmUp: 4 * time.Second, MaxWait: time.Minute}))
		for range 2 {
			require.InDeltaSlice(t, []float64{0, 1.375, 1.125, 0.875, 0.625, 0.5, 0.5, 0.5}, inTurn(t, warming, 1, 1, 1, 1, 1, 1, 1, 1), 1e-6)
			time.Sleep(4500 * ms) // long enough to go cold again
		}
	})
}

func TestLeakyBucketMakesTheNextCallWaitForACost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := leaky(1000, time.Second)
		require.InDeltaSlice(t, []float64{0, 0.5, 0.001}, inTurn(t, g, 500, 1, 1001), 1e-6)
		require.Zero(t, refusal(t, g, weir.Request{Cost: 1002}).RetryAfter())
	})
}

func TestSlidingWindowHoldsInEveryStretchAndWastesLittle(t *testing.T) {
	for _, limit := range []int{5, 1000} {
		random, clock := rand.New(rand.NewPCG(3, 4)), &handClock{now: 990 * ms}
		g := must(ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: limit, Window: time.Second, Clock: clock}))
		var admitted []time.Duration
		for clock.now < 20990*ms {
			if clock.now += time.Duration(random.IntN(200_000)); passes(g, 1) {
				admitted = append(admitted, clock.now)
			}
		}
		for i, at := range admitted[limit:] {
			require.GreaterOrEqual(t, at-admitted[i], time.Second)
		}
		require.GreaterOrEqual(t, len(admitted), 20*limit*98/100)
	}
}

func TestFixedWindowsBeginOnTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(23 * time.Hour)
		g := must(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: 3, Window: 24 * time.Hour}))
		require.Equal(t, 3, drain(g))
		require.Equal(t, time.Hour, refusal(t, g, weir.Request{}).RetryAfter())
	})
}

func TestUpdateKeepsWhatWasSpent(t *testing.T) {
	clock := &handClock{}
	bucket := must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 1000, Clock: clock}))
	require.Equal(t, 1000, drain(bucket))
	require.Error(t, bucket.Update(ratelimit.TokenBucketConfig{Rate: -1}))
	require.NoError(t, bucket.Update(ratelimit.TokenBucketConfig{Rate: 1}))
	require.Equal(t, ratelimit.TokenBucketConfig{Rate: 1, Clock: clock}, bucket.Config())
	require.Equal(t, time.Second, refusal(t, bucket, weir.Request{}).RetryAfter())

	fixed := must(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: 3, Window: time.Second, Clock: clock}))
	sliding := must(ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig(fixed.Config())))
	require.Equal(t, 6, drain(fixed)+drain(sliding))
	more := ratelimit.FixedWindowConfig{Limit: 5, Window: time.Minute}
	require.NoError(t, fixed.Update(more))
	require.NoError(t, sliding.Update(ratelimit.SlidingWindowConfig(more)))
	clock.now += 2 * time.Second
	require.Equal(t, []int{2, 2}, []int{drain(fixed), drain(sliding)})
}

func TestStockIsGoneUntilItsCountIsRaised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := must(ratelimit.NewStock(ratelimit.StockConfig{Count: 3}))
		require.Equal(t, 3, drain(g))
		time.Sleep(1000 * time.Hour)
		rejection := refusal(t, g, weir.Request{})
		require.Equal(t, weir.SoldOut, rejection.Reason())
		require.Zero(t, rejection.RetryAfter())
		for range 2 {
			require.NoError(t, g.Update(ratelimit.StockConfig{Count: 5, MaxWait: time.Second}))
		}
		require.Equal(t, 2, g.Left())
		require.Equal(t, []float64{0, 0, refused}, arrive(g, patient(3)...)())
	})
}
