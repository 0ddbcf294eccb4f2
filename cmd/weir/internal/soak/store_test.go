package soak

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/httplimit"
)

// rowsNeeded is how many calls to the store one call to the service makes.
const rowsNeeded = 4

// startStore starts the service that the service calls. It is small enough to
// fill first, and the routes of its mux differ in cost.
func (s *system) startStore() {
	mux, pool := http.NewServeMux(), make(rig.Workers, 1)
	mux.Handle("GET /rows/{id}", rig.Handler(func() { pool.Use(serviceTime / 4) }))
	mux.HandleFunc("GET /feed/{id}", func(w http.ResponseWriter, r *http.Request) { sendEvents(r.Context(), w) })
	gate := s.audited("store", must(adaptive.New(adaptive.Config{MaxLimit: 2 * rowsNeeded})))
	s.storeURL = s.serve(httplimit.Middleware(gate, httplimit.WithTrust(func(*http.Request) bool { return true }))(mux))

	client := s.audited("store's client", must(adaptive.New(adaptive.Config{})))
	s.store = &http.Client{Transport: httplimit.Transport(client, &http.Transport{MaxIdleConnsPerHost: 100})}
	s.Cleanup(s.store.CloseIdleConnections)
}

// sendEvents sends its headers first, and then events between keep-alive comments.
func sendEvents(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, part := range []string{"", ": waiting\n\n", "data: 1\n\n", "data: 2\n\n", ": waiting\n\n", "data: 3\n\n"} {
		fmt.Fprint(w, part)
		if http.NewResponseController(w).Flush() != nil || ctx.Err() != nil {
			return
		}
		time.Sleep(serviceTime / 2)
	}
}

// callStore makes the calls that an act needs. The first to fail cancels the rest.
func (s *system) callStore(ctx context.Context, act act) error {
	calls, ctx := errgroup.WithContext(ctx)
	switch act {
	case relays:
		return s.fetch(ctx, "feed")
	case callsInTurn:
		calls.SetLimit(1)
	case callsAtOnce:
	default:
		return nil
	}
	for range rowsNeeded {
		calls.Go(func() error { return s.fetch(ctx, "rows") })
	}
	return calls.Wait()
}

func (s *system) fetch(ctx context.Context, kind string) error {
	resp, err := s.store.Do(must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s/%s/%d", s.storeURL, kind, rand.Int()), nil)))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
