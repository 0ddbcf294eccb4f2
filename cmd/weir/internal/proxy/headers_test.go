package proxy

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

var clientsMistakes = []string{
	"GET / HTTP/1.1\nHost: a\nConnection: upgrade\nUpgrade: wébsocket\n\n",
	"POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\nTrailer: a b\n\n0\n\n",
	"POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n\n1\nx\n0\na b: c\n\n",
	"GET http://\xff\xfe/ HTTP/1.1\nHost: a\n\n",
	"CONNECT a:443 HTTP/1.1\nHost: a\n\n",
}

func TestAClientsMistakesDoNotOpenTheBreaker(t *testing.T) {
	g := start(t, "gates: {default: {breaker: {}}}", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "BREW" {
			w.WriteHeader(http.StatusNotImplemented)
		}
	})
	for range 10 {
		for _, request := range clientsMistakes {
			require.Equal(t, http.StatusBadRequest, g.statusOn(g.dial(request)), request)
		}
		require.Equal(t, http.StatusNotImplemented, g.send("BREW", g.url, nil).status)
	}
	assert.Zero(t, g.stats(defaultGate).Completed[weir.Failure])
	assert.Equal(t, http.StatusOK, g.get("/").status)
}

func TestAnUpstreamThatHangsUpOnALargeBodyHasNotFailed(t *testing.T) {
	g := start(t, "", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	const ahead = readAheadChunks * chunkBytes
	conn := g.dial(fmt.Sprintf("POST / HTTP/1.1\nHost: a\nContent-Length: %d\n\n", 100*ahead))
	go func() { _, _ = conn.Write(make([]byte, 100*ahead)) }()
	g.awaitOutcome(weir.Ignore, 1)
}

// FuzzRequests holds that no bytes from a client count against a sound upstream, or
// reach it as a claim about where they came from.
func FuzzRequests(f *testing.F) {
	for _, request := range clientsMistakes {
		f.Add(request)
	}
	f.Add("GET /a?b HTTP/1.0\nX_Real_IP: 192.0.2.1\nConnection: x-forwarded-for\nX-Forwarded-For: 192.0.2.1\n\n")
	f.Fuzz(func(t *testing.T, request string) {
		g := launch(t, "", func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			assert.Equal(t, []string{"127.0.0.1"}, r.Header["X-Forwarded-For"])
			for name := range r.Header {
				assert.NotRegexp(t, `(?i)^(x[-_]real[-_]ip|weir[-_]priority|forwarded|x_forwarded[-_]for)$`, name)
			}
		})
		conn := g.dial(request)
		_ = conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond)) // the request may be unfinished
		_, _ = conn.Read(make([]byte, 1))
		conn.Close()
		g.awaitRequests(0)
		assert.Zero(t, g.proxy.upstreamErrors.Load())
		assert.Zero(t, g.stats(defaultGate).Completed[weir.Failure])
	})
}

// FuzzForwardedFor holds that nothing a client writes before its own address changes who it is.
func FuzzForwardedFor(f *testing.F) {
	for _, claimed := range []string{"", "10.0.0.9", "[::1],", " , unknown"} {
		f.Add(claimed)
	}
	trusted := []Network{Network(netip.MustParsePrefix("10.0.0.0/8"))}
	f.Fuzz(func(t *testing.T, claimed string) {
		for _, own := range []string{"2001:db8::1", "[2001:db8::1]", "[2001:db8::1]:443"} {
			r := &http.Request{RemoteAddr: "10.0.0.1:1", Header: http.Header{"X-Forwarded-For": {claimed, claimed + "," + own, "10.0.0.2"}}}
			require.Equal(t, client{addr: netip.MustParseAddr("2001:db8::1"), relayed: true}, clientOf(r, trusted))
		}
	})
}

func TestOnlyABalancerSaysWhereARequestCameFrom(t *testing.T) {
	names := []string{"X-Real-IP", "X-Forwarded-Port", "X-Original-URL", "X_Forwarded_For", "Weir_Priority", "X_Other"}
	g := start(t, "", showHeaders(names...))
	var claims []string
	for _, name := range names {
		claims = append(claims, name, "1")
	}
	assert.Equal(t, "|||||1|", g.get("/", claims...).body)
	require.NoError(t, g.reload("trusted: 127.0.0.1"))
	assert.Equal(t, "1|1|1|||1|", g.get("/", claims...).body)
}

func TestNoUpgradeCarriesRequestsPastTheGates(t *testing.T) {
	g := start(t, "", showHeaders("Upgrade"))
	assert.Equal(t, "|", g.get("/", "Connection", "Upgrade", "Upgrade", "h2c").body)
}

func TestTrailersFollowABodyOfAnySize(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.Trailer.Get("Sum") != "7" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	for _, size := range []int{1, 2 << 20} {
		for _, announced := range []string{"Trailer: Sum\n", ""} {
			conn := g.dial(fmt.Sprintf("POST / HTTP/1.1\nHost: a\nTransfer-Encoding: chunked\n%s\n%x\n%s\n0\nSum: 7\n\n", announced, size, strings.Repeat("x", size)))
			assert.Equal(t, http.StatusOK, g.statusOn(conn), "%d bytes, %q", size, announced)
		}
	}
}

func TestEarlyHintsGoOnlyToClientsThatKnowThem(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusEarlyHints) })
	assert.Equal(t, http.StatusEarlyHints, g.statusOn(g.dial("GET / HTTP/1.1\nHost: a\n\n")))
	assert.Equal(t, http.StatusOK, g.statusOn(g.dial("GET / HTTP/1.0\n\n")))
}

func TestOnlyAnIdempotentCallIsSentAgainWhenAnIdleConnectionCloses(t *testing.T) {
	var used sync.Map
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler)
		}
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	for _, size := range []int{0, 5, 900_000} {
		for _, method := range []string{http.MethodPut, http.MethodDelete, http.MethodPost} {
			require.Equal(t, http.StatusOK, g.get("/").status) // leaves a connection idle
			a := g.send(method, g.url, strings.NewReader(strings.Repeat("x", size)))
			if method == http.MethodPost {
				assert.Equal(t, http.StatusBadGateway, a.status)
			} else {
				assert.Equal(t, fmt.Sprint(size), a.body, method)
			}
		}
	}
}
