package ratelimit_test

import (
	"context"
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
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/ratelimit"
)

const ms = time.Millisecond

type gate interface {
	weir.Gate
	weir.Reporter
	weir.Idler
}

func must[G any](g G, err error) G {
	if err != nil {
		panic(err)
	}
	return g
}

// handClock is moved by the test, and cannot sleep.
type handClock struct{ now time.Duration }

func (c *handClock) Now() time.Duration     { return c.now }
func (*handClock) NewSleeper() weir.Sleeper { panic("the gate was not meant to wait") }

// kinds each admit n units at once, and n more in n seconds unless they are a stock.
var kinds = map[string]func(n int, maxWait time.Duration, c weir.Clock) gate{
	"token bucket": func(n int, maxWait time.Duration, c weir.Clock) gate {
		return must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 1, Burst: n, MaxWait: maxWait, Clock: c}))
	},
	"fixed window": func(n int, maxWait time.Duration, c weir.Clock) gate {
		return must(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: n, Window: time.Duration(n) * time.Second, MaxWait: maxWait, Clock: c}))
	},
	"sliding window": func(n int, maxWait time.Duration, c weir.Clock) gate {
		return must(ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: n, Window: time.Duration(n) * time.Second, MaxWait: maxWait, Clock: c}))
	},
	"stock": func(n int, maxWait time.Duration, c weir.Clock) gate {
		return must(ratelimit.NewStock(ratelimit.StockConfig{Count: n, MaxWait: maxWait, Clock: c}))
	},
}

func eachKind(t *testing.T, test func(*testing.T, func(int, time.Duration, weir.Clock) gate)) {
	for name, newGate := range kinds {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newGate) }) })
	}
}

func hold(t *testing.T, g weir.Gate, cost int) weir.Permit {
	t.Helper()
	permit, err := g.Acquire(t.Context(), weir.Request{Cost: cost})
	require.NoError(t, err)
	return permit
}

func passes(g weir.Gate, cost int) bool {
	permit, err := g.Acquire(context.Background(), weir.Request{Cost: cost, NoWait: true})
	permit.Done(weir.Success)
	return err == nil
}

func drain(g weir.Gate) (n int) {
	for passes(g, 1) {
		n++
	}
	return n
}

func refusal(t *testing.T, g weir.Gate, r weir.Request) *weir.Rejection {
	t.Helper()
	_, err := g.Acquire(t.Context(), r)
	var rejection *weir.Rejection
	require.ErrorAs(t, err, &rejection)
	return rejection
}

func TestCostIsChargedAndRefusalIsFree(t *testing.T) {
	eachKind(t, func(t *testing.T, newGate func(int, time.Duration, weir.Clock) gate) {
		g := newGate(10, 0, nil)
		require.True(t, g.Idle())
		require.True(t, passes(g, 7))
		require.False(t, g.Idle())
		require.True(t, refusal(t, g, weir.Request{Cost: 4}).Reason().Exhausted())
		require.True(t, passes(g, -5), "a cost under 1 counts as 1")
		require.Equal(t, 2, drain(g))
	})
}

func TestOnlyAFirstUnusedRefunds(t *testing.T) {
	eachKind(t, func(t *testing.T, newGate func(int, time.Duration, weir.Clock) gate) {
		g := newGate(10, 0, nil)
		for range 2 { // the second round reuses the slots of the first
			a, b := hold(t, g, 4), hold(t, g, 6)
			a.Done(weir.Unused)
			b.Done(weir.Unused)
			require.True(t, g.Idle())
			c, d := hold(t, g, 4), hold(t, g, 6)
			a.Done(weir.Unused)
			b.Done(weir.Unused)
			require.Zero(t, drain(g))
			c.Done(weir.Unused)
			d.Done(weir.Unused)
		}
		for _, o := range []weir.Outcome{weir.Success, weir.Failure, weir.Overload, weir.Ignore} {
			permit := hold(t, g, 2)
			permit.Done(o)
			permit.Done(weir.Unused)
		}
		require.Equal(t, 2, drain(g))
	})
}

func TestALateRefundDoesNotDoubleABurst(t *testing.T) {
	for _, name := range []string{"token bucket", "fixed window", "sliding window"} {
		clock := &handClock{}
		g := kinds[name](10, 0, clock)
		old := hold(t, g, 10)
		clock.now += time.Minute
		require.Equal(t, 10, drain(g), name)
		old.Done(weir.Unused)
		require.Zero(t, drain(g), name)
	}
}

func TestAClockThatJumpsBackAndForthMintsNothing(t *testing.T) {
	for name, newGate := range kinds {
		clock := &handClock{}
		g, passed := newGate(10, 0, clock), 0
		for i := range 100 {
			if clock.now = time.Hour - time.Duration(i%2)*10*time.Second; passes(g, 1) {
				passed++
			}
		}
		require.Equal(t, 10, passed, name)
	}
}

func TestACostThatCanNeverPassIsRefusedAtOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, newGate func(int, time.Duration, weir.Clock) gate) {
		g, start := newGate(10, time.Hour, nil), time.Now()
		for _, cost := range []int{11, math.MaxInt} {
			require.Zero(t, refusal(t, g, weir.Request{Cost: cost}).RetryAfter())
		}
		require.Zero(t, time.Since(start))
		require.Equal(t, 10, drain(g))
	})
}

