package weir

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir/weir/internal/ticket"
)

// Chain returns a gate that admits a call if all of gates do, asking them in
// order. When one refuses, those before it get their permits back as [Unused].
// A chain of no gates admits everything.
//
// Put gates that wait before a concurrency limiter. Behind it, their waiting
// would hold its slots and be timed as latency.
//
// A chain of one or more gates is a [Reporter], and keeps the counts for any gate
// that is not. If it has a concurrency limit, its Level and Utilisation are that
// limit's: a caller who is over a rate does not make the service busy.
func Chain(gates ...Gate) Gate {
	if slices.Contains(gates, nil) {
		panic("weir: Chain was given a nil Gate")
	}
	switch len(gates) {
	case 0:
		return openGate{}
	case 1:
		if _, ok := gates[0].(Reporter); !ok {
			return &counted{gate: gates[0]}
		}
		return gates[0]
	}
	return &chain{Chain(gates[0]), Chain(gates[1:]...)}
}

type openGate struct{}

func (openGate) Acquire(context.Context, Request) (Permit, error) { return Permit{}, nil }

func (openGate) Idle() bool { return true }

type chain struct{ outer, inner Gate }

type chainCall struct{ outer, inner Permit }

var chainTickets ticket.Pool[chainCall, Outcome]

func (c *chain) Acquire(ctx context.Context, r Request) (Permit, error) {
	outer, err := c.outer.Acquire(ctx, r)
	if err != nil {
		return Permit{}, err
	}
	unwind := outer
	defer func() { unwind.Done(Unused) }() // deferred, in case the inner gate panics
	inner, err := c.inner.Acquire(ctx, r)
	if err != nil {
		return Permit{}, err
	}
	unwind = Permit{}
	return NewPermit(chainTickets.Issue(chainCall{outer, inner})), nil
}

func (c chainCall) End(o Outcome) {
	c.inner.Done(o)
	c.outer.Done(o)
}

func (c chainCall) Event() {
	c.inner.Event()
	c.outer.Event()
}

func (c chainCall) Resume() {
	c.inner.Resume()
	c.outer.Resume()
}

func (c *chain) Idle() bool { return idle(c.outer) && idle(c.inner) }

// Stats sees the chain from outside: a call is admitted once all gates admit it.
func (c *chain) Stats() Stats {
	outer, inner := statsOf(c.outer), statsOf(c.inner)
	var s Stats
	s.merge(&outer)
	s.merge(&inner)
	s.Admitted, s.Completed, s.InFlight = inner.Admitted, inner.Completed, inner.InFlight
	s.Limit, s.Capacity = tighter(outer.Limit, inner.Limit), tighter(outer.Capacity, inner.Capacity)
	s.Latency = cmp.Or(inner.Latency, outer.Latency)
	s.FirstEvent, s.Gap = cmp.Or(inner.FirstEvent, outer.FirstEvent), cmp.Or(inner.Gap, outer.Gap)
	s.Routes = chainRoutes(outer.Routes, inner.Routes)
	if (outer.Limit > 0) != (inner.Limit > 0) {
		limiter := &outer
		if inner.Limit > 0 {
			limiter = &inner
		}
		s.Level, s.Utilisation, s.Cause = limiter.Level, limiter.Utilisation, limiter.Cause
	}
	for _, r := range inner.Readings {
		if other := outer.reading(r.Name); other != nil && r.Headroom {
			s.reading(r.Name).Value = min(r.Value, other.Value)
		}
	}
	return s
}

// chainRoutes counts once each call that both gates have seen.
func chainRoutes(outer, inner []RouteStats) []RouteStats {
	sum := routeSum{}
	for _, r := range outer {
		sum[r.Route] = r
	}
	for _, r := range inner {
		both := r.plus(sum[r.Route])
		both.Limit = tighter(r.Limit, sum[r.Route].Limit)
		both.Admitted, both.InFlight, both.Streams = r.Admitted, r.InFlight, r.Streams
		sum[r.Route] = both
	}
	return sum.sorted()
}

// tighter returns the lower of two bounds, either of which is zero if there is none.
func tighter[T int | float64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
