// Package grpcbudget carries the allowances of package budget over gRPC. It is a
// package apart so that programs without gRPC do not link it.
//
// An allowance travels in the metadata key "weir-budget", and what is left of it
// comes back in the trailer of that name.
package grpcbudget

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/internal/allowance"
	"github.com/weir/weir/internal/rpc"
)

// UnaryServerInterceptor gives each call an allowance, as [budget.Budget.Middleware]
// does. Only calls that trusted picks may bring more than the budget's Allowance,
// and a nil trusted picks none.
func UnaryServerInterceptor(b *budget.Budget, trusted func(context.Context) bool) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		ctx, repay := accept(ctx, b, trusted)
		defer repay()
		return handler(ctx, req)
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. One allowance
// serves the whole life of a stream.
func StreamServerInterceptor(b *budget.Budget, trusted func(context.Context) bool) grpc.StreamServerInterceptor {
	return func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx, repay := accept(stream.Context(), b, trusted)
		defer repay()
		return handler(srv, rpc.WithContext(ctx, stream))
	}
}

func accept(ctx context.Context, b *budget.Budget, trusted func(context.Context) bool) (_ context.Context, repay func()) {
	n, lent := allowance.Accept(metadata.ValueFromIncomingContext(ctx, allowance.Header), b.Config().Allowance, trusted != nil && trusted(ctx))
	if !lent {
		ctx, _ = allowance.Open(ctx, n)
		return ctx, func() {}
	}
	// A retry policy works beneath interceptors, and sends the same loan with each
	// attempt. Halving it each time keeps their sum under twice the loan.
	if attempts := metadata.ValueFromIncomingContext(ctx, "grpc-previous-rpc-attempts"); len(attempts) > 0 {
		previous, _ := strconv.ParseUint(attempts[0], 10, 8)
		n >>= previous
	}
	ctx, account := allowance.Open(ctx, n)
	return ctx, func() {
		_ = grpc.SetTrailer(ctx, metadata.MD{allowance.Header: {account.Close()}}) // fails only if the caller has gone
	}
}

// UnaryClientInterceptor charges each call one unit and lends a part of the rest
// to its server. A call that cannot be paid for fails with RESOURCE_EXHAUSTED, in
// an error that also matches [weir.ErrRejected]. Put it after any interceptor that
// retries, so that every attempt is charged.
func UnaryClientInterceptor(b *budget.Budget) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if allowance.From(ctx) == nil {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		ctx, call, err := lend(ctx, b)
		if err != nil {
			return err
		}
		defer call.permit.Done(weir.Ignore)
		err = invoke(ctx, method, req, reply, cc, append(slices.Clip(opts), grpc.Trailer(&call.trailer))...)
		call.settle(err)
		return err
	}
}

// StreamClientInterceptor is [UnaryClientInterceptor] for streams. A loan is out
// until its stream ends.
func StreamClientInterceptor(b *budget.Budget) grpc.StreamClientInterceptor {
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		if allowance.From(ctx) == nil {
			return open(ctx, desc, cc, method, opts...)
		}
		ctx, call, err := lend(ctx, b)
		if err != nil {
			return nil, err
		}
		defer call.permit.Done(weir.Ignore)
		stream, err := open(ctx, desc, cc, method, append(slices.Clip(opts), grpc.Trailer(&call.trailer), grpc.OnFinish(call.settle))...)
		if err != nil {
			call.settle(err)
		}
		return stream, err
	}
}

type call struct {
	permit  weir.Permit
	loan    allowance.Loan
	trailer metadata.MD
	settled sync.Once
}

func lend(ctx context.Context, b *budget.Budget) (context.Context, *call, error) {
	permit, err := b.Acquire(ctx, weir.Request{Priority: weir.PriorityFrom(ctx)})
	if err != nil {
		return nil, nil, rpc.Refusal(err, rpc.Client)
	}
	c := &call{permit: permit, loan: allowance.Lend(ctx)}
	return rpc.WithOutgoing(ctx, allowance.Header, c.loan.String()), c, nil
}

func (c *call) settle(err error) {
	c.settled.Do(func() {
		unsent := rpc.RefusedOn(rpc.Client, err)
		if unsent {
			c.permit.Done(weir.Unused)
		}
		c.loan.Settle(c.trailer[allowance.Header], unsent || orderly(status.Code(err)))
	})
}

// orderly reports whether a code shows that the handler ran to its end and answered.
func orderly(code codes.Code) bool {
	switch code {
	case codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.ResourceExhausted, codes.Unknown, codes.Internal:
		return false
	default:
		return true
	}
}
