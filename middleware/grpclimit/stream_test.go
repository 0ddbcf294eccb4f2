package grpclimit_test

import (
	"cmp"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/internal/testkit/rpctest"
	"github.com/weir/weir/middleware/grpclimit"
)

// serveAny answers every method that rpctest does not have with handle.
func serveAny(t *testing.T, gate weir.Gate, handle func(grpc.ServerStream) error) rpctest.Client {
	return rpctest.Dial(t, rpctest.Serve(t, succeed, grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(gate)),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return handle(stream) })))
}

// listen sends one message, and reads the answers to their end.
func listen(ctx context.Context, client rpctest.Client, method string) {
	stream, err := client.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err == nil {
		err = stream.SendMsg(&testpb.Empty{})
	}
	for err == nil {
		err = stream.RecvMsg(&testpb.Empty{})
	}
}

func TestAServersStreamReportsItsMessages(t *testing.T) {
	for name, c := range map[string]struct {
		messages int
		err      error
		events   string
		outcome  weir.Outcome
	}{
		"two messages": {2, nil, "RERER", weir.Success},
		"none":         {0, nil, "R", weir.Ignore},
		"broken off":   {1, status.Error(codes.Internal, ""), "RER", weir.Failure},
		"unavailable":  {0, status.Error(codes.Unavailable, ""), "R", weir.Overload},
	} {
		var gate gatetest.Recorder
		listen(t.Context(), serveAny(t, &gate, func(stream grpc.ServerStream) error {
			err := errors.Join(stream.RecvMsg(&testpb.Empty{}), stream.SendHeader(nil))
			for range c.messages {
				err = errors.Join(err, stream.SendMsg(&testpb.Empty{}))
			}
			assert.Equal(t, 1, gate.InFlight())
			return cmp.Or(err, c.err)
		}), "/acme.Chat/Talk")
		gate.Await(t, c.outcome)
		assert.Equal(t, c.events, gate.Events(), name)
		assert.Equal(t, "/acme.Chat/Talk", gate.Requests()[0].Route)
	}
}

type quietStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s quietStream) Context() context.Context { return s.ctx }

func TestAServersStreamThatIsCutShort(t *testing.T) {
	var gate gatetest.Recorder
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	i, info := grpclimit.StreamServerInterceptor(&gate), &grpc.StreamServerInfo{FullMethod: "/acme.Chat/Watch"}
	require.Error(t, i(t, quietStream{ctx: ctx}, info, func(_ any, s grpc.ServerStream) error { return hang(s.Context()) }))
	assert.Panics(t, func() {
		_ = i(t, quietStream{ctx: t.Context()}, info, func(any, grpc.ServerStream) error { panic("broken") })
	})
	gate.Await(t, weir.Ignore, weir.Failure)
}

func TestAMadeUpMethodIsNoRoute(t *testing.T) {
	var gate gatetest.Recorder
	client := serveAny(t, &gate, func(grpc.ServerStream) error { return status.Error(codes.Unimplemented, "") })
	for range 5 {
		listen(t.Context(), client, "/alice/hunter2")
	}
	assert.Equal(t, "(other)", gate.Requests()[4].Route)
}

func TestAServerTiesItsCallsToItsRequest(t *testing.T) {
	for kind, call := range rpctest.Kinds {
		for _, trusted := range []bool{false, true} {
			var server, client gatetest.Recorder
			store := dial(t, serve(t, full, succeed), &client)
			front := rpctest.Dial(t, serve(t, &server, func(ctx context.Context) error {
				return status.Error(codes.Internal, store.Unary(ctx).Error())
			}, grpclimit.WithTrust(func(grpclimit.Call) bool { return trusted })))
			var trailer metadata.MD
			require.Error(t, call(front, metadata.AppendToOutgoingContext(t.Context(), "weir-origin", "2a"), grpc.Trailer(&trailer)))

			server.Await(t, weir.Overload)
			assert.Equal(t, trusted, server.Requests()[0].Nested, kind)
			assert.Equal(t, trusted, client.Requests()[0].Origin == 0x2a, kind)
			assert.Equal(t, trusted, trailer["weir-overload"] != nil, kind)
		}
	}
}
