// Package budget bounds the calls that one request can cause, across all the
// services that it passes through.
//
// A request gets an allowance where it enters the system. Each outgoing call
// spends one unit, and lends the callee a part of the rest to spend on calls of
// its own; what the callee does not spend comes back with its answer. Retries at
// every tier therefore add up to the allowance, where they would have multiplied.
//
// [Budget.Middleware] and [Budget.Transport] carry allowances over HTTP, and
// package grpcbudget over gRPC. A [Budget] is also a [weir.Gate], for charging any
// other work, such as a query, to the request.
package budget

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/ticket"
)

// defaultAllowance is several times the calls behind an ordinary request, and far
// below what retries at a few tiers come to.
const defaultAllowance = 100

// Config configures a [Budget].
type Config struct {
	// Allowance is what a request gets if it brings none, and the most that it may
	// bring from an untrusted caller. The default is 100, and the most a billion.
	Allowance int
	// TopUp, if set, is asked to pay for a call that the allowance cannot, and is
	// meant to be a rate or quota. By default such a call is refused.
	TopUp weir.Gate `yaml:"-"`
}

// Budget is a [weir.Gate] that charges each call's Cost to the allowance in its
// context. A context with no allowance is not charged. It is safe for concurrent use.
type Budget struct {
	config   atomic.Pointer[Config]
	calls    tally.Calls
	toppedUp atomic.Uint64
}

// New returns a Budget, or an error that names the invalid field of c.
func New(c Config) (*Budget, error) {
	b := new(Budget)
	if err := b.Update(c); err != nil {
		return nil, err
	}
	return b, nil
}

// Update replaces the settings, for requests that arrive from now on. An invalid
// update changes nothing.
func (b *Budget) Update(c Config) error {
	if err := check.First("budget", check.Optional("Allowance", c.Allowance, 1, allowance.Max)); err != nil {
		return err
	}
	c.Allowance = cmp.Or(c.Allowance, defaultAllowance)
	b.config.Store(&c)
	return nil
}

// Config returns the settings in force, with defaults filled in.
func (b *Budget) Config() Config { return *b.config.Load() }

type charge struct {
	budget      *Budget
	account     *allowance.Account // nil unless it paid
	cost        int
	weir.Permit // of the top-up, which hears of a stream's events through it
}

var tickets ticket.Pool[charge, weir.Outcome]

// Acquire charges the call to the allowance or else to [Config].TopUp, whose
// refusal it returns. With no TopUp it refuses with [weir.OverBudget].
func (b *Budget) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	c := charge{budget: b, account: allowance.From(ctx), cost: max(r.Cost, 1)}
	if c.account != nil && !c.account.Spend(c.cost) {
		var err error
		if c.Permit, err = b.topUp(ctx, r); err != nil {
			b.calls.Rejected.Add(weir.OverBudget, r.Priority)
			return weir.Permit{}, err
		}
		c.account = nil
		b.toppedUp.Add(1)
	}
	b.calls.Admitted.Add(1)
	return weir.NewPermit(tickets.Issue(c)), nil
}

func (b *Budget) topUp(ctx context.Context, r weir.Request) (weir.Permit, error) {
	if gate := b.config.Load().TopUp; gate != nil {
		return gate.Acquire(ctx, r)
	}
	return weir.Permit{}, weir.Reject(weir.OverBudget, 0)
}

func (c charge) End(o weir.Outcome) {
	if o == weir.Unused && c.account != nil {
		c.account.Refund(c.cost)
	}
	c.Done(o)
	c.budget.calls.Completed[o].Add(1)
}

// Stats gives the counts of calls, and the reading "top_ups".
func (b *Budget) Stats() weir.Stats {
	s := b.calls.Stats()
	s.Readings = []weir.Reading{{
		Name: "top_ups", Help: "Calls paid for by the top-up gate.", Value: float64(b.toppedUp.Load()), Counter: true,
	}}
	return s
}
