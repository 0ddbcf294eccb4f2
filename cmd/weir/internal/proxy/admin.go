package proxy

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/middleware/promlimit"
)

func (p *Proxy) adminHandler() http.Handler {
	readOnly, writable := p.registry.Handler(admin.HandlerConfig{}), p.registry.Handler(admin.HandlerConfig{Writable: true})
	gates := func(w http.ResponseWriter, r *http.Request) {
		// Only browsers send Origin, and a web page has no business on this address.
		if p.settings.Load().Writable && r.Header.Get("Origin") == "" {
			writable.ServeHTTP(w, r)
		} else {
			readOnly.ServeHTTP(w, r)
		}
	}
	level := p.registry.LevelHandler()

	mux := http.NewServeMux()
	mux.HandleFunc("/gates", gates)
	mux.HandleFunc("/gates/", gates)
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.metrics(), promhttp.HandlerOpts{}))
	mux.HandleFunc("/level", func(w http.ResponseWriter, r *http.Request) {
		if p.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		level.ServeHTTP(w, r)
	})
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "/gates\n/level\n/metrics\n") })
	return mux
}

func (p *Proxy) metrics() *prometheus.Registry {
	gates, _ := promlimit.New(promlimit.Config{Registry: &p.registry}) // the config is valid
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(
		gates,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "weir_proxy_requests", Help: "Requests under way, streams and slow clients included."},
			func() float64 { return float64(p.active.Load()) }),
		prometheus.NewCounterFunc(
			prometheus.CounterOpts{Name: "weir_proxy_upstream_errors_total", Help: "Calls that got no response from the upstream."},
			func() float64 { return float64(p.upstreamErrors.Load()) }),
		prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "weir_proxy_reload_failed", Help: "1 if the last reload failed."},
			func() float64 { return tally.OneIf(p.reloadFailed.Load()) }),
	)
	return metrics
}
