package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// inProcess sends requests straight to h.
func inProcess(h http.HandlerFunc) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		h(w, r)
		return w.Result(), nil
	}
}

func withBody(length int64, body io.Reader) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, ContentLength: length, Body: io.NopCloser(body)}, nil
	}
}

func newGet(ctx context.Context, url string) *http.Request {
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	return r
}

// fetch reads and closes the response.
func fetch(ctx context.Context, transport http.RoundTripper, url string) error {
	resp, err := transport.RoundTrip(newGet(ctx, url))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func TestTransportJudgesByStatus(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		want       weir.Outcome
	}{
		{200, "", weir.Success}, {202, "5", weir.Success}, {404, "", weir.Ignore}, {500, "", weir.Failure},
		{429, "", weir.Ignore}, {503, "", weir.Overload}, {504, "", weir.Overload}, {403, "5", weir.Ignore}, {500, "5", weir.Overload},
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			require.NoError(t, fetch(t.Context(), httplimit.Transport(&gate, inProcess(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", c.retryAfter)
				w.WriteHeader(c.status)
			})), "http://api:81/"))
			assert.Equal(t, []weir.Request{{Key: "api:81", Route: "GET /"}}, gate.Requests())
			assert.Equal(t, []weir.Outcome{c.want}, gate.Outcomes(), c)
		})
	}
}

func TestTransportJudgesErrors(t *testing.T) {
	var gate gatetest.Recorder
	hanging := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), false)
	transport := httplimit.Transport(&gate, nil)

	_, err := (&http.Client{Transport: transport, Timeout: 20 * time.Millisecond}).Get(hanging.URL) //nolint:bodyclose // there is none
	require.Error(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(time.Millisecond, cancel)
	require.ErrorIs(t, fetch(ctx, transport, hanging.URL), context.Canceled)
	require.Error(t, fetch(t.Context(), transport, "unknown://api/"))
	inner := httplimit.Transport(gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)}, nil)
	require.ErrorIs(t, fetch(t.Context(), httplimit.Transport(&gate, inner), hanging.URL), weir.ErrRejected)
	assert.Panics(t, func() { _ = fetch(t.Context(), httplimit.Transport(&gate, inProcess(nil)), hanging.URL) })
	gate.Await(t, weir.Overload, weir.Ignore, weir.Failure, weir.Unused, weir.Failure)
}

func TestBodyHoldsTheSlotUntilItEnds(t *testing.T) {
	const size = 1 << 20
	for _, length := range []int64{size, -1} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			body, server := io.Pipe()
			go func() {
				for range 4 {
					time.Sleep(50 * time.Millisecond)
					assert.Equal(t, 1, gate.InFlight())
					_, _ = server.Write(make([]byte, size/4))
				}
				server.Close()
			}()
			resp, err := httplimit.Transport(&gate, withBody(length, body)).RoundTrip(newGet(t.Context(), "http://api/"))
			require.NoError(t, err)
			defer resp.Body.Close()
			got, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			assert.Len(t, got, size)
			assert.Equal(t, []weir.Outcome{weir.Success}, gate.Outcomes())
		})
	}
}

func TestEveryEndOfABodyFreesTheSlot(t *testing.T) {
	read := func(body io.ReadCloser) { _, _ = io.ReadAll(body) }
	for name, c := range map[string]struct {
		length int64
		body   io.Reader
		use    func(io.ReadCloser)
		want   weir.Outcome
	}{
		"closed unread":  {2, strings.NewReader("ok"), func(b io.ReadCloser) { b.Close() }, weir.Success},
		"last byte read": {2, strings.NewReader("ok"), func(b io.ReadCloser) { _, _ = b.Read(make([]byte, 2)) }, weir.Success},
		"broken":         {2, iotest.ErrReader(io.ErrUnexpectedEOF), read, weir.Failure},
		"slow server":    {2, slowPeer{delay: time.Minute}, read, weir.Success},
		"unknown length": {-1, slowPeer{delay: time.Minute}, read, weir.Success},
		"forgotten":      {2, strings.NewReader("ok"), func(io.ReadCloser) { time.Sleep(time.Minute) }, weir.Ignore},
		"slow caller": {2, strings.NewReader("ok"), func(b io.ReadCloser) {
			time.Sleep(100 * time.Millisecond)
			read(b)
		}, weir.Ignore},
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			resp, err := httplimit.Transport(&gate, withBody(c.length, c.body)).RoundTrip(newGet(t.Context(), "http://api/"))
			require.NoError(t, err)
			defer resp.Body.Close()
			c.use(resp.Body)
			assert.Equal(t, []weir.Outcome{c.want}, gate.Outcomes(), name)
		})
	}
}

func TestSlowSourceOfARequestIsNotLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		client := http.Client{Transport: httplimit.Transport(&gate, inProcess(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
		}))}
		resp, err := client.Post("http://api/", "text/plain", slowPeer{delay: time.Second})
		require.NoError(t, err)
		resp.Body.Close()
		gate.Await(t, weir.Ignore)
	})
}

func TestEmptyBodyNeedsNoClosing(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var gate gatetest.Recorder
		server := serve(t, answering(http.StatusNoContent), http2)
		resp, err := httplimit.Transport(&gate, server.Client().Transport).RoundTrip(newGet(t.Context(), server.URL))
		require.NoError(t, err)
		assert.Equal(t, []weir.Outcome{weir.Success}, gate.Outcomes())
		resp.Body.Close()
	}
}

type closeCounter struct {
	io.Reader
	roundTripper
	closed int
}

func (c *closeCounter) Close() error          { c.closed++; return nil }
func (c *closeCounter) CloseIdleConnections() { c.closed++ }

