package budget

import (
	"context"

	"github.com/weir/weir/internal/allowance"
)

// With returns a context with a new allowance of n, from 0 to a billion. It is
// for work that no request started, such as a job.
func With(ctx context.Context, n int) context.Context {
	ctx, _ = allowance.Open(ctx, n)
	return ctx
}

// Left returns what ctx's allowance has neither spent nor lent, if it has one.
func Left(ctx context.Context) (n int, ok bool) {
	if account := allowance.From(ctx); account != nil {
		return account.Left(), true
	}
	return 0, false
}

// Split returns a context for n parallel calls, each of which takes an equal part
// of what is left now. Without it the first of them gets half, the second a
// quarter of the rest, the third a sixth of the rest, and so on.
func Split(ctx context.Context, n int) context.Context { return allowance.Split(ctx, n) }

// Reserve moves up to n units of ctx's allowance into a new context. It is for
// calls made after the handler has begun to answer, by when the rest has gone
// back to the caller.
func Reserve(ctx context.Context, n int) context.Context {
	if account := allowance.From(ctx); account != nil {
		return With(ctx, account.Take(n))
	}
	return ctx
}
