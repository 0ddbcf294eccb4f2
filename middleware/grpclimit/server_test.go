package grpclimit_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/internal/testkit/rpctest"
	"github.com/weir/weir/middleware/grpclimit"
)

const (
	pushbackKey = "grpc-retry-pushback-ms"
	unaryMethod = testpb.TestService_UnaryCall_FullMethodName
)

var full = gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)}

func fixed(t *testing.T, limit int) *adaptive.Limiter {
	l, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(limit)})
	require.NoError(t, err)
	return l
}

func succeed(context.Context) error { return nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func serve(t *testing.T, gate weir.Gate, handle rpctest.Handler, opts ...grpclimit.Option) string {
	return rpctest.Serve(t, handle, grpc.MaxRecvMsgSize(1000),
		grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(gate, opts...)),
		grpc.StreamInterceptor(grpclimit.StreamServerInterceptor(gate, opts...)))
}

// intercept runs handle beneath a server's interceptor, with no network.
func intercept(ctx context.Context, i grpc.UnaryServerInterceptor, handle rpctest.Handler) error {
	_, err := i(ctx, "message", &grpc.UnaryServerInfo{FullMethod: unaryMethod},
		func(ctx context.Context, _ any) (any, error) { return nil, handle(ctx) })
	return err
}

func TestServerJudgesByCode(t *testing.T) {
	for err, want := range map[error]weir.Outcome{
		nil:                                     weir.Success,
		status.Error(codes.InvalidArgument, ""): weir.Ignore,
		status.Error(codes.NotFound, ""):        weir.Ignore,
		status.Error(codes.ResourceExhausted, ""): weir.Ignore,
		context.Canceled:                         weir.Ignore,
		status.Error(codes.Internal, ""):         weir.Failure,
		errors.New("plain"):                      weir.Failure,
		status.Error(codes.Unavailable, ""):      weir.Overload,
		status.Error(codes.DeadlineExceeded, ""): weir.Overload,
		context.DeadlineExceeded:                 weir.Overload,
	} {
		var gate gatetest.Recorder
		assert.Equal(t, err, intercept(t.Context(), grpclimit.UnaryServerInterceptor(&gate), func(context.Context) error { return err }))
		assert.Equal(t, []weir.Outcome{want}, gate.Outcomes(), err)
		assert.Equal(t, []weir.Request{{Key: unaryMethod, Route: unaryMethod}}, gate.Requests())
	}
}

func TestServerJudgesCallsThatAreCutShort(t *testing.T) {
	var gate gatetest.Recorder
	i := grpclimit.UnaryServerInterceptor(&gate)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, intercept(ctx, i, func(context.Context) error { cancel(); return nil }))
	ctx, cancel = context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	require.Error(t, intercept(ctx, i, hang))
	assert.PanicsWithValue(t, "broken", func() { _ = intercept(t.Context(), i, func(context.Context) error { panic("broken") }) })
	require.ErrorIs(t, intercept(t.Context(), i, func(ctx context.Context) error {
		return intercept(ctx, grpclimit.UnaryServerInterceptor(full), succeed)
	}), weir.ErrRejected)
	gate.Await(t, weir.Ignore, weir.Overload, weir.Failure, weir.Unused)
}

func TestRefusalHasACodeAndOneJitteredPushback(t *testing.T) {
	for _, c := range []struct {
		err         error
		code        codes.Code
		least, most int
	}{
		{weir.Reject(weir.AtLimit, 0), codes.Unavailable, 100, 200},
		{weir.Reject(weir.OverQuota, 2*time.Second), codes.ResourceExhausted, 2000, 2500},
		{weir.Reject(weir.SoldOut, 0), codes.ResourceExhausted, -1, -1},
	} {
		client := rpctest.Dial(t, serve(t, gatetest.Refusing{Err: c.err}, succeed))
		for kind, call := range rpctest.Kinds {
			seen := map[int]bool{}
			for range 20 {
				var trailer metadata.MD
				require.Equal(t, c.code, status.Code(call(client, t.Context(), grpc.Trailer(&trailer))), kind)
				require.Len(t, trailer[pushbackKey], 1)
				millis, err := strconv.Atoi(trailer[pushbackKey][0])
				require.NoError(t, err)
				assert.True(t, c.least <= millis && millis <= c.most, "%v: %d ms", c.err, millis)
				seen[millis] = true
			}
			assert.Equal(t, c.least < c.most, len(seen) > 1)
		}
	}
}

func TestBrokenGateIsAnErrorThatTellsNothing(t *testing.T) {
	err := rpctest.Dial(t, serve(t, gatetest.Refusing{Err: errors.New("secret")}, succeed)).Unary(t.Context())
	assert.Equal(t, codes.Internal, status.Code(err))
	assert.NotContains(t, err.Error(), "secret")
}

type refusesOnce struct{ asked atomic.Int32 }

func (g *refusesOnce) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	if g.asked.Add(1) == 1 {
		return weir.Permit{}, weir.Reject(weir.AtLimit, 150*time.Millisecond)
	}
	return weir.Permit{}, nil
}

