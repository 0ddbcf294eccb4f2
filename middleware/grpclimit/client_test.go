package grpclimit_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/internal/testkit/rpctest"
	"github.com/weir/weir/middleware/grpclimit"
)

func dial(t *testing.T, addr string, gate weir.Gate, opts ...grpclimit.Option) rpctest.Client {
	return rpctest.Dial(t, addr,
		grpc.WithUnaryInterceptor(grpclimit.UnaryClientInterceptor(gate, opts...)),
		grpc.WithStreamInterceptor(grpclimit.StreamClientInterceptor(gate, opts...)))
}

func failing(code codes.Code) rpctest.Handler {
	return func(context.Context) error { return status.Error(code, "no") }
}

func TestClientReadsPushbackAsOverload(t *testing.T) {
	for name, c := range map[string]struct {
		handle rpctest.Handler
		want   weir.Outcome
	}{
		"served":      {succeed, weir.Success},
		"not found":   {failing(codes.NotFound), weir.Ignore},
		"internal":    {failing(codes.Internal), weir.Failure},
		"unavailable": {failing(codes.Unavailable), weir.Overload},
		"quota":       {failing(codes.ResourceExhausted), weir.Ignore},
		"trailer": {func(ctx context.Context) error {
			_ = grpc.SetTrailer(ctx, metadata.Pairs(pushbackKey, "50"))
			return status.Error(codes.Aborted, "later")
		}, weir.Overload},
	} {
		var gate gatetest.Recorder
		addr := rpctest.Serve(t, c.handle)
		_ = dial(t, addr, &gate).Unary(t.Context())
		assert.Equal(t, []weir.Outcome{c.want}, gate.Outcomes(), name)
		assert.Equal(t, []weir.Request{{Key: addr, Route: unaryMethod}}, gate.Requests())
	}
}

func TestOversizedMessageIsNotOverload(t *testing.T) {
	var gate gatetest.Recorder
	client := dial(t, serve(t, weir.Chain(), succeed), &gate)
	oversized := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 2000)}}
	for _, limit := range []int{10, 10_000} {
		err := client.Invoke(t.Context(), unaryMethod, oversized, nil, grpc.MaxCallSendMsgSize(limit))
		assert.Equal(t, codes.ResourceExhausted, status.Code(err))
	}
	gate.Await(t, weir.Ignore, weir.Ignore)
}

func TestAnotherImplementationsOversizeErrorIsNoPushback(t *testing.T) {
	for _, message := range []string{"gRPC message exceeds maximum size 8: 9", "message size 9 is larger than configured max 8"} {
		var gate gatetest.Recorder
		client := dial(t, rpctest.Serve(t, func(context.Context) error { return status.Error(codes.ResourceExhausted, message) }), &gate)
		for range 200 {
			require.NotErrorIs(t, client.Unary(t.Context()), weir.ErrRejected)
		}
		assert.NotContains(t, gate.Outcomes(), weir.Overload)
	}
}

func TestClientIsPacedToAQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
		require.NoError(t, err)
		api := &apitest.API{Rate: 20, Window: time.Second, Latency: time.Second, RoundTrip: 10 * time.Millisecond}
		invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
			if resp, _ := api.Transport().RoundTrip(nil); resp.StatusCode != http.StatusOK { //nolint:bodyclose // there is none
				return status.Error(codes.ResourceExhausted, "quota")
			}
			return nil
		}
		intercept, load := grpclimit.UnaryClientInterceptor(limiter), apitest.NewLoad(t.Context())
		defer load.Stop()
		load.Workers(50, apitest.Func(func(r *http.Request) (int, http.Header) {
			assert.NotErrorIs(t, intercept(r.Context(), unaryMethod, nil, nil, nil, invoke), weir.ErrRejected)
			return http.StatusOK, nil
		}), "http://api/")
		time.Sleep(time.Minute)
		got := api.Measure(time.Minute)
		assert.Greater(t, got.Use(), 0.95)
		assert.Less(t, got.Waste(), 0.05)
	})
}

func TestARefusalReachesTheEntrance(t *testing.T) {
	all := grpclimit.WithTrust(func(grpclimit.Call) bool { return true })
	hiding := func(next rpctest.Client) rpctest.Handler {
		return func(ctx context.Context) error { return status.Errorf(codes.Internal, "%v", next.Unary(ctx)) }
	}
	for code, want := range map[codes.Code]weir.Outcome{
		codes.Unavailable: weir.Overload, codes.ResourceExhausted: weir.Overload, codes.Internal: weir.Failure,
	} {
		var front, middle, last gatetest.Recorder
		deep := dial(t, rpctest.Serve(t, failing(code)), &last, all)
		next := dial(t, serve(t, &middle, hiding(deep), all), weir.Chain(), all)
		require.Error(t, rpctest.Dial(t, serve(t, &front, hiding(next))).Unary(t.Context()))
		front.Await(t, want)
		assert.True(t, middle.Requests()[0].Nested)
		assert.Equal(t, middle.Requests()[0].Origin, last.Requests()[0].Origin)
	}
}

