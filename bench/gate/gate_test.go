// Package gate times the concurrency limiter and the gates that combine others,
// by direct calls, beside failsafe-go.
package gate

import (
	"context"
	"flag"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ratelimit"
	"github.com/weir/weir/sim"
)

var callers = flag.Int("callers", 1, "goroutines for each core")

func limiter(b *testing.B, c adaptive.Config) *adaptive.Limiter {
	l, err := adaptive.New(c)
	require.NoError(b, err)
	return l
}

// side times one way of making a call, from every core.
func side(b *testing.B, name string, call func(i int)) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(*callers)
		b.RunParallel(func(pb *testing.PB) {
			for i := 0; pb.Next(); i++ {
				call(i)
			}
		})
	})
}

func through(g weir.Gate, requests ...weir.Request) func(int) {
	requests = append(requests, weir.Request{})[:max(len(requests), 1)]
	mask := len(requests) - 1 // the length is a power of two
	return func(i int) {
		if permit, err := g.Acquire(context.Background(), requests[i&mask]); err == nil {
			permit.Done(weir.Success)
		}
	}
}

func throughPeer(l adaptivelimiter.AdaptiveLimiter[struct{}]) func(int) {
	return func(int) {
		if permit, ok := l.TryAcquirePermit(); ok {
			permit.Record()
		}
	}
}

func named(request func(name string) weir.Request) (requests []weir.Request) {
	for i := range 1024 {
		requests = append(requests, request("name-"+strconv.Itoa(i)))
	}
	return requests
}

func BenchmarkAdmit(b *testing.B) {
	side(b, "weir", through(limiter(b, adaptive.Config{})))
	side(b, "failsafe", throughPeer(adaptivelimiter.NewWithDefaults[struct{}]()))
}

func BenchmarkRefuse(b *testing.B) {
	ours, theirs := limiter(b, adaptive.Config{MaxLimit: 1}), adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, 1, 1).Build()
	_, err := ours.Acquire(b.Context(), weir.Request{})
	require.NoError(b, err)
	_, ok := theirs.TryAcquirePermit()
	require.True(b, ok)
	side(b, "weir", through(ours))
	side(b, "failsafe", throughPeer(theirs))
}

func BenchmarkPriority(b *testing.B) {
	side(b, "weir", through(limiter(b, adaptive.Config{}), weir.Request{Priority: weir.High}, weir.Request{}))
	theirs := adaptivelimiter.NewBuilder[struct{}]().BuildPrioritized(adaptivelimiter.NewPrioritizer())
	side(b, "failsafe", func(i int) {
		if permit, err := theirs.AcquirePermitWithPriority(context.Background(), priority.Medium+priority.Priority(i&1)); err == nil {
			permit.Record()
		}
	})
}

// BenchmarkQueue passes one slot among callers that yield while they hold it.
func BenchmarkQueue(b *testing.B) {
	defer func(n int) { *callers = n }(*callers)
	*callers = max(*callers, 8)
	ours := limiter(b, adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{Backpressure: true}})
	side(b, "weir", func(int) {
		permit, _ := ours.Acquire(context.Background(), weir.Request{})
		runtime.Gosched()
		permit.Done(weir.Success)
	})
	theirs := adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, 1, 1).WithQueueing(1e6, 1e6).Build()
	side(b, "failsafe", func(int) {
		permit, _ := theirs.AcquirePermit(context.Background())
		runtime.Gosched()
		permit.Record()
	})
}

// BenchmarkFeatures has no peer: each line is one addition to BenchmarkAdmit.
func BenchmarkFeatures(b *testing.B) {
	side(b, "target", through(limiter(b, adaptive.Config{Target: adaptive.Target{P99: time.Second}})))
	side(b, "tenants", through(limiter(b, adaptive.Config{}), named(func(name string) weir.Request { return weir.Request{Tenant: name} })...))

	bucket, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 1e9, Burst: 1e9})
	require.NoError(b, err)
	side(b, "chain", through(weir.Chain(bucket, limiter(b, adaptive.Config{}))))

	keyed, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return adaptive.New(adaptive.Config{}) }})
	require.NoError(b, err)
	side(b, "keyed", through(keyed, named(func(name string) weir.Request { return weir.Request{Key: name} })...))
}

// BenchmarkSimulator reports simulated calls a second, on one core.
func BenchmarkSimulator(b *testing.B) {
	backend := sim.Backend{Workers: 50, Service: []sim.Class{{Share: 1, Mean: 10 * time.Millisecond, Sigma: 0.5}}}
	for name, rate := range map[string]float64{"healthy": 4000, "overloaded": 10_000} {
		b.Run(name, func(b *testing.B) {
			s := sim.Scenario{Timeout: time.Second, Phases: []sim.Phase{{Length: time.Minute, Rate: rate, Backends: []sim.Backend{backend}}}}
			calls := 0
			for b.Loop() {
				r, err := sim.Run(s, func(c weir.Clock) (weir.Gate, error) { return adaptive.New(adaptive.Config{Clock: c}) }, sim.Options{})
				require.NoError(b, err)
				calls += r.Calls
			}
			b.ReportMetric(float64(calls)/b.Elapsed().Seconds(), "calls/s")
		})
	}
}
