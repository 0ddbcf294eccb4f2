package main

import (
	"context"
	"log"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/priority"
	"golang.org/x/time/rate"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/httplimit"
)

// Every server has a pool of workers behind it.
const (
	workers = 20
	service = 20 * time.Millisecond
)

// A server is what stands in front of the pool.
type server string

const (
	unprotected  server = "nothing"
	withWeir     server = "weir"
	withFailsafe server = "failsafe"
	// withQuota accepts quota calls a second, until a call to /lift.
	withQuota server = "quota"
)

const quota = 200

func (s server) build() (rig.Server, error) {
	pool := rig.Handler(rig.Pool(workers, service))
	handler := pool
	switch s {
	case withWeir:
		trustAll := httplimit.WithTrust(func(*http.Request) bool { return true })
		handler = httplimit.Middleware(must(adaptive.New(adaptive.Config{})), trustAll)(pool)
	case withFailsafe:
		prioritizer := adaptivelimiter.NewPrioritizer()
		prioritizer.ScheduleCalibrations(context.Background(), 100*time.Millisecond)
		limited := failsafehttp.NewHandler(pool, adaptivelimiter.NewBuilder[*http.Response]().BuildPrioritized(prioritizer)) //nolint:bodyclose // only a type
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p := priority.Medium
			if r.Header.Get(httplimit.PriorityHeader) == "critical" {
				p = priority.VeryHigh
			}
			limited.ServeHTTP(w, r.WithContext(priority.ContextWithLevel(r.Context(), p.RandomLevel())))
		})
	case withQuota:
		bucket := rate.NewLimiter(quota, quota/10)
		handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/lift" {
				bucket.SetLimit(rate.Inf)
			} else if !bucket.Allow() {
				w.WriteHeader(http.StatusTooManyRequests)
			}
		})
	}
	return &http.Server{Handler: handler}, nil
}

// start starts the server in a process of its own.
func (s server) start() *rig.Process { return must(rig.Start(context.Background(), s, 1)) }

// A counter is a RoundTripper that counts what reaches the server.
type counter struct {
	base                    http.Transport
	sent, accepted, pending atomic.Int64
	mostPending             atomic.Int64
}

func newCounter() *counter { return &counter{base: http.Transport{MaxIdleConnsPerHost: batchSize}} }

func (c *counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.sent.Add(1)
	defer c.pending.Add(-1)
	for now := c.pending.Add(1); ; {
		if most := c.mostPending.Load(); now <= most || c.mostPending.CompareAndSwap(most, now) {
			break
		}
	}
	resp, err := c.base.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusOK {
		c.accepted.Add(1)
	}
	return resp, err
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
