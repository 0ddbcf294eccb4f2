package httplimit_test

import (
	"bufio"
	"bytes"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

// patient keeps a loaded machine from turning a test's calls into streams.
var patient = httplimit.WithStreamAfter(time.Hour)

func serve(t *testing.T, h http.Handler, http2 bool) *httptest.Server {
	server := httptest.NewUnstartedServer(h)
	if server.EnableHTTP2 = http2; http2 {
		server.StartTLS()
	} else {
		server.Start()
	}
	t.Cleanup(server.Close)
	return server
}

func proxyTo(t *testing.T, backend *httptest.Server, gate weir.Gate) *httputil.ReverseProxy {
	target, err := url.Parse(backend.URL)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = httplimit.Transport(gate, backend.Client().Transport, patient)
	return proxy
}

func eventStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
	_, _ = io.WriteString(w, "data: hello\n\n")
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestEventStreamThroughAProxyHoldsItsSlots(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		var front, client, back gatetest.Recorder
		backend := serve(t, guarded(&back, eventStream), http2)
		proxy := serve(t, guarded(&front, proxyTo(t, backend, &client).ServeHTTP), http2)
		resp, err := proxy.Client().Get(proxy.URL)
		require.NoError(t, err)
		defer resp.Body.Close()
		line, err := bufio.NewReader(resp.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "data: hello\n", line)
		gates := []*gatetest.Recorder{&front, &client, &back}
		for _, gate := range gates {
			assert.Equal(t, 1, gate.InFlight())
			assert.Equal(t, 1, strings.Count(gate.Events(), "E"))
		}
		resp.Body.Close()
		for _, gate := range gates {
			gate.Await(t, weir.Ignore)
		}
	}
}

// onlyUnwraps is how much logging middleware wraps a writer.
type onlyUnwraps struct{ http.ResponseWriter }

func (w onlyUnwraps) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestWebSocketThroughAProxyHoldsNoSlot(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		var front, client, back gatetest.Recorder
		backend := serve(t, guarded(&back, func(w http.ResponseWriter, r *http.Request) {
			if conn, err := websocket.Accept(w, r, nil); assert.NoError(t, err) {
				echo := websocket.NetConn(t.Context(), conn, websocket.MessageText)
				defer echo.Close()
				_, _ = io.Copy(echo, echo)
			}
		}, patient), false)
		h := guarded(&front, proxyTo(t, backend, &client).ServeHTTP, patient)
		proxy := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if hidden {
				w = onlyUnwraps{w}
			}
			h.ServeHTTP(w, r)
		}), false)

		conn, _, err := websocket.Dial(t.Context(), proxy.URL, nil) //nolint:bodyclose // the connection owns it
		require.NoError(t, err)
		require.NoError(t, conn.Write(t.Context(), websocket.MessageText, []byte("ping")))
		_, reply, err := conn.Read(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "ping", string(reply))
		for _, gate := range []*gatetest.Recorder{&front, &client, &back} {
			gate.Await(t, weir.Ignore)
		}
		assert.NoError(t, conn.CloseNow())
	}
}

func TestChunkedResponseThroughAProxyKeepsItsSlot(t *testing.T) {
	var front, client gatetest.Recorder
	finish := make(chan struct{})
	backend := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-finish
		_, _ = io.WriteString(w, "done")
	}), false)
	proxy := serve(t, guarded(&front, proxyTo(t, backend, &client).ServeHTTP, patient), false)
	resp, err := http.Get(proxy.URL)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, []int{1, 1}, []int{front.InFlight(), client.InFlight()})
	close(finish)
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "done", string(body))
	gatetest.Eventually(t, func() bool { return front.InFlight()+client.InFlight() == 0 })
}

func TestIdleStreamsLeaveOrdinaryCallsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter(t, adaptive.Config{})
		h := guarded(limiter, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/events" {
				w.Header().Set("Content-Type", "text/event-stream")
				w.(http.Flusher).Flush()
				time.Sleep(2 * time.Second)
			}
			time.Sleep(10 * time.Millisecond)
		})
		var callers sync.WaitGroup
		for i := range 3000 {
			time.Sleep(time.Millisecond)
			callers.Go(func() { get(t.Context(), h, "/") })
			if i < 200 {
				callers.Go(func() { get(t.Context(), h, "/events") })
			}
		}
		callers.Wait()
		assert.Zero(t, limiter.Stats().Rejected)
		assert.InEpsilon(t, 10*time.Millisecond, limiter.Stats().P99, 0.05)
	})
}

// A slowPeer takes delay over each read or write.
type slowPeer struct {
	bareWriter
	delay time.Duration
}

func (p slowPeer) Read([]byte) (int, error) {
	time.Sleep(p.delay)
	return 0, io.EOF
}

func (p slowPeer) Write(b []byte) (int, error) {
	time.Sleep(p.delay)
	return len(b), nil
}

