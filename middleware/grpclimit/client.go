package grpclimit

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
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
// UNAVAILABLE, RESOURCE_EXHAUSTED other than for an oversized message, and any
// error with a grpc-retry-pushback-ms trailer are pushback. While a target keeps
// pushing back, a matching share of the calls to it fail here with
// [weir.Backoff]. The gate is told of pushback as [weir.Overload], unless it is a
// single gate that serves several targets. Use a [weir.Keyed] for those.
//
// The interceptor sets or removes [PriorityKey] and [TenantKey] on each call, so
// a proxy does not pass on what an untrusted caller claimed.
func UnaryClientInterceptor(gate weir.Gate, opts ...Option) grpc.UnaryClientInterceptor {
	s := newSettings(gate, opts)
	client := admit.NewClient(gate, !s.noBackoff)
	return func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, callOpts ...grpc.CallOption) error {
		call := Call{Context: ctx, Method: method, Target: targetOf(cc), Message: req}
		request := weir.Request{Key: call.Target}
		if ctx = s.outgoing(call, &request); s.exempts(call) {
			return invoke(ctx, method, req, reply, cc, callOpts...)
		}
		admitted, err := client.Begin(ctx, call.Target, request)
		if err != nil {
			return rpc.Refusal(err, rpc.Client)
		}
		defer admitted.Done(weir.Failure) // counts only after a panic

		t := new(trailer)
		err = invoke(ctx, method, req, reply, cc, append(append(t.opts[:0], callOpts...), grpc.Trailer(&t.md))...)
		s.end(&admitted, call, err, t.md)
		return err
	}
}

// A trailer has room for the usual call options too, to save an allocation.
type trailer struct {
	md   metadata.MD
	opts [2]grpc.CallOption
}

// StreamClientInterceptor opens only the streams that gate admits, and ends each
// permit once its stream is open or has failed to open. Pushback that ends a
// stream leads to back-off as in [UnaryClientInterceptor].
func StreamClientInterceptor(gate weir.Gate, opts ...Option) grpc.StreamClientInterceptor {
	s := newSettings(gate, opts)
	client := admit.NewClient(gate, !s.noBackoff)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, callOpts ...grpc.CallOption) (grpc.ClientStream, error) {
		call := Call{Context: ctx, Method: method, Target: targetOf(cc)}
		request := weir.Request{Key: call.Target}
		if ctx = s.outgoing(call, &request); s.exempts(call) {
			return open(ctx, desc, cc, method, callOpts...)
		}
		live, err := s.live.Acquire(ctx, request)
		if err != nil {
			return nil, rpc.Refusal(err, rpc.Client)
		}
		admitted, err := client.Begin(ctx, call.Target, request)
		if err != nil {
			live.Done(weir.Unused)
			return nil, rpc.Refusal(err, rpc.Client)
		}

		var (
			md     metadata.MD
			once   sync.Once
			opened bool
		)
		finish := func(err error) {
			once.Do(func() {
				defer live.Done(weir.Ignore)
				defer admitted.Done(weir.Ignore)
				if err != nil {
					s.end(&admitted, call, err, md)
				}
			})
		}
		defer func() {
			if !opened { // grpc-go may not have been reached, and then calls no OnFinish
				finish(err)
			}
		}()
		stream, err := open(ctx, desc, cc, method, append(slices.Clip(callOpts), grpc.Trailer(&md), grpc.OnFinish(finish))...)
		if opened = err == nil; opened {
			admitted.Streaming()
		}
		return stream, err
	}
}

// end ends an outgoing call.
func (s *settings) end(admitted *admit.Call, c Call, err error, trailer metadata.MD) {
	if err == nil {
		admitted.Done(s.judge(c, nil, weir.Success))
		return
	}
	if rpc.RefusedOn(rpc.Client, err) {
		admitted.Done(weir.Unused)
		return
	}
	outcome := outcomeOf(c.Context, err)
	wait, refused := pushbackOf(err, trailer)
	if refused || trailer[overloadKey] != nil {
		outcome = weir.Overload
	}
	if outcome = s.judge(c, err, outcome); refused && outcome == weir.Overload {
		admitted.PushedBack(wait)
	} else {
		admitted.Done(outcome)
	}
}

func targetOf(cc *grpc.ClientConn) string {
	if cc == nil {
		return ""
	}
	return cc.Target()
}

// outgoing completes r, and returns a context that passes on its priority and tenant.
func (s *settings) outgoing(c Call, r *weir.Request) context.Context {
	admit.Nest(c.Context, r)
	priority, tenant := s.Outbound(c.Context, c, r)
	ctx := rpc.WithOutgoing(rpc.WithOutgoing(c.Context, PriorityKey, priority), TenantKey, tenant)
	return rpc.WithOutgoing(ctx, originKey, s.OriginFor(c, r))
}
