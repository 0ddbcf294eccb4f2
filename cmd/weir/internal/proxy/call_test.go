package proxy

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

func TestPassesACallUnchanged(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Trailer", "Sum")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "<html> %s %s %q", r.Host, r.RequestURI, r.Header["Accept-Encoding"])
	})
	a := g.get("//a%2Fb/./c?x=1;y=%zz")
	assert.Equal(t, http.StatusCreated, a.status)
	assert.Equal(t, "<html> "+g.address+" //a%2Fb/./c?x=1;y=%zz []", a.body)
	assert.NotContains(t, a.header, "Content-Type")

	require.NoError(t, g.reload("rewrite_host: true"))
	assert.Contains(t, g.get("/").body, g.upstream.Listener.Addr().String())
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Length", fmt.Sprint(r.ContentLength))
		_, _ = w.Write(body)
	})
	const ahead = readAheadChunks * chunkBytes
	for _, size := range []int{0, 1, heldBytes, chunkBytes - 1, chunkBytes, chunkBytes + 1, ahead - 1, ahead, ahead + 1, 3 * ahead} {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(body)
		for _, sent := range []io.Reader{bytes.NewReader(body), io.MultiReader(bytes.NewReader(body))} { // with a length, and chunked
			a := g.send(http.MethodPost, g.url, sent, "Expect", "100-continue")
			require.Equal(t, http.StatusOK, a.status, "%d bytes: %.100s", size, a.body)
			assert.Equal(t, sha256.Sum256(body), sha256.Sum256([]byte(a.body)), size)
			if size < ahead {
				assert.Equal(t, fmt.Sprint(size), a.header.Get("Length"))
			}
		}
	}
	g.awaitRequests(0)
	assert.Zero(t, g.proxy.chunksAhead.Load())
	assert.Zero(t, g.stats(defaultGate).InFlight)

	g.proxy.chunksAhead.Store(sharedChunks)
	large := strings.Repeat("x", ahead/2)
	assert.Len(t, g.send(http.MethodPost, g.url, strings.NewReader(large)).body, len(large), "with no memory to spare, a body is streamed")
}

func TestRefusesWhenFull(t *testing.T) {
	h := newHolder()
	g := start(t, oneSlot, h.serve)
	held := h.hold(g)
	a := g.get("/")
	assert.Equal(t, http.StatusServiceUnavailable, a.status)
	assert.NotEmpty(t, a.header.Get("Retry-After"))
	close(h.release)
	assert.Equal(t, "ok", (<-held).body)
	assert.Equal(t, "ok", g.get("/").body)
}

func TestJudgesCallsByWhatTheUpstreamDid(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/half" {
			w.Header().Set("Content-Length", "10")
			w.(http.Flusher).Flush()
		}
		status, err := strconv.Atoi(r.URL.Path[1:])
		if err != nil {
			<-r.Context().Done()
			return
		}
		w.WriteHeader(status)
	})
	for _, status := range []int{200, 304, 404, 429, 500, 503} {
		assert.Equal(t, status, g.get(fmt.Sprint("/", status)).status)
	}
	assert.Equal(t, [weir.NumOutcomes]uint64{weir.Success: 2, weir.Ignore: 2, weir.Failure: 1, weir.Overload: 1}, g.stats(defaultGate).Completed)

	impatient := g.dial("GET /hang HTTP/1.1\nHost: a\n\n")
	g.await("admission", func() bool { return g.stats(defaultGate).InFlight == 1 })
	impatient.Close()
	g.awaitOutcome(weir.Ignore, 3)

	require.NoError(t, g.reload("timeouts: {upstream: 50ms}"))
	assert.Equal(t, http.StatusGatewayTimeout, g.get("/hang").status)
	g.awaitOutcome(weir.Overload, 2)
	g.client.CloseIdleConnections() // or the client would try again
	assert.NotEqual(t, http.StatusOK, g.get("/half").status)
	g.awaitOutcome(weir.Overload, 3)

	require.NoError(t, g.reload(""))
	g.upstream.Close()
	assert.Equal(t, http.StatusBadGateway, g.get("/200").status)
	g.awaitOutcome(weir.Failure, 2)
}

