package weir

import (
	"context"
	"errors"

	"github.com/weir/weir/internal/ticket"
)

// Do runs call if gate admits it, and returns the error of the one or the other.
// It allocates nothing.
//
// The gate is told the [OutcomeOf] the call's error, or of the context's if that
// has ended. A panic is a [Failure], and goes on unchanged. A request of normal
// priority takes the context's.
func Do(ctx context.Context, gate Gate, r Request, call func(context.Context) error) error {
	permit, err := gate.Acquire(ctx, inherit(ctx, r))
	if err != nil {
		return err
	}
	return run(ctx, permit, call)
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
