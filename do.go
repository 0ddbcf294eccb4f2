package weir

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/ticket"
)

// Do runs call if gate admits it, and returns the error of the one or the other.
// It allocates nothing.
//
// The gate is told the [OutcomeOf] the call's error, or of the context's if that
// has ended. A panic is a [Failure], and goes on unchanged. A request of normal
// priority takes the context's.
//
// A call made with the context of a request that middleware admitted shares the fate
// of that request's other calls. If a limiter refuses it or it times out, and the
// request then fails, the request counts as [Overload].
func Do(ctx context.Context, gate Gate, r Request, call func(context.Context) error) error {
	record.Want()
	if r.Origin == 0 {
		r.Origin = record.Origin(ctx)
		r.Nested = r.Nested || r.Origin != 0
	}
	permit, err := gate.Acquire(ctx, inherit(ctx, r))
	if err == nil {
		err = run(ctx, permit, call)
	}
	if err != nil && metOverload(ticket.Cause(ctx, err)) {
		record.NoteOverload(ctx)
	}
	return err
}

// metOverload reports whether fewer calls in flight might have averted err. One
// user's spent rate is no reason to shed the requests of others.
func metOverload(err error) bool {
	if refusal, ok := errors.AsType[*Rejection](err); ok {
		return slices.Contains([]Reason{AtLimit, QueueFull, Stale, Deadline}, refusal.reason)
	}
	return OutcomeOf(err) == Overload
}

func inherit(ctx context.Context, r Request) Request {
	if r.Priority == Normal {
		r.Priority = PriorityFrom(ctx)
	}
	return r
}

func run(ctx context.Context, permit Permit, call func(context.Context) error) error {
	outcome := Failure
	defer func() { permit.Done(outcome) }()
	err := call(ctx)
	outcome = OutcomeOf(ticket.Cause(ctx, err))
	return err
}

// OutcomeOf judges a call by its error, as [Do] and the middleware do. No error is
// [Success], a cancel is [Ignore], a deadline or other timeout is [Overload], a
// refusal by a gate further in is [Unused], and anything else is [Failure].
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return Success
	case errors.Is(err, context.Canceled):
		return Ignore
	case errors.Is(err, ErrRejected):
		return Unused
	}
	if timeout, ok := errors.AsType[timeoutError](err); ok && timeout.Timeout() || errors.Is(err, context.DeadlineExceeded) {
		return Overload
	}
	return Failure
}

type timeoutError interface {
	error
	Timeout() bool
}