func TestTransportKeepsTheRoundTripperContract(t *testing.T) {
	var body, base closeCounter
	client := http.Client{Transport: httplimit.Transport(gatetest.Refusing{Err: weir.Reject(weir.OverRate, time.Second)}, &base)}
	_, err := client.Post("http://api/", "text/plain", &body) //nolint:bodyclose // there is none
	rejection, ok := errors.AsType[*weir.Rejection](err)
	require.True(t, ok)
	assert.Equal(t, time.Second, rejection.RetryAfter())
	assert.Equal(t, 1, body.closed)
	client.CloseIdleConnections()
	assert.Equal(t, 1, base.closed)
}

func TestPriorityAndTenantPassAlongOnlyWhereTrusted(t *testing.T) {
	const tenant = "Zoë & Co\r\nX-Injected: 100%"
	all := httplimit.WithTrust(func(*http.Request) bool { return true })
	for name, c := range map[string]struct {
		client, server []httplimit.Option
		want           weir.Request
	}{
		"both trust":    {[]httplimit.Option{all}, []httplimit.Option{all}, weir.Request{Priority: weir.Critical, Tenant: tenant}},
		"server trusts": {nil, []httplimit.Option{all}, weir.Request{Priority: weir.Critical}},
		"client trusts": {[]httplimit.Option{all}, nil, weir.Request{}},
	} {
		var back gatetest.Recorder
		backend := serve(t, guarded(&back, func(_ http.ResponseWriter, r *http.Request) {
			assert.Equal(t, c.want.Priority, weir.PriorityFrom(r.Context()), name)
		}, c.server...), false)
		transport := httplimit.Transport(weir.Chain(), nil, c.client...)
		get(t.Context(), guarded(weir.Chain(), func(_ http.ResponseWriter, r *http.Request) {
			assert.NoError(t, fetch(r.Context(), transport, backend.URL))
		}, httplimit.WithRequest(func(*http.Request, weir.Request) weir.Request {
			return weir.Request{Priority: weir.Critical, Tenant: tenant}
		})), "/")
		got := back.Requests()[0]
		assert.Equal(t, c.want, weir.Request{Priority: got.Priority, Tenant: got.Tenant}, name)
	}
}

func TestProxyDoesNotPassOnAnUntrustedClaim(t *testing.T) {
	var back gatetest.Recorder
	backend := guarded(&back, answering(200), httplimit.WithTrust(func(*http.Request) bool { return true }))
	r := newGet(t.Context(), "http://api/")
	r.Header.Set(httplimit.PriorityHeader, "critical")
	r.Header.Set(httplimit.TenantHeader, "victim")
	resp, err := httplimit.Transport(weir.Chain(), inProcess(backend.ServeHTTP)).RoundTrip(r)
	require.NoError(t, err)
	resp.Body.Close()
	assert.Len(t, r.Header, 2, "the request is the caller's")

	r.Header.Set(httplimit.PriorityHeader, "utmost")
	r.Header.Set(httplimit.TenantHeader, strings.Repeat("x", 2000))
	backend.ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, []weir.Request{{Route: "GET /"}, {Route: "GET /"}}, back.Requests())
}

func TestOneHostsPushbackDoesNotCutAnother(t *testing.T) {
	for _, keyed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var gate weir.Gate = newLimiter(t, adaptive.Config{})
			if keyed {
				perHost, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return adaptive.New(adaptive.Config{}) }})
				require.NoError(t, err)
				gate = weir.Chain(new(gatetest.Recorder), perHost)
			}
			var reached [2]atomic.Int64
			transport := httplimit.Transport(gate, inProcess(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Host == "refusing" {
					reached[0].Add(1)
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				reached[1].Add(1)
				time.Sleep(50 * time.Millisecond)
			}))
			var callers sync.WaitGroup
			for range 2000 {
				callers.Go(func() { _ = fetch(t.Context(), transport, "http://refusing/") })
				callers.Go(func() { _ = fetch(t.Context(), transport, "http://healthy/") })
				time.Sleep(2 * time.Millisecond)
			}
			callers.Wait()
			assert.Less(t, reached[0].Load(), int64(50))
			assert.Equal(t, int64(2000), reached[1].Load())
			assert.Equal(t, keyed, gate.(weir.Reporter).Stats().Completed[weir.Overload] > 1)
		})
	}
}

func TestBackoffPassesOnTheWaitThatTheServerAskedFor(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Sat, 01 Jan 2000 00:00:30 GMT": 30 * time.Second, "Fri, 31 Dec 1999 00:00:00 GMT": 0,
		"3600": time.Minute, "99999999999999999999999": 0, "-1": 0, "soon": 0,
	} {
		synctest.Test(t, func(t *testing.T) {
			base := inProcess(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", text)
				w.WriteHeader(http.StatusServiceUnavailable)
			})
			backingOff, insisting := httplimit.Transport(weir.Chain(), base), httplimit.Transport(weir.Chain(), base, httplimit.WithoutBackoff())
			var last error
			for range 100 {
				require.NoError(t, fetch(t.Context(), insisting, "http://api/"))
				if err := fetch(t.Context(), backingOff, "http://api/"); err != nil {
					last = err
				}
			}
			assert.Equal(t, weir.Reject(weir.Backoff, want), last, text)
		})
	}
}

func TestManyHostsLeaveMemoryBounded(t *testing.T) {
	heap := func() int64 {
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	transport := httplimit.Transport(weir.Chain(), roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: http.NoBody}, nil
	}))
	before := heap()
	for i := range 30_000 {
		require.NoError(t, fetch(t.Context(), transport, fmt.Sprintf("http://host%d/", i)))
	}
	assert.Less(t, heap()-before, int64(8<<20))
	runtime.KeepAlive(transport)
}
