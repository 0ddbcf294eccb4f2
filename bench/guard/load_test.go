package guard

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/guard/cache/rediscache"
	"github.com/weir/weir/guard/degrade"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/middleware/httplimit"
)

func newExtra(b *testing.B, c degrade.Config) *degrade.Feature {
	c.Features = map[string]degrade.FeatureConfig{"extra": {}}
	controller, err := degrade.New(c)
	require.NoError(b, err)
	b.Cleanup(controller.Close)
	extra, err := controller.Feature("extra")
	require.NoError(b, err)
	return extra
}

func BenchmarkFeatureCheck(b *testing.B) {
	extra := newExtra(b, degrade.Config{})
	for b.Loop() {
		extra.Enabled()
	}
}

// BenchmarkDoubleLoad serves HTTP with 20 workers. A call takes 10 ms, and 30 ms
// more with the extra. Load steps from half of the capacity to twice it, for 25 s.
func BenchmarkDoubleLoad(b *testing.B) {
	const capacity = 500
	for name, level := range map[string]degrade.Level{"degrading": degrade.Auto, "limiter-alone": degrade.Normal} {
		b.Run(name, func(b *testing.B) {
			limiter, err := adaptive.New(adaptive.Config{})
			require.NoError(b, err)
			extra := newExtra(b, degrade.Config{Gate: limiter, ForceLevel: level})
			workers := make(chan struct{}, 20)
			server := httptest.NewServer(httplimit.Middleware(limiter)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
				workers <- struct{}{}
				if time.Sleep(10 * time.Millisecond); extra.Enabled() {
					time.Sleep(30 * time.Millisecond)
				}
				<-workers
			})))
			defer server.Close()

			offer(server.URL, capacity/2, 2*time.Second)
			served, sent := offer(server.URL, 2*capacity, 25*time.Second)
			b.ReportMetric(100*float64(len(served))/float64(sent), "%served")
			b.ReportMetric(served[len(served)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// offer sends Poisson arrivals, and returns the sorted latencies of the calls served within a second.
func offer(url string, rate float64, d time.Duration) (served []time.Duration, sent int) {
	client := &http.Client{Timeout: time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	defer client.CloseIdleConnections()
	var mu sync.Mutex
	var wg sync.WaitGroup
	for due, end := time.Now(), time.Now().Add(d); due.Before(end); sent++ {
		due = due.Add(time.Duration(rand.ExpFloat64() / rate * float64(time.Second)))
		time.Sleep(time.Until(due))
		start := due
		wg.Go(func() {
			response, err := client.Get(url)
			if err != nil {
				return
			}
			defer response.Body.Close()
			if _, _ = io.Copy(io.Discard, response.Body); response.StatusCode == http.StatusOK {
				mu.Lock()
				defer mu.Unlock()
				served = append(served, time.Since(start))
			}
		})
	}
	wg.Wait()
	slices.Sort(served)
	return served, sent
}

// BenchmarkRedisTier times misses of a free origin, and hits on keys that live
// for two seconds, so that they are refreshed through Redis as the benchmark runs.
func BenchmarkRedisTier(b *testing.B) {
	server := redistest.Start(b)
	newNode := func(name string, ttl time.Duration) *cache.Cache[int64, int64] {
		tier, err := rediscache.New(server.Client(), rediscache.Config[int64, int64]{Name: name})
		require.NoError(b, err)
		c, err := cache.New(cache.Config[int64, int64]{
			TTL: ttl, Shared: tier, Load: func(_ context.Context, key int64) (int64, error) { return key, nil },
		})
		require.NoError(b, err)
		return c
	}

	var next atomic.Int64
	cold := newNode("cold", time.Minute)
	measure(b, "miss-to-origin", func(int) { _, _ = cold.Get(ctx, next.Add(1)) })
	for _, frozen := range []bool{false, true} {
		hot := newNode("hot"+strconv.FormatBool(frozen), 2*time.Second)
		for key := range int64(128) {
			_, err := hot.Get(ctx, key)
			require.NoError(b, err)
		}
		if frozen {
			server.Freeze()
		}
		measure(b, "hit/frozen="+strconv.FormatBool(frozen), func(i int) { _, _ = hot.Get(ctx, int64(i&127)) })
	}
}
