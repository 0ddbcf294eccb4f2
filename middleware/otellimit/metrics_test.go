package otellimit_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/otellimit"
	"github.com/weir/weir/middleware/promlimit"
	"github.com/weir/weir/ratelimit"
)

// collect returns the SDK's values under the names that Prometheus would give them.
func collect(t *testing.T, reader sdkmetric.Reader) map[string]float64 {
	var data metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &data))
	values := map[string]float64{}
	series := func(name string, set attribute.Set) string {
		for _, pair := range set.ToSlice() {
			name += fmt.Sprintf(" %s=%s", pair.Key, pair.Value.String())
		}
		return name
	}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			name := strings.ReplaceAll(m.Name, ".", "_") + map[string]string{"s": "_seconds", "{call}/s": "_per_second"}[m.Unit]
			switch data := m.Data.(type) {
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					values[series(name, p.Attributes)] = p.Value
				}
			case metricdata.Sum[float64]:
				for _, p := range data.DataPoints {
					values[series(name+"_total", p.Attributes)] = p.Value
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					values[series(name, p.Attributes)+" sum"] = p.Sum
					var below uint64
					for i, bound := range p.Bounds {
						below += p.BucketCounts[i]
						values[fmt.Sprint(series(name, p.Attributes), " le ", bound)] = float64(below)
					}
				}
			}
		}
	}
	return values
}

// scrape leaves out empty histograms, which OpenTelemetry cannot have.
func scrape(t *testing.T, registry *admin.Registry) map[string]float64 {
	collector, err := promlimit.New(promlimit.Config{Registry: registry})
	require.NoError(t, err)
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collector)
	families, err := metrics.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			name := family.GetName()
			for _, label := range m.GetLabel() {
				name += fmt.Sprintf(" %s=%s", label.GetName(), label.GetValue())
			}
			if h := m.GetHistogram(); h == nil {
				values[name] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			} else if h.GetSampleCount() > 0 {
				values[name+" sum"] = h.GetSampleSum()
				for _, b := range h.GetBucket() {
					values[fmt.Sprint(name, " le ", b.GetUpperBound())] = float64(b.GetCumulativeCount())
				}
			}
		}
	}
	return values
}

func TestGivesWhatPromlimitGives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry admin.Registry
		gate, err := registry.Add("api", fixed(t, adaptive.Queue{}))
		require.NoError(t, err)
		reader := sdkmetric.NewManualReader()
		registration, err := otellimit.Register(otellimit.Config{Registry: &registry, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))})
		require.NoError(t, err)

		// A gate that comes later brings a reading of its own, which the first collection finds.
		bucket, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 5, Burst: 7})
		require.NoError(t, err)
		require.NoError(t, registry.Watch("rate", bucket))
		collect(t, reader)
		synctest.Wait()

		random := rand.New(rand.NewPCG(1, 1))
		for round := 1; round <= 3; round++ {
			for range 100 {
				permit, _ := gate.Acquire(t.Context(), weir.Request{Route: "GET /"})
				_, _ = gate.Acquire(t.Context(), weir.Request{})
				time.Sleep(time.Duration(random.ExpFloat64() * float64(20*time.Millisecond)))
				permit.Done(weir.Success)
			}
			got := collect(t, reader)
			assert.InDeltaMapValues(t, scrape(t, &registry), got, 1e-6)
			assert.InDelta(t, 100*round, got["weir_latency_seconds gate=api le 131.072"], 0)
			assert.InDelta(t, 7, got["weir_available gate=rate"], 0)
		}

		require.NoError(t, registration.Unregister())
		assert.NotContains(t, collect(t, reader), "weir_level gate=api")
	})
}

func TestInvalidConfigs(t *testing.T) {
	_, err := otellimit.Register(otellimit.Config{})
	require.ErrorContains(t, err, "otellimit: Registry")
}
