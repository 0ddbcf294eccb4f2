package grpclimit

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/route"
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
		request := weir.Request{Key: call.Method, Route: call.Method, CPU: queue.CPU()}
		handlerCtx, trusted := s.Inbound(ctx, call, &request, incoming)
		permit, err := gate.Acquire(ctx, request)
		if err != nil {
			queue.Refused()
			return nil, s.refuse(call, err)
		}
		outcome := weir.Failure
		defer func() { permit.Done(outcome) }()
		handlerCtx = cmp.Or(handlerCtx, ctx)
		var calls *record.Record
		if record.Wanted() {
			calls = new(record.Record)
			handlerCtx = calls.Begin(handlerCtx, request.Origin)
			defer calls.End()
		}
		turn := queue.Begin()
		resp, err := handler(handlerCtx, req)
		queue.End(turn)
		outcome = s.judgeServed(call, err, outcomeOf(ctx, err), calls, trusted)
		return resp, err
	}
}

// judgeServed completes o, the default judgement of a call whose handler has
// returned err. It tells a trusted caller if overload further down was the cause.
func (s *settings) judgeServed(c Call, err error, o weir.Outcome, calls *record.Record, trusted bool) weir.Outcome {
	if err != nil && rpc.RefusedOn(rpc.Server, err) {
		return weir.Unused
	}
	if err != nil && trusted && calls.Overloaded() {
		_ = grpc.SetTrailer(c.Context, metadata.Pairs(overloadKey, "1")) // fails only if the caller has gone
	}
	return s.judge(c, err, admit.Blame(calls, o))
}

// StreamServerInterceptor opens only the streams that gate admits, and answers
// the rest with [Refuse].
//
// A stream holds its slot until the handler returns, and each message that it sends
// is an event. Time spent waiting for the client does not count. It is judged as a
// unary call is, but ends with [weir.Ignore] if its deadline passes or it sent nothing.
func StreamServerInterceptor(gate weir.Gate, opts ...Option) grpc.StreamServerInterceptor {
	s, namer := newServerSettings(gate, opts), new(route.Namer)
	return func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx := stream.Context()
		call := Call{Context: ctx, Method: info.FullMethod}
		if s.exempts(call) {
			return handler(srv, stream)
		}
		request, named := weir.Request{Key: call.Method, Route: call.Method}, true
		if srv == nil { // an UnknownServiceHandler, whose callers may make up methods
			request.Route, named = namer.Name(http.MethodPost, call.Method)
		}
		handlerCtx, trusted := s.Inbound(ctx, call, &request, incoming)
		live, err := s.live.Acquire(ctx, request)
		if err != nil {
			return s.refuse(call, err)
		}
		var permit weir.Permit
		liveOutcome, outcome := weir.Unused, weir.Failure
		defer func() {
			permit.Done(outcome)
			live.Done(liveOutcome)
		}()
		if permit, err = gate.Acquire(ctx, request); err != nil {
			return s.refuse(call, err)
		}
		liveOutcome = weir.Ignore
		served := &serverStream{ServerStream: stream, permit: permit}
		defer served.record.End()
		served.record.Begin(cmp.Or(handlerCtx, ctx), request.Origin)

		err = handler(srv, served)
		if !named && status.Code(err) != codes.Unimplemented {
			namer.Learn(http.MethodPost, call.Method, http.StatusOK)
		}
		o := admit.UnlessEnded(ctx, outcomeOf(ctx, err))
		if err != nil {
			o = s.judgeServed(call, err, o, &served.record, trusted)
		}
		outcome = admit.StreamOutcome(o, served.sent.Load())
		return err
	}
}

// A serverStream reports its messages to its permit.
type serverStream struct {
	grpc.ServerStream
	record record.Record
	permit weir.Permit
	sent   atomic.Bool
}

func (s *serverStream) Context() context.Context { return &s.record }

func (s *serverStream) SendMsg(m any) error {
	if !s.sent.Load() {
		s.sent.Store(true)
	}
	s.permit.Event()
	err := s.ServerStream.SendMsg(m)
	s.permit.Resume()
	return err
}

// RecvMsg starts the time to the next event afresh, since that may be the answer.
func (s *serverStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	s.permit.Resume()
	return err
}

// metadataKeys spares each call the lowering of a header's name.
var metadataKeys = map[string]string{
	admit.PriorityHeader: PriorityKey, admit.TenantHeader: TenantKey, admit.OriginHeader: originKey,
	admit.TraceHeader: "traceparent", admit.RequestIDHeader: "x-request-id",
}

func incoming(c Call, header string) string {
	if values := metadata.ValueFromIncomingContext(c.Context, metadataKeys[header]); len(values) > 0 {
		return values[0]
	}
	return ""
}
