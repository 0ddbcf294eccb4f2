// Package rpc holds the gRPC plumbing that weir's interceptors share.
package rpc

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// A Side is one end of a call.
type Side uint8

// The sides.
const (
	Client Side = iota
	Server
)

type refusal struct {
	err    error
	status *status.Status
	side   Side
}

func (r *refusal) Error() string              { return r.status.String() }
func (r *refusal) Unwrap() error              { return r.err }
func (r *refusal) GRPCStatus() *status.Status { return r.status }

var refusalStatuses = func() (statuses [weir.NumReasons]*status.Status) {
	for i := range statuses {
		reason, code := weir.Reason(i), codes.Unavailable
		if reason.Exhausted() {
			code = codes.ResourceExhausted
		}
		statuses[i] = status.New(code, weir.Reject(reason, 0).Error())
	}
	return statuses
}()

// lastRefusals spares an allocation while a gate keeps giving the same answer.
var lastRefusals [Server + 1][weir.NumReasons]atomic.Pointer[refusal]

// Refusal gives a gate's error a gRPC status. The result still matches err.
func Refusal(err error, side Side) error {
	if rejection := admit.RejectionOf(err); rejection != nil {
		last := &lastRefusals[side][rejection.Reason()]
		if r := last.Load(); r != nil && r.err == err { //nolint:errorlint // only the very same error will do
			return r
		}
		r := &refusal{err, refusalStatuses[rejection.Reason()], side}
		if _, shared := err.(*weir.Rejection); shared { //nolint:errorlint // a wrapper may not be comparable
			last.Store(r)
		}
		return r
	}
	s := status.FromContextError(err)
	if s.Code() == codes.Unknown {
		s = status.New(codes.Internal, "weir: the gate failed")
	}
	return &refusal{err, s, side}
}

// RefusedOn reports whether err is a [Refusal] on the given side. To an
// interceptor on that side it means that the call never ran.
func RefusedOn(side Side, err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.side == side
}

// WithOutgoing returns a context whose outgoing metadata has value as the only one
// for key, or has none if value is empty.
func WithOutgoing(ctx context.Context, key, value string) context.Context {
	if metadata.ValueFromOutgoingContext(ctx, key) != nil {
		md, _ := metadata.FromOutgoingContext(ctx)
		delete(md, key)
		ctx = metadata.NewOutgoingContext(ctx, md)
	}
	if value == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, key, value)
}

// WithContext returns stream with ctx as its context.
func WithContext(ctx context.Context, stream grpc.ServerStream) grpc.ServerStream {
	return &streamWithContext{stream, ctx}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *streamWithContext) Context() context.Context { return s.ctx }
