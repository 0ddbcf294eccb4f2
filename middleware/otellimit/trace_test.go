package otellimit_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/grpclimit"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/middleware/otellimit"
)

func fixed(t *testing.T, queue adaptive.Queue) weir.Gate {
	limiter, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: queue})
	require.NoError(t, err)
	return limiter
}

func tracing() (*sdktrace.TracerProvider, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), spans
}

// marks returns the attributes of the nth span to end, with its name and last event's.
func marks(t *testing.T, spans *tracetest.SpanRecorder, n int) map[string]any {
	gatetest.Eventually(t, func() bool { return len(spans.Ended()) > n })
	span := spans.Ended()[n]
	all := map[string]any{"name": span.Name()}
	for _, event := range span.Events() {
		all["event"] = event.Name
	}
	for _, pair := range span.Attributes() {
		all[string(pair.Key)] = pair.Value.AsInterface()
	}
	return all
}

func TestMarksOnlyCallsThatWaitOrAreRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, spans := tracing()
		call := func(gate weir.Gate) weir.Permit {
			ctx, span := provider.Tracer("").Start(t.Context(), "job")
			defer span.End()
			permit, _ := gate.Acquire(ctx, weir.Request{Route: "load"})
			return permit
		}
		gate := otellimit.Trace("db", fixed(t, adaptive.Queue{MaxWait: time.Second}))
		first := call(gate)
		time.AfterFunc(250*time.Millisecond, func() { first.Done(weir.Ignore) })
		call(gate)
		call(gate)
		call(otellimit.Trace("db", gatetest.Refusing{Err: weir.RejectRoute(weir.AtLimit, "load", func() string { return "Because." })}))

		assert.Equal(t, map[string]any{"name": "job"}, marks(t, spans, 0))
		assert.Equal(t, map[string]any{"name": "job", "event": "weir.queued", "weir.gate": "db", "weir.route": "load", "weir.wait_seconds": 0.25}, marks(t, spans, 1))
		assert.Subset(t, marks(t, spans, 2), map[string]any{"event": "weir.refused", "weir.reason": "stale", "weir.wait_seconds": 1.0})
		assert.Subset(t, marks(t, spans, 3), map[string]any{"weir.reason": "at_limit", "weir.explanation": "Because."})
	})
}

func TestACallWithNoSpanAllocatesNothing(t *testing.T) {
	gate := otellimit.Trace("db", fixed(t, adaptive.Queue{}))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		permit, _ := gate.Acquire(context.Background(), weir.Request{})
		permit.Done(weir.Ignore)
	}))
}

func TestARefusedRequestKeepsItsRouteUnderOtelhttp(t *testing.T) {
	provider, spans := tracing()
	reader := sdkmetric.NewManualReader()
	gate, mux := fixed(t, adaptive.Queue{}), http.NewServeMux()
	mux.HandleFunc("GET /orders/{order}", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(otelhttp.NewHandler(httplimit.Middleware(otellimit.Trace("api", gate))(mux), "",
		otelhttp.WithTracerProvider(provider), otelhttp.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))))
	defer server.Close()
	get := func(n int) map[string]any {
		resp, err := server.Client().Get(server.URL + "/orders/7")
		require.NoError(t, err)
		resp.Body.Close()
		return marks(t, spans, n)
	}

	assert.Equal(t, "GET /orders/{order}", get(0)["name"])
	_, err := gate.Acquire(t.Context(), weir.Request{})
	require.NoError(t, err)
	refused := get(1)
	assert.Subset(t, refused, map[string]any{"name": "GET /orders/{order}", "weir.gate": "api", "weir.route": "GET /orders/{order}", "weir.reason": "at_limit"})
	var series []string
	for name := range collect(t, reader) {
		series = append(series, name)
	}
	assert.Regexp(t, `http_server_request_duration_seconds [^\n]*status_code=503 http.route=/orders/\{order\}`, strings.Join(series, "\n"))
}

func TestMarksARefusedCallUnderOtelgrpc(t *testing.T) {
	provider, spans := tracing()
	gate := otellimit.Trace("api", gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)})
	server := grpc.NewServer(
		grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithTracerProvider(provider))),
		grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(gate)))
	testpb.RegisterTestServiceServer(server, testpb.UnimplementedTestServiceServer{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	_, err = testpb.NewTestServiceClient(conn).EmptyCall(t.Context(), new(testpb.Empty))
	require.Equal(t, codes.Unavailable, status.Code(err))
	assert.Subset(t, marks(t, spans, 0), map[string]any{
		"name": "grpc.testing.TestService/EmptyCall", "weir.route": "/grpc.testing.TestService/EmptyCall", "weir.reason": "at_limit",
	})
}
