// Package ops measures what operating weir costs: modes, scrapes and the proxy.
package ops

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/promlimit"
)

func export(b *testing.B, gate weir.Gate) (*admin.Gate, prometheus.Gatherer) {
	var registry admin.Registry
	listed, err := registry.Add("api", gate)
	require.NoError(b, err)
	collector, err := promlimit.New(promlimit.Config{Registry: &registry, ByKey: []string{"api"}})
	require.NoError(b, err)
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collector)
	return listed, metrics
}

// BenchmarkCall is Acquire and Done on a limiter alone, and on one that is
// exported and has a mode.
func BenchmarkCall(b *testing.B) {
	limiter, err := adaptive.New(adaptive.Config{})
	require.NoError(b, err)
	listed, _ := export(b, limiter)
	const batch = 10_000 // short turns, so that a noisy machine slows all alike
	took := map[string]time.Duration{}
	turn := func(name string, gate weir.Gate) {
		ctx, start := b.Context(), time.Now()
		for range batch {
			permit, _ := gate.Acquire(ctx, weir.Request{})
			permit.Done(weir.Success)
		}
		took[name] += time.Since(start)
	}
	for b.Loop() {
		turn("alone", limiter)
		for mode := range admin.Off + 1 {
			listed.SetMode(mode)
			turn(mode.String(), listed)
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, d := range took {
		b.ReportMetric(float64(d)/float64(b.N*batch), name+"-ns")
	}
}

func BenchmarkScrape(b *testing.B) {
	for _, keys := range []int{1, 100, 10_000} {
		keyed, err := admin.NewKeyed(adaptive.New, adaptive.Config{}, 0)
		require.NoError(b, err)
		gate, metrics := export(b, keyed)
		for key := range keys {
			permit, _ := gate.Acquire(b.Context(), weir.Request{Key: fmt.Sprint(key)})
			permit.Done(weir.Success)
		}
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			for b.Loop() {
				_, err := metrics.Gather()
				require.NoError(b, err)
			}
		})
	}
}