func TestRetryPolicyObeysThePushback(t *testing.T) {
	for kind, call := range rpctest.Kinds {
		client := rpctest.Dial(t, serve(t, new(refusesOnce), succeed), rpctest.Retrying("3600s"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		require.NoError(t, call(client, ctx), kind)
		assert.GreaterOrEqual(t, time.Since(start), 150*time.Millisecond)
	}
}

func TestHealthChecksAreExempt(t *testing.T) {
	client := healthpb.NewHealthClient(dial(t, serve(t, full, succeed), full))
	_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	watch, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	_, err = watch.Recv()
	require.NoError(t, err)
}

func TestDoomedCallsLeakNoSlot(t *testing.T) {
	gate := fixed(t, 10_000)
	live := grpclimit.WithLiveStreams(gate)
	client := dial(t, serve(t, gate, hang, live), gate, live, grpclimit.WithoutBackoff())
	oversized := &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, 2000)}}
	var callers sync.WaitGroup
	for range 10 {
		callers.Go(func() {
			for i := range 50 {
				for _, call := range rpctest.Kinds {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*20*time.Microsecond)
					assert.NotEqual(t, codes.OK, status.Code(call(client, ctx)))
					cancel()
				}
				assert.Equal(t, codes.Unimplemented, status.Code(client.Invoke(t.Context(), "/no.Such/Method", oversized, nil)))
				assert.Equal(t, codes.ResourceExhausted, status.Code(client.Invoke(t.Context(), unaryMethod, oversized, nil)))
			}
		})
	}
	callers.Wait()
	gatetest.Eventually(t, func() bool { return gate.Stats().InFlight == 0 })
	assert.GreaterOrEqual(t, gate.Stats().Admitted, uint64(1000))
}

func TestIdleStreamsHoldTheirSlotsAndHaveTheirOwnCap(t *testing.T) {
	const streams = 200
	var gate gatetest.Recorder
	var open atomic.Int32
	live := fixed(t, streams)
	client := rpctest.Dial(t, serve(t, &gate, func(ctx context.Context) error {
		open.Add(1)
		return hang(ctx)
	}, grpclimit.WithLiveStreams(live)))
	ctx, cancel := context.WithCancel(t.Context())
	for range streams {
		_, err := client.Open(ctx)
		require.NoError(t, err)
	}
	gatetest.Eventually(t, func() bool { return open.Load() == streams })
	assert.Equal(t, streams, gate.InFlight())
	assert.Equal(t, codes.Unavailable, status.Code(client.Stream(ctx)))

	cancel()
	gatetest.Eventually(t, func() bool { return live.Stats().InFlight == 0 })
	assert.NotContains(t, gate.Outcomes(), weir.Success)
	assert.Zero(t, live.Stats().Latency.Seconds)
}

func TestRefusedStreamGivesBackItsPlace(t *testing.T) {
	var live gatetest.Recorder
	option := grpclimit.WithLiveStreams(&live)
	addr := serve(t, full, succeed, option)
	require.Error(t, rpctest.Dial(t, addr).Stream(t.Context()))
	require.Error(t, dial(t, addr, full, option).Stream(t.Context()))
	live.Await(t, weir.Unused, weir.Unused)
}

func TestServerOptions(t *testing.T) {
	var gate gatetest.Recorder
	require.NoError(t, intercept(t.Context(), grpclimit.UnaryServerInterceptor(&gate,
		grpclimit.WithKey(func(c grpclimit.Call) string { return c.Message.(string) }),
		grpclimit.WithRoute(func(grpclimit.Call) string { return "carts" }),
		grpclimit.WithClassifier(func(r grpclimit.Result) weir.Outcome {
			assert.Equal(t, weir.Success, r.Outcome)
			return weir.Failure
		})), succeed))
	assert.Equal(t, []weir.Request{{Key: "message", Route: "carts"}}, gate.Requests())
	gate.Await(t, weir.Failure)

	exempt := grpclimit.WithExempt(func(c grpclimit.Call) bool { return c.Method == unaryMethod })
	aborted := grpclimit.WithRefusal(func(grpclimit.Call, error) error { return status.Error(codes.Aborted, "") })
	client := rpctest.Dial(t, serve(t, full, succeed, exempt, aborted))
	require.NoError(t, client.Unary(t.Context()))
	assert.Equal(t, codes.Aborted, status.Code(client.Stream(t.Context())))
}

func TestServerAllocatesOnlyForTheCallsThatItMayMake(t *testing.T) {
	i, info := grpclimit.UnaryServerInterceptor(fixed(t, 1)), &grpc.UnaryServerInfo{FullMethod: unaryMethod}
	handler := func(_ context.Context, req any) (any, error) { return req, nil }
	assert.InDelta(t, tally.OneIf(record.Wanted()), testing.AllocsPerRun(1000, func() { _, _ = i(t.Context(), info, info, handler) }), 0)
}

type noTrailers struct{ grpc.ServerTransportStream }

func (noTrailers) SetTrailer(metadata.MD) error { return nil }

func TestRefusalDoesNotAllocate(t *testing.T) {
	call := grpclimit.Call{Context: grpc.NewContextWithServerTransportStream(t.Context(), noTrailers{})}
	for _, err := range []error{full.Err, weir.Reject(weir.OverRate, 100*time.Millisecond), weir.Reject(weir.SoldOut, 0)} {
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = grpclimit.Refuse(call, err) }), err)
	}
}

func TestRefusalsShareNothingThatDiffers(t *testing.T) {
	for _, wait := range []time.Duration{time.Second, time.Minute} {
		err := weir.Reject(weir.OverRate, wait)
		require.ErrorIs(t, grpclimit.Refuse(grpclimit.Call{Context: t.Context()}, err), err)
	}

	client := rpctest.Dial(t, serve(t, gatetest.Refusing{Err: weir.Reject(weir.SoldOut, 0)}, succeed,
		grpclimit.WithRefusal(func(c grpclimit.Call, err error) error {
			defer func() { _ = grpc.SetTrailer(c.Context, metadata.Pairs(pushbackKey, "later")) }()
			return grpclimit.Refuse(c, err)
		})))
	for range 2 {
		var trailer metadata.MD
		err := client.Unary(t.Context(), grpc.Trailer(&trailer))
		require.Error(t, err)
		assert.Equal(t, []string{"-1", "later"}, trailer[pushbackKey], "grpc-go must not write to the shared trailer")
	}
}
