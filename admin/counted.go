package admin

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/ticket"
)

// counted keeps the counts for a user's own gate that keeps none.
type counted struct {
	gate      weir.Gate
	admitted  atomic.Uint64
	completed [weir.NumOutcomes]atomic.Uint64
	rejected  tally.Rejections
}

type countedCall struct {
	counts *counted
	permit weir.Permit
}

var countedTickets ticket.Pool[countedCall, weir.Outcome]

func (c *counted) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	permit, err := c.gate.Acquire(ctx, r)
	if err == nil {
		c.admitted.Add(1)
		return weir.NewPermit(countedTickets.Issue(countedCall{c, permit})), nil
	}
	if rejection, ok := errors.AsType[*weir.Rejection](err); ok && int(rejection.Reason()) < weir.NumReasons {
		c.rejected.Add(rejection.Reason(), r.Priority)
	} else if errors.Is(err, weir.ErrRejected) {
		c.rejected.Add(weir.AtLimit, r.Priority)
	}
	return weir.Permit{}, err
}

func (c countedCall) End(o weir.Outcome) {
	c.permit.Done(o)
	c.counts.completed[o].Add(1)
}

func (c *counted) Stats() weir.Stats {
	var s weir.Stats
	var ended uint64
	for o := range c.completed {
		s.Completed[o] = c.completed[o].Load()
		ended += s.Completed[o]
	}
	s.Admitted = c.admitted.Load() // read last, so that it is at least ended
	s.InFlight = int(s.Admitted - ended)
	c.rejected.Report(&s.Counts)
	return s
}
