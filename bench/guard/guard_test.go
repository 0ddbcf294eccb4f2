// Package guard times the breaker, the cache and a feature check beside the
// libraries that they are built on.
package guard

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"
	"github.com/sony/gobreaker/v2"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/cache"
)

var ctx = context.Background()

// measure runs op on every core that -cpu allows.
func measure(b *testing.B, name string, op func(i int)) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				op(i)
			}
		})
	})
}

func BenchmarkBreaker(b *testing.B) {
	for _, state := range []string{"closed", "open"} {
		ours, err := breaker.New(breaker.Config{OpenFor: time.Hour})
		require.NoError(b, err)
		sony := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{Interval: 10 * time.Second, BucketPeriod: time.Second, Timeout: time.Hour})
		failsafe := circuitbreaker.NewBuilder[int]().WithFailureRateThreshold(0.5, 10, 10*time.Second).WithDelay(time.Hour).Build()
		for i := 0; state == "open" && i < 10; i++ {
			p, _ := ours.Acquire(ctx, weir.Request{})
			p.Done(weir.Failure)
			_, _ = sony.Execute(func() (int, error) { return 0, context.DeadlineExceeded })
			failsafe.RecordFailure()
		}

		measure(b, state+"/weir", func(int) {
			p, _ := ours.Acquire(ctx, weir.Request{})
			p.Done(weir.Success)
		})
		measure(b, state+"/gobreaker", func(int) { _, _ = sony.Execute(func() (int, error) { return 0, nil }) })
		measure(b, state+"/failsafe", func(int) {
			if failsafe.TryAcquirePermit() {
				failsafe.RecordSuccess()
			}
		})
	}
}

// BenchmarkCacheHit gives otter what the cache has: a size bound and an expiry.
// The cache always counts its hits, so otter runs with and without statistics.
func BenchmarkCacheHit(b *testing.B) {
	load := func(_ context.Context, key string) (string, error) { return key, nil }
	for _, size := range []int{1 << 10, 1 << 16} {
		keys := make([]string, size)
		for i := range keys {
			keys[i] = "product:" + strconv.Itoa(i)
		}
		hit := func(name string, get func(key string) (string, error)) {
			for _, key := range keys {
				_, err := get(key)
				require.NoError(b, err)
			}
			measure(b, strconv.Itoa(size)+"/"+name, func(i int) { _, _ = get(keys[i&(size-1)]) })
		}
		peer := func(recorder stats.Recorder) func(string) (string, error) {
			c := otter.Must(&otter.Options[string, string]{
				MaximumSize: 100_000, ExpiryCalculator: otter.ExpiryWriting[string, string](time.Hour), StatsRecorder: recorder,
			})
			return func(key string) (string, error) { return c.Get(ctx, key, otter.LoaderFunc[string, string](load)) }
		}

		ours, err := cache.New(cache.Config[string, string]{TTL: time.Hour, Load: load})
		require.NoError(b, err)
		hit("weir", func(key string) (string, error) { return ours.Get(ctx, key) })
		hit("otter", peer(nil))
		hit("otter-stats", peer(stats.NewCounter()))
	}
}

// BenchmarkCacheMiss loads ever new keys from an origin that costs nothing.
func BenchmarkCacheMiss(b *testing.B) {
	var next atomic.Int64
	load := func(_ context.Context, key int64) (int64, error) { return key, nil }
	ours, err := cache.New(cache.Config[int64, int64]{TTL: time.Hour, Load: load})
	require.NoError(b, err)
	measure(b, "weir", func(int) { _, _ = ours.Get(ctx, next.Add(1)) })
	peer := otter.Must(&otter.Options[int64, int64]{MaximumSize: 100_000, ExpiryCalculator: otter.ExpiryWriting[int64, int64](time.Hour)})
	measure(b, "otter", func(int) { _, _ = peer.Get(ctx, next.Add(1), otter.LoaderFunc[int64, int64](load)) })
}
