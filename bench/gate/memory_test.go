package gate

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
)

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
				limiters[key] = rate.NewLimiter(1, 1)
			}
			limiters[key].Allow()
		})
	})
	for name, newGate := range rates {
		b.Run(name, func(b *testing.B) {
			keyed, err := weir.NewKeyed(weir.KeyedConfig{MaxKeys: keys, New: func(string) (weir.Gate, error) { return newGate(1), nil }})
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
