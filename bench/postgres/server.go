//go:build unix

package main

import (
	"context"
	"net/http"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"golang.org/x/sync/semaphore"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/httplimit"
)

// The API's pool, and what its routes take when they meet no queue. Queries sleep
// in the database, so that the pool is what fills, on any machine.
const (
	poolSize    = 8
	lookupTime  = 200 * time.Microsecond
	queryTime   = 7 * time.Millisecond
	reportTime  = 300 * time.Millisecond
	partnerTime = 40 * time.Millisecond
)

// The contenders.
const (
	noLimiter    = "no limiter"
	withFailsafe = "failsafe-go"
	bySemaphore  = "semaphore"
	withWeir     = "weir"
)

var contenders = []string{noLimiter, withFailsafe, bySemaphore, withWeir}

// An api is the orders for a server process.
type api struct {
	Contender       string
	Reports         int64 // the size of the semaphore
	Socket, Partner string
}

func (a api) build() (rig.Server, error) {
	pool, err := connect(context.Background(), a.Socket, poolSize)
	if err != nil {
		return nil, err
	}
	query := func(d time.Duration) http.Handler {
		return handler(func(ctx context.Context) error {
			_, err := pool.Exec(ctx, "select pg_sleep($1)", d.Seconds())
			return err
		})
	}
	partner := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	reports := query(reportTime)
	if a.Contender == bySemaphore {
		reports = bulkhead(semaphore.NewWeighted(a.Reports), reports)
	}

	mux := http.NewServeMux()
	mux.Handle("GET /items/{id}", rig.Handler(func() { time.Sleep(lookupTime) }))
	mux.Handle("GET /orders/{id}", query(queryTime))
	mux.Handle("GET /reports/{id}", reports)
	mux.Handle("GET /payments/{id}", handler(func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.Partner, http.NoBody)
		if err != nil {
			return err
		}
		response, err := partner.Do(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}))

	server := &http.Server{Handler: mux}
	switch a.Contender {
	case withFailsafe:
		server.Handler = failsafehttp.NewHandler(mux, adaptivelimiter.NewWithDefaults[*http.Response]()) //nolint:bodyclose // only a type
	case withWeir:
		limiter, err := adaptive.New(adaptive.Config{})
		if err != nil {
			return nil, err
		}
		server.Handler = httplimit.Middleware(limiter)(mux)
	}
	return server, nil
}

func handler(work func(context.Context) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if work(r.Context()) != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
}

func bulkhead(slots *semaphore.Weighted, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slots.TryAcquire(1) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer slots.Release(1)
		next.ServeHTTP(w, r)
	})
}
