// Package guard times the cache beside the library that it is built on, and
// degradation under load.
package guard

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/maypok86/otter/v2/stats"
	"github.com/stretchr/testify/require"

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
