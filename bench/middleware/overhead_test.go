package main

import (
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/grpclimit"
	"github.com/weir/weir/middleware/httplimit"
)

var callers = flag.Int("callers", 1, "goroutines for each core")

func newLimiter(b *testing.B, c adaptive.Config) *adaptive.Limiter {
	l, err := adaptive.New(c)
	require.NoError(b, err)
	return l
}

// race times each side on every core. A side returns one goroutine's call, which
// reports whether it ended as intended; the share that did not is shown.
func race[T any](b *testing.B, ours, theirs T, caller func(T) func() bool) {
	for i, side := range []T{ours, theirs} {
		b.Run([]string{"weir", "failsafe"}[i], func(b *testing.B) {
			b.ReportAllocs()
			var astray atomic.Int64
			b.SetParallelism(*callers)
			b.RunParallel(func(pb *testing.PB) {
				for call := caller(side); pb.Next(); {
					if !call() {
						astray.Add(1)
					}
				}
			})
			b.ReportMetric(100*float64(astray.Load())/float64(b.N), "%astray")
		})
	}
}

type discard struct {
	header http.Header
	status int
	_      [64]byte // keeps two goroutines' writers off one cache line
}

func (d *discard) Header() http.Header       { return d.header }
func (d *discard) WriteHeader(status int)    { d.status = status }
func (*discard) Write(p []byte) (int, error) { return len(p), nil }

func serving(admitted bool, body string) func(http.Handler) func() bool {
	return func(h http.Handler) func() bool {
		w, r, reader := &discard{header: http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil), new(strings.Reader)
		if body != "" {
			r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(reader), int64(len(body))
		}
		return func() bool {
			reader.Reset(body)
			h.ServeHTTP(w, r)
			return (w.status == http.StatusOK) == admitted
		}
	}
}

func benchmarkHandler(b *testing.B, h http.HandlerFunc, body string) {
	race(b,
		httplimit.Middleware(newLimiter(b, adaptive.Config{}))(h),
		failsafehttp.NewHandler(h, adaptivelimiter.NewWithDefaults[*http.Response]()), //nolint:bodyclose // only a type
		serving(true, body))
}

func BenchmarkHTTPServer(b *testing.B) {
	benchmarkHandler(b, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) }, "")
}

func BenchmarkHTTPServerWithBody(b *testing.B) {
	benchmarkHandler(b, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusOK)
	}, `{"item": 42}`)
}

func BenchmarkHTTPRefusal(b *testing.B) {
	ours := newLimiter(b, adaptive.Config{Algorithm: adaptive.Fixed(1)})
	_, err := ours.Acquire(b.Context(), weir.Request{})
	require.NoError(b, err)
	theirs := adaptivelimiter.NewBuilder[*http.Response]().WithLimits(1, 1, 1).Build() //nolint:bodyclose // only a type
	_, held := theirs.TryAcquirePermit()
	require.True(b, held)
	h := http.NotFoundHandler()
	race(b, httplimit.Middleware(ours)(h), failsafehttp.NewHandler(h, theirs), serving(false, ""))
}

type instantServer struct{}

func (instantServer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}

func BenchmarkHTTPClient(b *testing.B) {
	race(b,
		httplimit.Transport(newLimiter(b, adaptive.Config{}), instantServer{}),
		failsafehttp.NewRoundTripper(instantServer{}, adaptivelimiter.NewWithDefaults[*http.Response]()), //nolint:bodyclose // only a type
		func(t http.RoundTripper) func() bool {
			r := httptest.NewRequest(http.MethodGet, "http://localhost/", nil)
			return func() bool {
				resp, err := t.RoundTrip(r)
				if err != nil {
					return false
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				return resp.Body.Close() == nil
			}
		})
}

func BenchmarkGRPCServer(b *testing.B) {
	info := &grpc.UnaryServerInfo{FullMethod: "/shop.Cart/Get"}
	handler := func(_ context.Context, req any) (any, error) { return req, nil }
	race(b,
		grpclimit.UnaryServerInterceptor(newLimiter(b, adaptive.Config{})),
		failsafegrpc.NewUnaryServerInterceptor(adaptivelimiter.NewWithDefaults[any]()),
		func(intercept grpc.UnaryServerInterceptor) func() bool {
			return func() bool {
				_, err := intercept(context.Background(), info, info, handler)
				return err == nil
			}
		})
}

func BenchmarkGRPCClient(b *testing.B) {
	invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error { return nil }
	race(b,
		grpclimit.UnaryClientInterceptor(newLimiter(b, adaptive.Config{})),
		failsafegrpc.NewUnaryClientInterceptor(adaptivelimiter.NewWithDefaults[any]()),
		func(intercept grpc.UnaryClientInterceptor) func() bool {
			return func() bool { return intercept(context.Background(), "/shop.Cart/Get", nil, nil, nil, invoke) == nil }
		})
}

// BenchmarkGateAlone is the limiter's own part of each figure above.
func BenchmarkGateAlone(b *testing.B) {
	l := newLimiter(b, adaptive.Config{})
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			permit, _ := l.Acquire(context.Background(), weir.Request{})
			permit.Done(weir.Success)
		}
	})
}
