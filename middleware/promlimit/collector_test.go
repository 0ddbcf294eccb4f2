package promlimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/promlimit"
)

// scraper returns a function that gives the lines of a scrape, once they pass
// the client library's consistency checks and linter.
func scraper(t *testing.T, c promlimit.Config) func() []string {
	collector, err := promlimit.New(c)
	require.NoError(t, err)
	metrics := prometheus.NewPedanticRegistry()
	metrics.MustRegister(collector)
	return func() []string {
		problems, err := testutil.GatherAndLint(metrics)
		require.NoError(t, err)
		require.Empty(t, problems)
		w := httptest.NewRecorder()
		promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		return strings.Split(w.Body.String(), "\n")
	}
}

func TestExportsWhatALimiterDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var registry admin.Registry
		scrape := scraper(t, promlimit.Config{Registry: &registry})
		limiter, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(1), Target: adaptive.Target{P99: time.Minute}})
		require.NoError(t, err)
		gate, err := registry.Add("api", limiter)
		require.NoError(t, err)
		assert.Subset(t, scrape(), []string{
			`weir_rejected_total{gate="api",priority="critical",reason="stale"} 0`,
			`weir_completed_total{gate="api",outcome="overload"} 0`,
			`weir_latency_seconds_count{gate="api"} 0`,
			`weir_limit_changes_total{cause="overdue",gate="api"} 0`,
			`weir_limit_changes_total{cause="target_breach",gate="api"} 0`,
		})

		served, _ := gate.Acquire(t.Context(), weir.Request{})
		time.Sleep(10 * time.Millisecond)
		served.Done(weir.Success)
		for range 3 {
			_, _ = gate.Acquire(t.Context(), weir.Request{})
		}
		gate.SetMode(admin.DryRun)
		_, _ = gate.Acquire(t.Context(), weir.Request{Priority: weir.Sheddable})
		time.Sleep(2 * time.Second)
		assert.Subset(t, scrape(), []string{
			`weir_limit{gate="api"} 1`,
			`weir_in_flight{gate="api"} 1`,
			`weir_oldest_permit_seconds{gate="api"} 2`,
			`weir_target_p99_seconds{gate="api"} 60`,
			`weir_admitted_total{gate="api"} 3`,
			`weir_completed_total{gate="api",outcome="success"} 1`,
			`weir_rejected_total{gate="api",priority="normal",reason="at_limit"} 2`,
			`weir_rejected_total{gate="api",priority="sheddable",reason="at_limit"} 0`,
			`weir_dry_run_rejected_total{gate="api",priority="sheddable",reason="at_limit"} 1`,
			`weir_mode{gate="api",mode="dry_run"} 1`,
			`weir_mode{gate="api",mode="enforce"} 0`,
			`weir_latency_seconds_bucket{gate="api",le="0.008"} 0`,
			`weir_latency_seconds_bucket{gate="api",le="0.012"} 1`,
			`weir_latency_seconds_bucket{gate="api",le="+Inf"} 1`,
		})

		registry.Remove("api")
		assert.Equal(t, []string{""}, scrape())
	})
}

func TestKeysLeaveTheSeriesBounded(t *testing.T) {
	var registry admin.Registry
	keyed, err := admin.NewKeyed(adaptive.New, adaptive.Config{}, 100)
	require.NoError(t, err)
	for _, name := range []string{"routes", "users"} {
		require.NoError(t, registry.Watch(name, keyed))
	}
	scrape := scraper(t, promlimit.Config{Registry: &registry, ByKey: []string{"routes"}, MaxKeys: 3})
	call := func(key string) {
		permit, err := keyed.Acquire(t.Context(), weir.Request{Key: key})
		require.NoError(t, err)
		permit.Done(weir.Success)
	}
	for _, key := range []string{"GET /\"a\"\n", "\xff", `"\xff"`} {
		call(key)
	}
	first := scrape()
	assert.Contains(t, first, `weir_key_admitted_total{gate="routes",key="GET /\"a\"\n"} 1`)
	assert.NotContains(t, strings.Join(first, "\n"), `gate="users",key=`)

	for i := range 2000 {
		call(fmt.Sprint("new", i))
	}
	later := scrape()
	assert.NotContains(t, strings.Join(later, "\n"), `key="new`)
	assert.Contains(t, later, `weir_admitted_total{gate="users"} 2003`)
}

