// Package proxy is a gateway that puts gates in front of an HTTP service.
//
// A request is matched to a route, has the start of its body read, asks the
// route's gates, and goes to the upstream through httputil.ReverseProxy. Its
// permit covers only the upstream's share of that time.
package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/config/spelling"
	naming "github.com/weir/weir/internal/route"
	"github.com/weir/weir/internal/runq"
	"github.com/weir/weir/middleware/httplimit"
)

// complainEvery keeps a dead upstream from flooding the log.
const complainEvery = 10 * time.Second

// A Proxy is the gateway's handler. [Proxy.Serve] runs it on its addresses.
type Proxy struct {
	settings atomic.Pointer[settings]
	registry admin.Registry
	sender   sender
	names    naming.Namer
	runQueue *runq.Watch
	storm    storm

	logger     *slog.Logger
	errorLog   *log.Logger
	complaints rate.Sometimes

	active         atomic.Int64 // requests, upgraded connections included
	chunksAhead    atomic.Int64 // of sharedChunks
	upstreamErrors atomic.Uint64
	draining       atomic.Bool
	reloadFailed   atomic.Bool

	reloading sync.Mutex
}

// settings are what one Config comes to. They never change: a reload makes new ones.
type settings struct {
	Config
	upstream *url.URL
	redis    redis.UniversalClient // nil unless Redis is set
	gates    map[string]*gate
	routes   []*route
}

// New returns a proxy, or an error that names the invalid setting.
func New(c Config, logger *slog.Logger) (*Proxy, error) {
	p := &Proxy{sender: newSender(), runQueue: runq.New(), logger: logger, complaints: rate.Sometimes{Interval: complainEvery}}
	p.errorLog = log.New(complainer{p}, "", 0)
	if err := p.apply(c); err != nil {
		return nil, err
	}
	return p, nil
}

// Reload moves to the Config that load returns. Calls under way are not
// disturbed, and gates that keep their name, kind and key keep their state.
// After an error, which is also logged, nothing has changed.
func (p *Proxy) Reload(load func() (Config, error)) error {
	p.reloading.Lock()
	defer p.reloading.Unlock()
	c, err := load()
	if err == nil {
		err = p.apply(c)
	}
	if p.reloadFailed.Store(err != nil); err != nil {
		p.logger.Error("reload failed, so the old settings stay", "error", err)
		return err
	}
	p.logger.Info("reloaded")
	return nil
}

func (p *Proxy) apply(c Config) error {
	if c.Upstream == "" {
		return errors.New("there is no upstream: give --upstream, or set it in the file")
	}
	if err := c.check(); err != nil {
		return spelling.Reword(err)
	}
	next := &settings{Config: c.withDefaults()}
	next.upstream, _ = parseUpstream(c.Upstream) // check has parsed it
	if loops(next.Listen, next.upstream) {
		return fmt.Errorf("the upstream %s is the proxy's own address", next.upstream)
	}
	old := cmp.Or(p.settings.Load(), &settings{Config: next.Config})
	if name := needsRestart(old.Config, next.Config); name != "" {
		return fmt.Errorf("%s has changed, which takes a restart", name)
	}
	if next.redis = old.redis; next.redis == nil && next.Redis != "" {
		var err error
		if next.redis, err = newRedis(next.Redis); err != nil {
			return err
		}
	}
	if err := p.changeGates(old, next); err != nil {
		return err
	}
	next.routes = newRoutes(next.Routes, next.gates)
	p.settings.Store(next)
	return nil
}

func needsRestart(old, next Config) string {
	switch {
	case old.Listen != next.Listen:
		return "listen"
	case old.Admin != next.Admin:
		return "admin"
	case old.Redis != next.Redis:
		return "redis"
	case old.Timeouts.Header != next.Timeouts.Header:
		return "timeouts.header"
	case old.Timeouts.Idle != next.Timeouts.Idle:
		return "timeouts.idle"
	}
	return ""
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.active.Add(1)
	defer p.active.Add(-1)
	s := p.settings.Load()
	var body *upload
	if r.ContentLength != 0 {
		body = newUpload(w, r, s.Timeouts.Stall)
		defer body.Close()
	}
	route, err := s.match(r)
	if err = cmp.Or(malformed(r), err); err != nil {
		closeIfUnread(w, body)
		http.Error(w, "weir: "+err.Error(), http.StatusBadRequest)
		return
	}
	if body != nil && !route.Stream {
		taken := body.readAhead(&p.chunksAhead)
		defer p.chunksAhead.Add(-taken)
		if body.failed.Load() || body.complete.Load() && malformed(r) != nil { // its trailers have come
			body.refuse(w)
			return
		}
	}

	client := clientOf(r, s.Trusted)
	request := route.describe(r, client)
	named := route.Exempt
	if !named {
		request.Route, named = p.names.Name(r.Method, r.URL.Path)
	}
	request.CPU = p.runQueue.CPU()
	permit, err := route.gate.Acquire(r.Context(), request)
	if err != nil {
		p.runQueue.Refused()
		p.storm.refusing(r.Context(), request.CPU != weir.CPUFree)
		closeIfUnread(w, body)
		httplimit.Refuse(w, r, err)
		return
	}
	p.runQueue.Pass()
	p.storm.admitted()
	c := call{proxy: p, settings: s, writer: w, client: client, request: request, permit: permit, upload: body}
	if !named {
		c.unnamed = r
	}
	c.forward(r)
}

// close lets go of the upstream and of Redis.
func (p *Proxy) close() {
	p.sender.pooled.CloseIdleConnections()
	s := p.settings.Load()
	for _, g := range s.gates {
		g.close()
	}
	if s.redis != nil {
		s.redis.Close()
	}
}

func (p *Proxy) upstreamFailed(err error) {
	total := p.upstreamErrors.Add(1)
	p.complaints.Do(func() { p.logger.Warn("the upstream failed", "error", err, "failures", total) })
}

// complainer takes what net/http would log for single calls.
type complainer struct{ *Proxy }

func (c complainer) Write(line []byte) (int, error) {
	c.complaints.Do(func() { c.logger.Warn("a call failed", "error", strings.TrimSpace(string(line))) })
	return len(line), nil
}