func TestSlowSendersHoldNoSlot(t *testing.T) {
	g := start(t, oneSlot, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	g.dial("GET / HTTP/1.1\nHost:").Close()
	slow := g.dial("POST / HTTP/1.1\nHost: a\nContent-Length: 2\n\nx")
	g.awaitRequests(1)
	assert.Equal(t, http.StatusOK, g.get("/").status)
	assert.EqualValues(t, 1, g.stats(defaultGate).Admitted, "the gate has not met the slow call")
	fmt.Fprint(slow, "y")
	assert.Equal(t, http.StatusOK, g.statusOn(slow))

	// One that stalls beyond what is read ahead gives its slot back, and is no sample.
	const ahead = readAheadChunks * chunkBytes
	large := g.dial(fmt.Sprintf("POST / HTTP/1.1\nHost: a\nContent-Length: %d\n\n%s", ahead+1, strings.Repeat("x", ahead)))
	g.awaitOutcome(weir.Ignore, 1)
	assert.Equal(t, http.StatusOK, g.get("/").status)
	fmt.Fprint(large, "y")
	assert.Equal(t, http.StatusOK, g.statusOn(large))
	assert.EqualValues(t, 3, g.stats(defaultGate).Completed[weir.Success])
}

func TestStalledSendersAreCutOff(t *testing.T) {
	g := start(t, "timeouts: {stall: 100ms}\nroutes: {path: /live, stream: true}", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	for _, path := range []string{"/", "/live"} {
		assert.Equal(t, http.StatusRequestTimeout, g.statusOn(g.dial("POST "+path+" HTTP/1.1\nHost: a\nContent-Length: 2\n\nx")), path)
		assert.Equal(t, http.StatusBadRequest, g.statusOn(g.dial("POST "+path+" HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\nnonsense\n")), path)
	}
	assert.Equal(t, [weir.NumOutcomes]uint64{weir.Ignore: 2}, g.stats(defaultGate).Completed, "none of it is the upstream's fault")
}

func TestATrickleCountsAsAStall(t *testing.T) {
	g := start(t, "timeouts: {stall: 500ms}", func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	for _, quick := range []int{0, readAheadChunks * chunkBytes} {
		conn := g.dial("POST / HTTP/1.1\nHost: a\nContent-Length: 9999999\n\n" + strings.Repeat("x", quick))
		g.await("the connection to close", func() bool {
			_, err := conn.Write([]byte("x"))
			return err != nil
		})
	}
}

func TestAClientThatDoesNotReadHoldsNoSlotAndIsCutOff(t *testing.T) {
	g := start(t, oneSlot+"timeouts: {stall: 500ms}", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/endless" {
			w.Header().Set("Content-Length", fmt.Sprint(int64(1)<<40))
			_, _ = io.Copy(w, rand.NewChaCha8([32]byte{}))
		}
	})
	g.dial("GET /endless HTTP/1.1\nHost: a\n\n")
	g.awaitOutcome(weir.Success, 1)
	assert.Equal(t, http.StatusOK, g.get("/").status)
	g.awaitRequests(0)
}

func TestAStreamRouteTalksBothWaysAtOnce(t *testing.T) {
	g := start(t, "routes: {stream: true}", func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); w.(http.Flusher).Flush() {
			fmt.Fprintln(w, "echo", lines.Text())
		}
	})
	body, say := io.Pipe()
	go fmt.Fprintln(say, "one")
	resp, err := g.client.Post(g.url, "text/plain", body)
	require.NoError(t, err)
	defer resp.Body.Close()
	fmt.Fprintln(say, "two")
	say.Close()
	echoed, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, "echo one\necho two\n", string(echoed))
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	if conn, err := websocket.Accept(w, r, nil); err == nil {
		stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
		defer stream.Close()
		_, _ = io.Copy(stream, stream)
	}
}

func (g *gateway) openSocket() *websocket.Conn {
	conn, _, err := websocket.Dial(g.Context(), g.url, nil) //nolint:bodyclose // the connection is the body
	require.NoError(g, err)
	g.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

func (g *gateway) requireEcho(conn *websocket.Conn) {
	require.NoError(g, conn.Write(g.Context(), websocket.MessageText, []byte("hello")))
	_, echoed, err := conn.Read(g.Context())
	require.NoError(g, err)
	require.Equal(g, "hello", string(echoed))
}

func TestWebSocketsHoldNoSlotAndOutliveTheTimeouts(t *testing.T) {
	g := start(t, oneSlot+"timeouts: {stall: 700ms, upstream: 700ms, idle: 700ms}", echoSocket)
	first, second := g.openSocket(), g.openSocket()
	g.requireEcho(first)
	time.Sleep(time.Second)
	g.requireEcho(first)
	g.requireEcho(second)
	assert.Equal(t, [weir.NumOutcomes]uint64{weir.Ignore: 2}, g.stats(defaultGate).Completed)
}
