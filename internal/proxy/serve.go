package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/promlimit"
)

const (
	// maxHeaderBytes is twice what nginx takes.
	maxHeaderBytes = 64 << 10
	// adminTimeout is far more than any scrape or update needs.
	adminTimeout = time.Minute
	drainPoll    = 10 * time.Millisecond
)

// Listen opens the addresses for [Proxy.Serve].
func (p *Proxy) Listen() (public, private net.Listener, err error) {
	s := p.settings.Load()
	if public, err = net.Listen("tcp", s.Listen); err != nil {
		return nil, nil, fmt.Errorf("the listen address: %w", err)
	}
	if private, err = net.Listen("tcp", s.Admin); err != nil {
		public.Close()
		return nil, nil, fmt.Errorf("the admin address: %w", err)
	}
	return public, private, nil
}

// Serve serves requests on public and the admin endpoints on private until ctx
// is done. Then it takes no more connections, and gives the calls under way
// until the drain timeout to finish.
func (p *Proxy) Serve(ctx context.Context, public, private net.Listener) error {
	s := p.settings.Load()
	calls, cutCalls := context.WithCancel(context.Background())
	defer cutCalls()
	server := &http.Server{
		Handler: p, ErrorLog: p.errorLog, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: s.Timeouts.Header, IdleTimeout: s.Timeouts.Idle,
		BaseContext: func(net.Listener) context.Context { return calls },
	}
	adminServer := &http.Server{
		Handler: p.adminHandler(), ErrorLog: p.errorLog, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: adminTimeout, WriteTimeout: adminTimeout, IdleTimeout: s.Timeouts.Idle,
	}
	p.logger.Info("proxying", "listen", public.Addr().String(), "upstream", s.upstream.String(), "admin", private.Addr().String())
	if s.Writable && !parseAddr(private.Addr().String()).IsLoopback() {
		p.logger.Warn("anyone who can reach the admin address can change the gates")
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return unlessClosed(server.Serve(stallListener{public, p})) })
	group.Go(func() error { return unlessClosed(adminServer.Serve(private)) })
	group.Go(func() error {
		p.registry.Log(ctx, p.logger)
		p.drain(server)
		cutCalls()
		server.Close()
		adminServer.Close()
		p.close()
		return nil
	})
	return group.Wait()
}

func unlessClosed(err error) error {
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (p *Proxy) drain(server *http.Server) {
	p.draining.Store(true)
	timeout := p.settings.Load().Timeouts.Drain
	p.logger.Info("draining", "calls", p.active.Load(), "timeout", timeout)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = server.Shutdown(ctx)                      // it fails only by running out of time
	for p.active.Load() > 0 && ctx.Err() == nil { // Shutdown does not wait for upgraded connections
		time.Sleep(drainPoll)
	}
	if left := p.active.Load(); left > 0 {
		p.logger.Warn("cutting off the calls that are left", "calls", left)
	}
}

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
			func() float64 {
				if p.reloadFailed.Load() {
					return 1
				}
				return 0
			}),
	)
	return metrics
}