func TestSlowClientIsNotLatency(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		upload, download time.Duration
		status           int
		want             weir.Outcome
		held             int
	}{
		"brisk":                {5 * ms, 5 * ms, 200, weir.Success, 1},
		"slow upload":          {100 * ms, 0, 200, weir.Ignore, 1},
		"slow download":        {0, 100 * ms, 200, weir.Ignore, 1},
		"stalled upload":       {time.Hour, 0, 200, weir.Ignore, 0},
		"stalled download":     {0, time.Hour, 200, weir.Ignore, 0},
		"waits that add up":    {200 * ms, 200 * ms, 200, weir.Ignore, 0},
		"an error is an error": {100 * ms, 0, 500, weir.Failure, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			guarded(&gate, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(100 * ms)
				w.WriteHeader(c.status)
				_, _ = w.Write(make([]byte, 1<<16))
				assert.Equal(t, c.held, gate.InFlight(), name)
			}).ServeHTTP(slowPeer{delay: c.download}, httptest.NewRequest(http.MethodPost, "/", slowPeer{delay: c.upload}))
			assert.Equal(t, []weir.Outcome{c.want}, gate.Outcomes(), name)
		})
	}
}

func TestStalledUploadGetsJustItsPatienceAfterOtherCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		h := guarded(&gate, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
		post := func(delay time.Duration) {
			h.ServeHTTP(bareWriter{}, httptest.NewRequest(http.MethodPost, "/", slowPeer{delay: delay}))
		}
		for _, gap := range []time.Duration{0, 100 * time.Millisecond, 250 * time.Millisecond, time.Minute} {
			post(0)
			time.Sleep(gap)
			go post(time.Second)
			time.Sleep(249 * time.Millisecond)
			assert.Equal(t, 1, gate.InFlight(), gap)
			time.Sleep(2 * time.Millisecond)
			assert.Zero(t, gate.InFlight(), gap)
			time.Sleep(time.Second)
		}
	})
}

type readerFromWriter struct{ bareWriter }

func (readerFromWriter) ReadFrom(src io.Reader) (int64, error) { return io.Copy(io.Discard, src) }

func TestSlowSourceOfAResponseIsLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		guarded(&gate, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.Copy(w, slowPeer{delay: time.Second})
		}).ServeHTTP(readerFromWriter{}, httptest.NewRequest(http.MethodGet, "/", nil))
		gate.Await(t, weir.Success)
	})
}

func TestStalledSocketsGiveUpTheirSlots(t *testing.T) {
	file := filepath.Join(t.TempDir(), "large")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.NoError(t, os.Truncate(file, 64<<20))
	var gate gatetest.Recorder
	server := serve(t, guarded(&gate, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.ServeFile(w, r, file)
	}), false)
	for _, request := range []string{
		"POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 100\r\n\r\npart",
		"GET / HTTP/1.1\r\nHost: test\r\n\r\n",
	} {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = io.WriteString(conn, request)
		require.NoError(t, err)
	}
	gate.Await(t, weir.Ignore, weir.Ignore)
}

func TestUnreadBodyIsNotAskedFor(t *testing.T) {
	server := serve(t, guarded(new(gatetest.Recorder), answering(http.StatusForbidden)), false)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	require.NoError(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	assert.Contains(t, line, "403")
}

func TestOuterLayersSeeTheRouteAndTheUploadedFiles(t *testing.T) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	require.NoError(t, form.WriteField("name", strings.Repeat("x", 10)))
	require.NoError(t, form.Close())
	r := httptest.NewRequest(http.MethodPost, "/upload", &body)
	r.Header.Set("Content-Type", form.FormDataContentType())

	mux := http.NewServeMux()
	mux.HandleFunc("POST /upload", func(_ http.ResponseWriter, r *http.Request) { assert.Len(t, r.FormValue("name"), 10) })
	guarded(new(gatetest.Recorder), mux.ServeHTTP).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "POST /upload", r.Pattern)
	assert.NotNil(t, r.MultipartForm, "net/http removes its temporary files")
}

func TestWriterCanDoJustWhatTheInnerOneCan(t *testing.T) {
	type (
		w = http.ResponseWriter
		f = http.Flusher
		h = http.Hijacker
		r = io.ReaderFrom
	)
	abilities := func(writer w) (can [3]bool) {
		_, can[0] = writer.(f)
		_, can[1] = writer.(h)
		_, can[2] = writer.(r)
		return can
	}
	for _, inner := range []w{
		bareWriter{},
		struct {
			w
			f
		}{}, struct {
			w
			h
		}{}, struct {
			w
			r
		}{},
		struct {
			w
			f
			h
		}{}, struct {
			w
			f
			r
		}{}, struct {
			w
			h
			r
		}{}, struct {
			w
			f
			h
			r
		}{},
	} {
		guarded(new(gatetest.Recorder), func(outer w, _ *http.Request) {
			assert.Equal(t, abilities(inner), abilities(outer))
			assert.Equal(t, inner, outer.(interface{ Unwrap() w }).Unwrap())
		}).ServeHTTP(inner, httptest.NewRequest(http.MethodGet, "/", nil))
	}
}