func TestRetryDelayIsExact(t *testing.T) {
	for _, name := range []string{"token bucket", "fixed window", "sliding window"} {
		random, clock := rand.New(rand.NewPCG(1, 2)), &handClock{}
		g := kinds[name](10, 0, clock)
		for range 2000 {
			clock.now += time.Duration(random.Int64N(int64(time.Second)))
			if cost := 1 + random.IntN(10); !passes(g, cost) {
				clock.now += refusal(t, g, weir.Request{Cost: cost}).RetryAfter() - ms
				require.False(t, passes(g, cost), "%s: the delay was too long", name)
				clock.now += ms
				require.True(t, passes(g, cost), "%s: the delay was too short", name)
			}
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for _, rate := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		_, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: rate})
		require.ErrorContains(t, err, "Rate is")
		_, err = ratelimit.NewLeakyBucket(ratelimit.LeakyBucketConfig{Rate: rate})
		require.ErrorContains(t, err, "Rate is")
	}
	second := func(_ weir.Gate, err error) error { return err }
	for field, err := range map[string]error{
		"Burst":   second(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 1, Burst: -1})),
		"WarmUp":  second(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 1, WarmUp: -1})),
		"MaxWait": second(ratelimit.NewLeakyBucket(ratelimit.LeakyBucketConfig{Rate: 1, MaxWait: -1})),
		"Limit":   second(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Window: time.Second})),
		"Window":  second(ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: 1})),
		"Count":   second(ratelimit.NewStock(ratelimit.StockConfig{Count: -1})),
		"Target":  second(ratelimit.NewLatencyRate(ratelimit.LatencyRateConfig{})),
		"MinRate": second(ratelimit.NewLatencyRate(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P99: ms}, MinRate: 2, MaxRate: 1})),
	} {
		require.ErrorContains(t, err, field)
	}
}

func TestConcurrentCallersGetExactlyWhatThereIs(t *testing.T) {
	eachKind(t, func(t *testing.T, newGate func(int, time.Duration, weir.Clock) gate) {
		const units = 70_000 // more than a counter holds before it carries
		g := newGate(units, 0, nil)
		var passed atomic.Int64
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { passed.Add(int64(drain(g))) })
		}
		callers.Wait()
		s := g.Stats()
		require.EqualValues(t, units, passed.Load())
		require.Equal(t, []uint64{units, units, 4}, []uint64{s.Admitted, s.Completed[weir.Success], s.Rejected})
		require.Zero(t, s.InFlight)
	})
}

func TestStatsFollowTheLoad(t *testing.T) {
	clock := &handClock{}
	g := must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 100, Burst: 10, Clock: clock}))
	offer := func(perSecond int) weir.Stats {
		for range 10 * perSecond {
			clock.now += time.Second / time.Duration(perSecond)
			passes(g, 1)
		}
		return g.Stats()
	}
	for _, step := range []struct {
		perSecond int
		level     weir.Level
	}{{50, weir.Safe}, {90, weir.Busy}, {200, weir.Shedding}, {20, weir.Safe}} {
		s := offer(step.perSecond)
		require.Equal(t, step.level, s.Level)
		require.InDelta(t, float64(step.perSecond)/100, s.Utilisation, 0.02)
	}
	hold(t, g, 1)
	hold(t, g, 1).Done(weir.Failure)
	require.Equal(t, weir.OverRate, refusal(t, g, weir.Request{Cost: 10, Priority: weir.High}).Reason())
	s := g.Stats()
	require.Equal(t, 1, s.InFlight)
	require.EqualValues(t, 1, s.Completed[weir.Failure])
	require.EqualValues(t, 1, s.RejectedBy[weir.OverRate][weir.High.Rank()])
}

func TestAdmittingAndRefusingAllocateNothing(t *testing.T) {
	for name, newGate := range kinds {
		g := newGate(2000, 0, &handClock{})
		require.Zero(t, testing.AllocsPerRun(1000, func() { passes(g, 1) }), name)
		drain(g)
		require.Zero(t, testing.AllocsPerRun(1000, func() { passes(g, 1) }), name)
	}
}

func TestKeysAreSmallAndIdleOnesGoAway(t *testing.T) {
	testkit.LongSimulation(t)
	const keys = 50_000
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	clock, before := &handClock{}, heap()
	keyed := must(weir.NewKeyed(weir.KeyedConfig{MaxKeys: keys, Clock: clock, New: func(string) (weir.Gate, error) {
		return kinds["token bucket"](1, 0, clock), nil
	}}))
	call := func(key string) bool {
		permit, err := keyed.Acquire(t.Context(), weir.Request{Key: key})
		permit.Done(weir.Success)
		return err == nil
	}
	for _, want := range []bool{true, false} {
		for i := range keys {
			require.Equal(t, want, call("user-"+strconv.Itoa(i)))
		}
	}
	assert.Less(t, (heap()-before)/keys, 200.0)
	require.False(t, call("one too many"), "an empty bucket must not be dropped to make room")

	for range 4 {
		clock.now += time.Hour
		for range 4 * keys {
			call("user-0")
		}
	}
	assert.Less(t, (heap()-before)/keys, 10.0)
	require.EqualValues(t, keys+4, keyed.Stats().Admitted)
}

func TestAClockMayStartBefore1970(t *testing.T) {
	for name, newGate := range kinds {
		clock := &handClock{now: -time.Hour - 500*ms}
		g := newGate(2, 0, clock)
		admits := func() (n int) {
			for ; ; n++ {
				if _, err := g.Acquire(t.Context(), weir.Request{}); err != nil {
					return n
				}
			}
		}
		require.Equal(t, 2, admits(), name)
		if clock.now += 2 * time.Second; name != "stock" {
			require.Equal(t, 2, admits(), name)
		}
	}
}
