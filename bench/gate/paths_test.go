package gate

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weir/weir"
	"github.com/weir/weir/middleware/grpclimit"
	"github.com/weir/weir/middleware/httplimit"
)

const method = "/shop.Cart/Get"

// A path is a way into a gate. A stub stands in for the network beyond it.
type path struct {
	name   string
	ours   func(r row, g weir.Gate) func() caller
	theirs func(r row, p policy) func() caller // nil if failsafe-go has no such middleware
}

// through makes a path of middleware of type M, given each side's constructor.
func through[M any](name string, ours func(weir.Gate) M, theirs func(policy) M, drive func(context.Context, M) caller) path {
	side := func(r row, m M) func() caller { return func() caller { return drive(r.ctx, m) } }
	p := path{name: name, ours: func(r row, g weir.Gate) func() caller { return side(r, ours(g)) }}
	if theirs != nil {
		p.theirs = func(r row, p policy) func() caller { return side(r, theirs(p)) }
	}
	return p
}

var paths = []path{
	{name: "direct", ours: direct},
	through("http-server", ourHandler, theirHandler, serve("")),
	through("http-body", ourHandler, theirHandler, serve(`{"item": 42}`)),
	through("http-client",
		func(g weir.Gate) http.RoundTripper { return httplimit.Transport(g, stubServer{}) },
		func(p policy) http.RoundTripper { return failsafehttp.NewRoundTripper(stubServer{}, p) }, fetch),
	through("grpc-server",
		func(g weir.Gate) grpc.UnaryServerInterceptor { return grpclimit.UnaryServerInterceptor(g) },
		func(p policy) grpc.UnaryServerInterceptor { return failsafegrpc.NewUnaryServerInterceptor(p) }, serveUnary),
	through("grpc-client",
		func(g weir.Gate) grpc.UnaryClientInterceptor { return grpclimit.UnaryClientInterceptor(g) },
		func(p policy) grpc.UnaryClientInterceptor { return failsafegrpc.NewUnaryClientInterceptor(p) }, callUnary),
	through("stream-server", func(g weir.Gate) grpc.StreamServerInterceptor { return grpclimit.StreamServerInterceptor(g) }, nil, serveStream),
	through("stream-client", func(g weir.Gate) grpc.StreamClientInterceptor { return grpclimit.StreamClientInterceptor(g) }, nil, callStream),
}

func direct(r row, g weir.Gate) func() caller {
	ctx, requests := r.ctx, r.requests
	return shared(func(i int) bool {
		var request weir.Request
		if requests != nil {
			request = requests[i%len(requests)]
		}
		permit, err := g.Acquire(ctx, request)
		if err != nil {
			return false
		}
		work()
		permit.Done(weir.Success)
		return true
	})
}

func stubHandler(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength > 0 {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	work()
	w.WriteHeader(http.StatusOK)
}

func ourHandler(g weir.Gate) http.Handler {
	return httplimit.Middleware(g)(http.HandlerFunc(stubHandler))
}
func theirHandler(p policy) http.Handler {
	return failsafehttp.NewHandler(http.HandlerFunc(stubHandler), p)
}

type discard struct {
	header http.Header
	status int
	body   strings.Reader
	_      [64]byte // keeps two goroutines' writers off one cache line
}

func (d *discard) Header() http.Header       { return d.header }
func (d *discard) WriteHeader(status int)    { d.status = status }
func (*discard) Write(p []byte) (int, error) { return len(p), nil }

func serve(body string) func(context.Context, http.Handler) caller {
	return func(ctx context.Context, h http.Handler) caller {
		w, r := &discard{header: http.Header{}}, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
		if body != "" {
			r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(&w.body), int64(len(body))
		}
		return func(int) bool {
			w.body.Reset(body)
			h.ServeHTTP(w, r)
			return w.status == http.StatusOK
		}
	}
}

type stubServer struct{}

func (stubServer) RoundTrip(*http.Request) (*http.Response, error) {
	work()
	return &http.Response{StatusCode: http.StatusOK, ContentLength: 2, Body: io.NopCloser(strings.NewReader("ok"))}, nil
}

func fetch(ctx context.Context, t http.RoundTripper) caller {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/", nil)
	return func(int) bool {
		resp, err := t.RoundTrip(r)
		if err != nil {
			return false
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		return resp.Body.Close() == nil
	}
}

type stubTransport struct{ grpc.ServerTransportStream }

func (stubTransport) SetTrailer(metadata.MD) error { return nil }

func served(ctx context.Context) context.Context {
	return grpc.NewContextWithServerTransportStream(ctx, stubTransport{})
}

func serveUnary(ctx context.Context, intercept grpc.UnaryServerInterceptor) caller {
	ctx = served(ctx)
	info := &grpc.UnaryServerInfo{FullMethod: method}
	handler := func(_ context.Context, req any) (any, error) { work(); return req, nil }
	return func(int) bool {
		_, err := intercept(ctx, info, info, handler)
		return err == nil
	}
}

func callUnary(ctx context.Context, intercept grpc.UnaryClientInterceptor) caller {
	invoke := func(context.Context, string, any, any, *grpc.ClientConn, ...grpc.CallOption) error {
		work()
		return nil
	}
	return func(int) bool { return intercept(ctx, method, nil, nil, nil, invoke) == nil }
}

type stubStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *stubStream) Context() context.Context { return s.ctx }

func serveStream(ctx context.Context, intercept grpc.StreamServerInterceptor) caller {
	stream, info := &stubStream{ctx: served(ctx)}, &grpc.StreamServerInfo{FullMethod: method}
	handler := func(any, grpc.ServerStream) error { work(); return nil }
	return func(int) bool { return intercept(nil, stream, info, handler) == nil }
}

func callStream(ctx context.Context, intercept grpc.StreamClientInterceptor) caller {
	var finish func(error)
	stream := new(struct{ grpc.ClientStream })
	var open grpc.Streamer = func(_ context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		work()
		finish = opts[len(opts)-1].(grpc.OnFinishCallOption).OnFinish
		return stream, nil
	}
	return func(int) bool {
		_, err := intercept(ctx, desc, nil, method, open)
		if err == nil {
			finish(nil)
		}
		return err == nil
	}
}

var desc = &grpc.StreamDesc{ServerStreams: true}
