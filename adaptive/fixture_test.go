package adaptive_test

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

const ms = time.Millisecond

func newLimiter(t *testing.T, c adaptive.Config) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(c)
	require.NoError(t, err)
	return l
}

// hold takes n permits.
func hold(t *testing.T, l *adaptive.Limiter, n int) (permits []weir.Permit) {
	t.Helper()
	for range n {
		permit, err := l.Acquire(t.Context(), weir.Request{})
		require.NoError(t, err)
		permits = append(permits, permit)
	}
	return permits
}

// reason spells why err refused a call, or what else it is.
func reason(err error) string {
	if rejection, ok := errors.AsType[*weir.Rejection](err); ok {
		return rejection.Reason().String()
	} else if err != nil {
		return err.Error()
	}
	return "admitted"
}

// bunches sends n calls together in each period, to a pool of workers.
func bunches(t *testing.T, l *adaptive.Limiter, workers chan struct{}, n int, period, length time.Duration) (refusals int) {
	var callers sync.WaitGroup
	defer callers.Wait()
	for range length / period {
		for range n {
			permit, err := l.Acquire(t.Context(), weir.Request{})
			if err != nil {
				refusals++
				continue
			}
			callers.Go(func() {
				workers <- struct{}{}
				time.Sleep(ms)
				<-workers
				permit.Done(weir.Success)
			})
		}
		time.Sleep(period)
	}
	return refusals
}

// routeOf returns the figures of one route, which must have had a call.
func routeOf(t require.TestingT, s weir.Stats, name string) weir.RouteStats {
	i := slices.IndexFunc(s.Routes, func(r weir.RouteStats) bool { return r.Route == name })
	require.GreaterOrEqual(t, i, 0, "no route %q", name)
	return s.Routes[i]
}

// admitted asks for n permits, keeps those that it gets, and counts them.
func admitted(l *adaptive.Limiter, n int, r weir.Request) (count int) {
	for range n {
		if _, err := l.Acquire(context.Background(), r); err == nil {
			count++
		}
	}
	return count
}

// serve makes one call on each route, which succeeds after the given time.
func serve(t *testing.T, l *adaptive.Limiter, took time.Duration, routes ...string) {
	t.Helper()
	for _, route := range routes {
		permit, err := l.Acquire(t.Context(), weir.Request{Route: route})
		require.NoError(t, err)
		time.Sleep(took)
		permit.Done(weir.Success)
	}
}

// heap is the number of bytes in use.
func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A controller is a user's algorithm with no state of its own.
type controller func(adaptive.Window) adaptive.Decision

func (c controller) NewController() (adaptive.Controller, error) { return c, nil }
func (c controller) Update(w adaptive.Window) adaptive.Decision  { return c(w) }

// evidence is a controller's reason in fixed words.
type evidence string

func (e evidence) String() string { return string(e) }

// holding is a controller that puts the named routes under one limit, and leaves the rest open.
func holding(limit float64, names ...string) controller {
	return func(w adaptive.Window) adaptive.Decision {
		d := adaptive.Decision{Limit: math.Inf(1), Next: ms, Groups: []adaptive.Group{{Limit: limit, Cause: "told"}}}
		for _, r := range w.Routes {
			var decision adaptive.RouteDecision
			if slices.Contains(names, r.Name) {
				decision = adaptive.RouteDecision{Group: 1, Cost: 10 * ms, Evidence: evidence("It was told so.")}
			}
			d.Routes = append(d.Routes, decision)
		}
		return d
	}
}

// newHolding returns a limiter that already holds the named routes. It needs a synctest bubble.
func newHolding(t *testing.T, c adaptive.Config, limit float64, names ...string) *adaptive.Limiter {
	t.Helper()
	c.Algorithm = holding(limit, names...)
	l := newLimiter(t, c)
	serve(t, l, 10*ms, slices.Repeat(names, 20)...) // a route that has just joined a group has some credit
	return l
}
