package admin

import (
	"context"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/ticket"
)

// counted keeps the counts for a user's own gate that keeps none.
type counted struct {
	gate weir.Gate
	tally.Calls
}

type countedCall struct {
	counts *counted
	permit weir.Permit
}

var countedTickets ticket.Pool[countedCall, weir.Outcome]

func (c *counted) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	permit, err := c.gate.Acquire(ctx, r)
	if err == nil {
		c.Admitted.Add(1)
		return weir.NewPermit(countedTickets.Issue(countedCall{c, permit})), nil
	}
	if rejection := admit.RejectionOf(err); rejection != nil {
		c.Rejected.Add(rejection.Reason(), r.Priority)
	} else if ctx.Err() != nil {
		c.Rejected.Add(weir.Deadline, r.Priority)
	}
	return weir.Permit{}, err
}

func (c countedCall) End(o weir.Outcome) {
	c.permit.Done(o)
	c.counts.Completed[o].Add(1)
}
