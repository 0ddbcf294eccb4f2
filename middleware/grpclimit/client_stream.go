package grpclimit

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/rpc"
)

// StreamClientInterceptor opens only the streams that gate admits. A stream holds
// its permit until it ends, and is timed by the messages that it receives, never by
// its lifetime. Refusals are handled as in [UnaryClientInterceptor].
func StreamClientInterceptor(gate weir.Gate, opts ...Option) grpc.StreamClientInterceptor {
	s := newSettings(gate, opts)
	client := admit.NewClient(gate, !s.noBackoff)
	return func(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, open grpc.Streamer, callOpts ...grpc.CallOption) (grpc.ClientStream, error) {
		call := Call{Context: ctx, Method: method, Target: targetOf(cc)}
		request := weir.Request{Key: call.Target, Route: method}
		if ctx = s.outgoing(call, &request); s.exempts(call) {
			return open(ctx, desc, cc, method, callOpts...)
		}
		live, err := s.live.Acquire(ctx, request)
		if err != nil {
			return nil, rpc.Refusal(err, rpc.Client)
		}
		var admitted admit.Call
		if err := admitted.Begin(ctx, client, call.Target, &request); err != nil {
			live.Done(weir.Unused)
			return nil, rpc.Refusal(err, rpc.Client)
		}

		stream := &clientStream{settings: s, call: call, admitted: admitted, live: live}
		opened := false
		defer func() {
			if !opened { // grpc-go may not have been reached, and then calls no OnFinish
				stream.finish(err)
			}
		}()
		callOpts = append(slices.Clip(callOpts), grpc.Trailer(&stream.trailer), grpc.OnFinish(stream.finish))
		if stream.ClientStream, err = open(ctx, desc, cc, method, callOpts...); err != nil {
			return nil, err
		}
		if opened = true; !desc.ServerStreams { // its one answer waits for the caller's last message
			return stream.ClientStream, nil
		}
		return stream, nil
	}
}

// A clientStream reports each message received as an event.
type clientStream struct {
	grpc.ClientStream
	settings *settings
	call     Call
	admitted admit.Call
	live     weir.Permit
	trailer  metadata.MD
	hadEvent atomic.Bool
	finished sync.Once
}

func (c *clientStream) RecvMsg(m any) error {
	if c.hadEvent.Load() {
		c.admitted.Resume()
	}
	err := c.ClientStream.RecvMsg(m)
	if err == nil {
		c.hadEvent.Store(true)
		c.admitted.Event()
	}
	return err
}

func (c *clientStream) finish(err error) {
	c.finished.Do(func() {
		defer c.live.Done(weir.Ignore)
		defer c.admitted.Done(weir.Ignore) // counts only after a panic
		c.settings.end(&c.admitted, c.call, err, c.trailer, func(o weir.Outcome) weir.Outcome {
			return admit.StreamOutcome(o, c.hadEvent.Load())
		})
	})
}