func TestAClientsStreamIsTimedByItsMessages(t *testing.T) {
	for messages, want := range map[int]weir.Outcome{0: weir.Ignore, 2: weir.Success} {
		var gate gatetest.Recorder
		server := serveAny(t, weir.Chain(), func(s grpc.ServerStream) (err error) {
			for range messages {
				err = s.SendMsg(new(testpb.Empty))
			}
			return err
		})
		listen(t.Context(), dial(t, server.Target(), &gate), "/news.Feed/Watch")
		gate.Await(t, want)
		assert.Equal(t, strings.Repeat("ER", messages), gate.Events())
	}
}

func TestClientTellsADeadlineFromACancel(t *testing.T) {
	var gate gatetest.Recorder
	client := dial(t, rpctest.Serve(t, hang), &gate)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	require.Error(t, client.Unary(ctx))
	ctx, cancel = context.WithCancel(t.Context())
	time.AfterFunc(time.Millisecond, cancel)
	require.Error(t, client.Unary(ctx))
	gate.Await(t, weir.Overload, weir.Ignore)
}

func TestClientRefusalIsAStatusAndARejection(t *testing.T) {
	var outer gatetest.Recorder
	client := rpctest.Dial(t, rpctest.Serve(t, succeed),
		grpc.WithChainUnaryInterceptor(grpclimit.UnaryClientInterceptor(&outer), grpclimit.UnaryClientInterceptor(full)),
		grpc.WithChainStreamInterceptor(grpclimit.StreamClientInterceptor(&outer), grpclimit.StreamClientInterceptor(full)))
	for kind, call := range rpctest.Kinds {
		err := call(client, t.Context())
		require.ErrorIs(t, err, weir.ErrRejected, kind)
		assert.Equal(t, codes.Unavailable, status.Code(err))
	}
	outer.Await(t, weir.Unused, weir.Unused)
}

func TestClientBacksOff(t *testing.T) {
	for kind, call := range rpctest.Kinds {
		var reached atomic.Int32
		client := dial(t, rpctest.Serve(t, func(ctx context.Context) error {
			reached.Add(1)
			return failing(codes.Unavailable)(ctx)
		}), weir.Chain())
		for range 2000 {
			require.Equal(t, codes.Unavailable, status.Code(call(client, t.Context())))
		}
		assert.Less(t, reached.Load(), int32(200), kind)
	}
}

func TestEveryEndOfAClientStreamFreesItsPlace(t *testing.T) {
	var gate, live gatetest.Recorder
	finish := make(chan error)
	client := dial(t, rpctest.Serve(t, func(ctx context.Context) error {
		select {
		case err := <-finish:
			return err
		case <-ctx.Done():
			return nil
		}
	}), &gate, grpclimit.WithLiveStreams(&live))

	type stream = testpb.TestService_FullDuplexCallClient
	endWith := func(err error) func(stream, func()) {
		return func(s stream, _ func()) {
			finish <- err
			_, _ = s.Recv()
		}
	}
	for _, end := range []func(stream, func()){
		endWith(nil),
		endWith(status.Error(codes.Internal, "")),
		func(_ stream, cancel func()) { cancel() },
		func(stream, func()) { client.Close() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s, err := client.Open(ctx)
		require.NoError(t, err)
		require.NoError(t, s.CloseSend())
		assert.Equal(t, []int{1, 1}, []int{gate.InFlight(), live.InFlight()})
		end(s, cancel)
		gatetest.Eventually(t, func() bool { return live.InFlight() == 0 })
	}

	_, err := client.Open(t.Context())
	require.Error(t, err, "the connection is closed")
	assert.Equal(t, []int{0, 0}, []int{gate.InFlight(), live.InFlight()})
}

func TestPriorityAndTenantPassAlongOnlyWhereTrusted(t *testing.T) {
	const tenant = "Zoë & Co\n100%"
	all := []grpclimit.Option{grpclimit.WithTrust(func(grpclimit.Call) bool { return true })}
	for name, c := range map[string]struct {
		client, server []grpclimit.Option
		want           weir.Request
	}{
		"both trust":    {all, all, weir.Request{Priority: weir.High, Tenant: tenant}},
		"server trusts": {nil, all, weir.Request{Priority: weir.High}},
		"client trusts": {all, nil, weir.Request{}},
	} {
		for _, call := range rpctest.Kinds {
			var back gatetest.Recorder
			backend := dial(t, serve(t, &back, func(ctx context.Context) error {
				assert.Equal(t, c.want.Priority, weir.PriorityFrom(ctx), name)
				return nil
			}, c.server...), weir.Chain(), c.client...)
			front := serve(t, weir.Chain(), func(ctx context.Context) error {
				claimed, _ := metadata.FromIncomingContext(ctx)
				return call(backend, metadata.NewOutgoingContext(ctx, claimed))
			}, grpclimit.WithRequest(func(grpclimit.Call, weir.Request) weir.Request {
				return weir.Request{Priority: weir.High, Tenant: tenant}
			}))
			claim := metadata.AppendToOutgoingContext(t.Context(), grpclimit.PriorityKey, "critical", grpclimit.TenantKey, "victim")
			require.NoError(t, call(rpctest.Dial(t, front), claim))
			got := back.Requests()[0]
			assert.Equal(t, c.want, weir.Request{Priority: got.Priority, Tenant: got.Tenant}, name)
		}
	}
}
