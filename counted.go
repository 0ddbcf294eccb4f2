package weir

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/weir/weir/internal/ticket"
)

// counted keeps the counts for a user's own gate that keeps none.
type counted struct {
	gate      Gate
	admitted  atomic.Uint64
	completed [NumOutcomes]atomic.Uint64
	rejected  [NumReasons][NumPriorities]atomic.Uint64
}

type countedCall struct {
	Permit
	counts *counted
}

var countedTickets ticket.Pool[countedCall, Outcome]

func (c *counted) Acquire(ctx context.Context, r Request) (Permit, error) {
	permit, err := c.gate.Acquire(ctx, r)
	if err == nil {
		c.admitted.Add(1)
		return NewPermit(countedTickets.Issue(countedCall{permit, c})), nil
	}
	switch rejection, ok := errors.AsType[*Rejection](err); {
	case ok && int(rejection.reason) < NumReasons:
		c.rejected[rejection.reason][r.Priority.Rank()].Add(1)
	case errors.Is(err, ErrRejected):
		c.rejected[AtLimit][r.Priority.Rank()].Add(1)
	case ctx.Err() != nil:
		c.rejected[Deadline][r.Priority.Rank()].Add(1)
	}
	return Permit{}, err
}

func (c countedCall) End(o Outcome) {
	c.Done(o)
	c.counts.completed[o].Add(1)
}

func (c *counted) Unwrap() Gate { return c.gate }

// Stats gives the counts, and the other figures of any gate that c.gate wraps.
func (c *counted) Stats() Stats {
	s := statsOf(c.gate)
	var ended uint64
	for o := range c.completed {
		s.Completed[o] = c.completed[o].Load()
		ended += s.Completed[o]
	}
	s.Admitted, s.Rejected = c.admitted.Load(), 0 // read after the ends, so that it is no less
	s.InFlight = int(s.Admitted - ended)
	for reason := range c.rejected {
		for rank := range c.rejected[reason] {
			s.RejectedBy[reason][rank] = c.rejected[reason][rank].Load()
			s.Rejected += s.RejectedBy[reason][rank]
		}
	}
	return s
}
