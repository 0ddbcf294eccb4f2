package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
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
