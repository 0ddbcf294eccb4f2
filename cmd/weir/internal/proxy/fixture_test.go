package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
)

// oneSlot is a file in which a single call fills the gate.
const oneSlot = "gates: {default: {adaptive: {algorithm: {fixed: 1}}}}\n"

// A gateway is a proxy and its upstream, on loopback sockets.
type gateway struct {
	*testing.T
	proxy         *Proxy
	upstream      *httptest.Server
	address       string
	url, adminURL string
	client        *http.Client
	// stop starts the drain, and waits for its end.
	stop func() error
}

func start(t *testing.T, settings string, upstream http.HandlerFunc) *gateway {
	t.Parallel()
	return launch(t, settings, upstream)
}

func launch(t *testing.T, settings string, upstream http.HandlerFunc) *gateway {
	g := &gateway{T: t, upstream: httptest.NewServer(upstream), client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	c, err := g.parse(settings)
	require.NoError(t, err)
	g.proxy, err = New(c, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	public, private, err := g.proxy.Listen()
	require.NoError(t, err)
	g.address = public.Addr().String()
	g.url, g.adminURL = "http://"+g.address, "http://"+private.Addr().String()

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- g.proxy.Serve(ctx, public, private) }()
	g.stop = sync.OnceValue(func() error { cancel(); return <-stopped })
	t.Cleanup(func() {
		g.client.CloseIdleConnections()
		require.NoError(t, g.stop())
		g.upstream.Close()
	})
	return g
}

func (g *gateway) parse(settings string) (Config, error) {
	c := file{Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Upstream: g.upstream.URL}
	err := spelling.Decode([]byte("version: 1\n"+settings), &c)
	return Config(c), err
}

func (g *gateway) reload(settings string) error {
	return g.proxy.Reload(func() (Config, error) { return g.parse(settings) })
}

// An answer is a response that has been read.
type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a request, with headers given as names and values in turn.
func (g *gateway) send(method, url string, body io.Reader, headers ...string) answer {
	req, err := http.NewRequestWithContext(g.Context(), method, url, body)
	require.NoError(g, err)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := g.client.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{resp.StatusCode, resp.Header, string(text)}
}

func (g *gateway) get(path string, headers ...string) answer {
	return g.send(http.MethodGet, g.url+path, nil, headers...)
}

// dial opens a connection and sends text, in which \n stands for CRLF.
func (g *gateway) dial(text string) net.Conn {
	conn, err := net.Dial("tcp", g.address)
	require.NoError(g, err)
	g.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprint(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(g, err)
	return conn
}

func (g *gateway) statusOn(conn net.Conn) int {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(g, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func (g *gateway) stats(gate string) weir.Stats { return g.proxy.settings.Load().gates[gate].Stats() }

func (g *gateway) await(what string, holds func() bool) {
	g.Helper()
	require.Eventually(g, holds, 20*time.Second, 2*time.Millisecond, what)
}

func (g *gateway) awaitOutcome(o weir.Outcome, n uint64) {
	g.Helper()
	g.await("outcome "+o.String(), func() bool { return g.stats(defaultGate).Completed[o] == n })
}

func (g *gateway) awaitRequests(n int64) {
	g.Helper()
	g.await("requests under way", func() bool { return g.proxy.active.Load() == n })
}

// A holder is an upstream that keeps calls to /hold until it is released.
type holder struct{ arrived, release chan struct{} }

func newHolder() holder { return holder{make(chan struct{}, 10), make(chan struct{})} }

func (h holder) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/hold" {
		h.arrived <- struct{}{}
		select {
		case <-h.release:
		case <-r.Context().Done():
		}
	}
	fmt.Fprint(w, "ok")
}

// hold starts a call, and returns once it is at the upstream.
func (h holder) hold(g *gateway) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- g.get("/hold") }()
	<-h.arrived
	return done
}
