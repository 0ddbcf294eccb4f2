// Package rate compares the local rate limits with golang.org/x/time/rate.
package rate

import (
	"context"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/ratelimit"
)

const plenty, scarce = 1_000_000_000, 1

var gates = []struct {
	name string
	new  func(perSecond int) (weir.Gate, error)
}{
	{"token", func(n int) (weir.Gate, error) {
		return ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: float64(n)})
	}},
	{"fixed", func(n int) (weir.Gate, error) {
		return ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: n, Window: time.Second})
	}},
	{"sliding", func(n int) (weir.Gate, error) {
		return ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: n, Window: time.Second})
	}},
	{"stock", func(n int) (weir.Gate, error) { return ratelimit.NewStock(ratelimit.StockConfig{Count: n}) }},
}

func BenchmarkAdmit(b *testing.B)  { compare(b, plenty) }
func BenchmarkRefuse(b *testing.B) { compare(b, scarce) }

func compare(b *testing.B, perSecond int) {
	b.Run("x-time", func(b *testing.B) {
		limiter := rate.NewLimiter(rate.Limit(perSecond), perSecond)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				limiter.Allow()
			}
		})
	})
	for _, g := range gates {
		b.Run(g.name, func(b *testing.B) {
			gate, err := g.new(perSecond)
			require.NoError(b, err)
			drive(b, gate)
		})
	}
}

// drive times Acquire and Done together.
func drive(b *testing.B, gate weir.Gate) {
	b.ReportAllocs()
	b.RunParallel(func(pb *testing.PB) {
		for ctx := context.Background(); pb.Next(); {
			permit, _ := gate.Acquire(ctx, weir.Request{Key: "user-1"})
			permit.Done(weir.Success)
		}
	})
}

// BenchmarkOverlap admits calls while an earlier one is still in flight.
func BenchmarkOverlap(b *testing.B) {
	gate, err := gates[0].new(plenty)
	require.NoError(b, err)
	_, err = gate.Acquire(b.Context(), weir.Request{})
	require.NoError(b, err)
	drive(b, gate)
}

func BenchmarkKeyed(b *testing.B) {
	keyed, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return gates[0].new(plenty) }})
	require.NoError(b, err)
	drive(b, keyed)
}

// BenchmarkMillionKeys reports the heap held for each key, its text included,
// after one call admitted and one refused.
func BenchmarkMillionKeys(b *testing.B) {
	const keys = 1_000_000
	measure := func(b *testing.B, call func(key string)) {
		before := heap()
		for i := range keys {
			key := "user-" + strconv.Itoa(i)
			call(key)
			call(key)
		}
		b.ReportMetric((heap()-before)/keys, "B/key")
		runtime.KeepAlive(call)
	}
	b.Run("x-time-in-a-map", func(b *testing.B) {
		limiters := map[string]*rate.Limiter{}
		measure(b, func(key string) {
			if limiters[key] == nil {
				limiters[key] = rate.NewLimiter(scarce, scarce)
			}
			limiters[key].Allow()
		})
	})
	for _, g := range gates {
		b.Run(g.name, func(b *testing.B) {
			keyed, err := weir.NewKeyed(weir.KeyedConfig{MaxKeys: keys, New: func(string) (weir.Gate, error) { return g.new(scarce) }})
			require.NoError(b, err)
			measure(b, func(key string) {
				permit, _ := keyed.Acquire(b.Context(), weir.Request{Key: key})
				permit.Done(weir.Success)
			})
		})
	}
}

func heap() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc)
}
