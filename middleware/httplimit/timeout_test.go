package httplimit_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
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
)

func TestInsideATimeoutHandlerTheLimitHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running atomic.Int32
		limiter := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(2)})
		h := http.TimeoutHandler(guarded(limiter, func(http.ResponseWriter, *http.Request) {
			assert.LessOrEqual(t, running.Add(1), int32(2))
			time.Sleep(time.Second)
			running.Add(-1)
		}), 50*time.Millisecond, "")
		for range 300 {
			go get(t.Context(), h, "/")
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Second)
		assert.Equal(t, uint64(6), limiter.Stats().Completed[weir.Overload])
	})
}

func TestOutlivingTheWriteTimeoutIsOverload(t *testing.T) {
	const timeout = 50 * time.Millisecond
	for _, http2 := range []bool{false, true} {
		var gate gatetest.Recorder
		h := guarded(&gate, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(3 * timeout)
			_, _ = io.WriteString(w, "late")
			if r.URL.Path == "/flushed" {
				w.(http.Flusher).Flush()
			}
		})
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/extended" {
				assert.NoError(t, http.NewResponseController(w).SetWriteDeadline(time.Time{}))
			}
			h.ServeHTTP(w, r)
		}))
		protocols := new(http.Protocols)
		protocols.SetHTTP1(!http2)
		protocols.SetUnencryptedHTTP2(http2)
		server.Config.WriteTimeout, server.Config.Protocols = timeout, protocols
		server.Start()
		defer server.Close()
		client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
		defer client.CloseIdleConnections()

		for _, path := range []string{"/", "/flushed"} {
			_, err := client.Get(server.URL + path) //nolint:bodyclose // there is none
			require.Error(t, err)
		}
		gate.Await(t, weir.Overload, weir.Overload)
		resp, err := client.Get(server.URL + "/extended")
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "late", string(body))
		gate.Await(t, weir.Overload, weir.Overload, weir.Success)
	}
}

// queueing returns a limiter whose one slot is taken, and a function that frees it.
func queueing(t *testing.T) (*adaptive.Limiter, func()) {
	limiter := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{Backpressure: true}})
	permit, err := limiter.Acquire(t.Context(), weir.Request{})
	require.NoError(t, err)
	return limiter, func() { permit.Done(weir.Ignore) }
}

func TestQueuedPostsLeaveWhenTheirCallersHangUp(t *testing.T) {
	const callers = 20
	limiter, free := queueing(t)
	server := serve(t, guarded(limiter, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") }), false)
	defer free()
	var conns []net.Conn
	for i := range callers {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		size := 1 + i*3000
		_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", size, strings.Repeat("x", size-i%2))
		require.NoError(t, err)
		conns = append(conns, conn)
	}
	gatetest.Eventually(t, func() bool { return limiter.Stats().Queued == callers })
	for _, conn := range conns {
		conn.Close()
	}
	gatetest.Eventually(t, func() bool { return limiter.Stats().Queued == 0 })
}

func TestABodyThatWasReadAheadReachesItsHandlerWhole(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		end  error
	}{
		"small":                       {"hello", nil},
		"cut short":                   {"hel", io.ErrUnexpectedEOF},
		"decompressed by outer layer": {strings.Repeat("hello", 1<<15), nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			var body io.Reader = strings.NewReader(c.text)
			if c.end != nil {
				body = io.MultiReader(body, iotest.ErrReader(c.end))
			}
			r := httptest.NewRequest(http.MethodPost, "/", body)
			r.ContentLength = 5
			limiter, free := queueing(t)
			var got []byte
			var err error
			var served sync.WaitGroup
			served.Go(func() {
				guarded(limiter, func(_ http.ResponseWriter, r *http.Request) { got, err = io.ReadAll(r.Body) }).ServeHTTP(bareWriter{}, r)
			})
			synctest.Wait()
			free()
			served.Wait()
			assert.Equal(t, c.text, string(got), name)
			assert.Equal(t, c.end, err, name)
		})
	}
}

func TestTheServersRequestKeepsItsOwnBody(t *testing.T) {
	for _, size := range []int{10, 1 << 20} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size)))
		body := r.Body
		guarded(new(gatetest.Recorder), func(_ http.ResponseWriter, seen *http.Request) {
			n, _ := io.Copy(io.Discard, seen.Body)
			assert.Equal(t, int64(size), n)
		}).ServeHTTP(bareWriter{}, r)
		assert.Equal(t, body, r.Body)
	}
}

func TestAConnectionOutlivesASmallBodyThatIsNeverRead(t *testing.T) {
	server := serve(t, guarded(new(gatetest.Recorder), scripted(ndjson, 200, "{}\n", flush)), false)
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	const post = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 5\r\n%s\r\nhello"
	_, err = fmt.Fprintf(conn, post+post, "", "Connection: close\r\n")
	require.NoError(t, err)
	answers, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(answers), "200 OK"))
}