type reporter weir.Stats

func (r reporter) Stats() weir.Stats { return weir.Stats(r) }

func TestNoReporterCanSpoilAScrape(t *testing.T) {
	var registry admin.Registry
	require.NoError(t, registry.Watch("cache", reporter{Readings: []weir.Reading{
		{Name: "hits", Help: "Hits.", Value: 3, Counter: true},
		{Name: "hits", Help: "Hits again.", Value: 4, Counter: true},
		{Name: "level", Help: "Taken.", Value: 5},
		{Name: "Not a name\xff", Help: "Invalid."},
	}}))
	causes := map[weir.Cause]uint64{}
	for i := range 100 {
		causes[weir.Cause(fmt.Sprint("cause", i))] = 1
	}
	require.NoError(t, registry.Watch("mine", reporter{
		Admitted: 1, Changes: causes,
		Readings: []weir.Reading{{Name: "hits", Help: "Other help.", Value: 1, Counter: true}},
	}))
	lines := scraper(t, promlimit.Config{Registry: &registry})()
	assert.Subset(t, lines, []string{`weir_hits_total{gate="cache"} 3`, `weir_hits_total{gate="mine"} 1`, `weir_limit_changes_total{cause="other",gate="mine"} 68`})
	assert.Equal(t, 2, strings.Count(strings.Join(lines, "\n"), `gate="cache"`), "what is no gate has only its level and readings")
}

func TestInvalidConfigs(t *testing.T) {
	_, err := promlimit.New(promlimit.Config{})
	require.ErrorContains(t, err, "Registry")
	_, err = promlimit.New(promlimit.Config{Registry: new(admin.Registry), MaxKeys: -1})
	require.ErrorContains(t, err, "MaxKeys")
}

func TestExportsRoutesAndStreamsAndNothingUnknown(t *testing.T) {
	var registry admin.Registry
	stats := weir.Stats{Limit: 100, Admitted: 9, Routes: []weir.RouteStats{
		{},
		{Route: "GET /chat", State: weir.Held, Limit: 8, InFlight: 8, Streams: 7, Baseline: time.Second / 4, Rejected: 3},
		{Route: "GET /chat"},
	}}
	stats.FirstEvent.Buckets[0], stats.Wait.Buckets[1], stats.Wait.Buckets[41] = 7, 2, 1
	require.NoError(t, registry.Watch("api", reporter(stats)))
	lines := scraper(t, promlimit.Config{Registry: &registry})()
	assert.Subset(t, lines, []string{
		`weir_route_state{gate="api",route="(none)"} 0`,
		`weir_route_state{gate="api",route="GET /chat"} 2`,
		`weir_route_limit{gate="api",route="GET /chat"} 8`,
		`weir_route_baseline_seconds{gate="api",route="GET /chat"} 0.25`,
		`weir_route_rejected_total{gate="api",route="GET /chat"} 3`,
		`weir_streams{gate="api"} 7`,
		`weir_first_event_seconds_count{gate="api"} 7`,
		`weir_event_gap_seconds_count{gate="api"} 0`,
		`weir_wait_seconds_bucket{gate="api",le="0.000125"} 0`,
		`weir_wait_seconds_bucket{gate="api",le="0.00025"} 2`,
		`weir_wait_seconds_bucket{gate="api",le="131.072"} 2`,
		`weir_wait_seconds_count{gate="api"} 3`,
	})
	for _, unknown := range []string{"weir_utilisation", "weir_route_latency", "weir_target_unreachable", `limit{gate="api",route="(none)"}`} {
		assert.NotContains(t, strings.Join(lines, "\n"), unknown)
	}
}
