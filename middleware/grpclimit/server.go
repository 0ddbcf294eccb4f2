package grpclimit

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/rpc"
	"github.com/weir/weir/internal/runq"
)

func newServerSettings(gate weir.Gate, opts []Option) *settings {
	s := newSettings(gate, opts)
	if s.refuse == nil {
		s.refuse = Refuse
	}
	return s
}

// UnaryServerInterceptor serves only the calls that gate admits, and answers the
// rest with [Refuse].
//
// A call holds its slot until the handler returns or panics, even if the caller
// has gone. UNAVAILABLE and an expired deadline count as [weir.Overload];
// UNKNOWN, INTERNAL, DATA_LOSS and panics as [weir.Failure]; and other codes and
// a caller's cancel as [weir.Ignore].
func UnaryServerInterceptor(gate weir.Gate, opts ...Option) grpc.UnaryServerInterceptor {
	s, queue := newServerSettings(gate, opts), runq.New()
	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		call := Call{Context: ctx, Method: info.FullMethod, Message: req}
		if s.exempts(call) {
			return handler(ctx, req)
		}
		request := weir.Request{Key: call.Method, CPU: queue.CPU()}
		handlerCtx := s.Inbound(ctx, call, &request, incoming)
		permit, err := gate.Acquire(ctx, request)
		if err != nil {
			queue.Refused()
			return nil, s.refuse(call, err)
		}
		outcome := weir.Failure
		defer func() { permit.Done(outcome) }()
		if handlerCtx == nil {
			handlerCtx = ctx
		}
		turn := queue.Begin()
		resp, err := handler(handlerCtx, req)
		queue.End(turn)
		if err != nil && rpc.RefusedOn(rpc.Server, err) {
			outcome = weir.Unused
		} else {
			outcome = s.judge(call, err, outcomeOf(ctx, err))
		}
		return resp, err
	}
}

// StreamServerInterceptor opens only the streams that gate admits, and answers
// the rest with [Refuse]. It ends each permit at once, with [weir.Ignore].
func StreamServerInterceptor(gate weir.Gate, opts ...Option) grpc.StreamServerInterceptor {
	s := newServerSettings(gate, opts)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx := stream.Context()
		call := Call{Context: ctx, Method: info.FullMethod}
		if s.exempts(call) {
			return handler(srv, stream)
		}
		request := weir.Request{Key: call.Method}
		handlerCtx := s.Inbound(ctx, call, &request, incoming)
		live, err := s.live.Acquire(ctx, request)
		if err != nil {
			return s.refuse(call, err)
		}
		outcome := weir.Unused
		defer func() { live.Done(outcome) }()
		permit, err := gate.Acquire(ctx, request)
		if err != nil {
			return s.refuse(call, err)
		}
		outcome = weir.Ignore
		permit.Done(outcome)
		if handlerCtx != nil {
			stream = rpc.WithContext(handlerCtx, stream)
		}
		return handler(srv, stream)
	}
}

func incoming(c Call, header string) string {
	key := TenantKey
	if header == admit.PriorityHeader {
		key = PriorityKey
	}
	if values := metadata.ValueFromIncomingContext(c.Context, key); len(values) > 0 {
		return values[0]
	}
	return ""
}
