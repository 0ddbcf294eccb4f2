package weir

import (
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
func Chain(gates ...Gate) Gate {
	if slices.Contains(gates, nil) {
		panic("weir: Chain was given a nil Gate")
	}
	switch len(gates) {
	case 0:
		return openGate{}
	case 1:
		return gates[0]
	}
	return &chain{gates[0], Chain(gates[1:]...)}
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

func (c *chain) Idle() bool { return idle(c.outer) && idle(c.inner) }

// Stats sees the chain from outside: a call is admitted once all gates admit it.
func (c *chain) Stats() Stats {
	outer, inner := statsOf(c.outer), statsOf(c.inner)
	s := outer
	s.merge(&inner)
	s.Limit, s.Capacity = tighter(outer.Limit, inner.Limit), tighter(outer.Capacity, inner.Capacity)
	if s.Latency = outer.Latency; inner.Latency.Count() > 0 {
		s.Latency = inner.Latency
	}
	if _, counted := c.inner.(Reporter); counted {
		s.Admitted, s.Completed, s.InFlight = inner.Admitted, inner.Completed, inner.InFlight
	}
	return s
}

// tighter returns the lower of two bounds, either of which is zero if there is none.
func tighter[T int | float64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
