package grpclimit

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/pacer"
	"github.com/weir/weir/internal/rpc"
)

// These are [admit.OriginHeader] and [admit.OverloadHeader].
const (
	originKey   = "weir-origin"
	overloadKey = "weir-overload"
)

// UnaryClientInterceptor sends only the calls that gate admits. The rest fail
// with the status that a server would give, in an error that also matches
// [weir.ErrRejected]. Outcomes are as for [UnaryServerInterceptor].
//
// If a target answers RESOURCE_EXHAUSTED, other than for an oversized message, the
// interceptor finds the rate that it allows and paces calls to it. They wait their
// turn if gate is a limiter with a queue, and otherwise the excess fails with
// [weir.Backoff]. While a method keeps answering UNAVAILABLE, a matching share of its
// calls fail in the same way. The gate is told of that as [weir.Overload], unless
// several targets share it. Use a [weir.Keyed] for those.
//
// A call made with the context of one that a server interceptor admitted shares the
// fate of that one's other calls, and its refusal counts against it.
//
// The interceptor sets or removes weir's metadata on each call, so a proxy does
// not pass on what an untrusted caller claimed.
func UnaryClientInterceptor(gate weir.Gate, opts ...Option) grpc.UnaryClientInterceptor {
	s := newSettings(gate, opts)
	client := admit.NewClient(gate, !s.noBackoff)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		call := Call{Context: ctx, Method: method, Target: targetOf(cc), Message: req}
		request := weir.Request{Key: call.Target, Route: method}
		if ctx = s.outgoing(call, &request); s.exempts(call) {
			return invoke(ctx, method, req, reply, cc, callOpts...)
		}
		var admitted admit.Call
		if err := admitted.Begin(ctx, client, call.Target, &request); err != nil {
			return rpc.Refusal(err, rpc.Client)
		}
		defer admitted.Done(weir.Failure) // counts only after a panic

		t := new(trailer)
		err := invoke(ctx, method, req, reply, cc, append(append(t.opts[:0], callOpts...), grpc.Trailer(&t.md))...)
		s.end(&admitted, call, err, t.md, asJudged)
		return err
	}
}

// A trailer has room for the usual call options too, to save an allocation.
type trailer struct {
	md   metadata.MD
	opts [2]grpc.CallOption
}

// end ends an outgoing call. amend has the last word on one that was not refused.
func (s *settings) end(admitted *admit.Call, c Call, err error, trailer metadata.MD, amend func(weir.Outcome) weir.Outcome) {
	if err != nil && rpc.RefusedOn(rpc.Client, err) {
		admitted.Done(weir.Unused)
		return
	}
	outcome, refusal := weir.Success, codes.OK
	behind := err != nil && trailer[overloadKey] != nil
	if err != nil {
		outcome, refusal = outcomeOf(c.Context, err), refusalOf(err, trailer)
	}
	if refusal != codes.OK || behind {
		outcome = weir.Overload
	}
	switch outcome = s.judge(c, err, outcome); {
	case outcome != weir.Overload, refusal == codes.OK && !behind:
		admitted.Accepted(pacer.Quota{})
		admitted.Done(amend(outcome))
	case refusal == codes.OK:
		admitted.Overloaded()
	case refusal == codes.ResourceExhausted:
		admitted.OverRate(waitIn(trailer), pacer.Quota{})
	default:
		admitted.Unavailable(waitIn(trailer))
	}
}

func asJudged(o weir.Outcome) weir.Outcome { return o }

// refusalOf returns the code with which a server refused a call, or OK if err is no refusal.
func refusalOf(err error, trailer metadata.MD) codes.Code {
	s := status.Convert(err)
	exhausted := s.Code() == codes.ResourceExhausted && !admit.Oversized(s.Message())
	if exhausted || s.Code() == codes.Unavailable || len(trailer[pushbackKey]) > 0 {
		return s.Code()
	}
	return codes.OK
}

func waitIn(trailer metadata.MD) time.Duration {
	if values := trailer[pushbackKey]; len(values) > 0 {
		return admit.PushbackWait(values[0])
	}
	return 0
}

func targetOf(cc *grpc.ClientConn) string {
	if cc == nil {
		return ""
	}
	return cc.Target()
}

// outgoing completes r, and returns a context that passes on its priority and tenant.
func (s *settings) outgoing(c Call, r *weir.Request) context.Context {
	priority, tenant := s.Outbound(c.Context, c, r)
	ctx := rpc.WithOutgoing(rpc.WithOutgoing(c.Context, PriorityKey, priority), TenantKey, tenant)
	return rpc.WithOutgoing(ctx, originKey, s.OriginFor(c, r))
}
