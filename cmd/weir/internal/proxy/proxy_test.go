package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
)

func showHeaders(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			fmt.Fprintf(w, "%s|", r.Header.Get(name))
		}
	}
}

func TestTheMostSpecificRouteWins(t *testing.T) {
	g := start(t, `routes:
- {path: /api/, priority: high}
- {path: /api/pay, priority: critical}
- {path: /api, methods: [post], priority: sheddable}
- {path: /status, methods: GET, exempt: true}
- {host: Batch.example, priority: sheddable}
`, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Got", r.Header.Get("Weir-Priority")) })
	for call, want := range map[string]string{
		"GET /": "", "GET /apix": "", "GET /api": "high", "GET /api/x": "high", "POST /api/x": "sheddable",
		"POST /api/pay/1": "critical", "GET /api/./p%61y": "high", "GET /api/a/../b": "high",
		"GET http://batch.example:80/api/pay": "sheddable", "OPTIONS *": "",
	} {
		method, target, _ := strings.Cut(call, " ")
		w := httptest.NewRecorder()
		g.proxy.ServeHTTP(w, httptest.NewRequest(method, target, nil))
		assert.Equal(t, want, w.Header().Get("Got"), call)
	}

	before := g.stats(defaultGate).Admitted
	assert.Equal(t, http.StatusOK, g.send(http.MethodHead, g.url+"/status", nil).status)
	assert.Equal(t, before, g.stats(defaultGate).Admitted)
	for _, path := range []string{"/status/../search", "/status/..%2Fsearch", "/search/../status"} {
		assert.Equal(t, http.StatusBadRequest, g.get(path).status, path)
	}
}

func TestOnlyTrustedClientsAreBelieved(t *testing.T) {
	g := start(t, "routes: {tenant: 'header:X-Account'}", showHeaders("Weir-Priority", "Weir-Tenant", "Weir-Budget", "X-Forwarded-For", "X-Forwarded-Proto"))
	claims := []string{"Weir-Priority", "critical", "Weir-Tenant", "vip", "Weir-Budget", "9", "X-Forwarded-Proto", "https", "X-Account", "a b"}
	relayed := append([]string{"X-Forwarded-For", "192.0.2.1"}, claims...)
	assert.Equal(t, "|a%20b||127.0.0.1|http|", g.get("/", relayed...).body)

	require.NoError(t, g.reload("trusted: [127.0.0.0/8]"))
	assert.Equal(t, "critical|vip|9|127.0.0.1|https|", g.get("/", claims...).body)
	assert.Equal(t, "|||192.0.2.1, 127.0.0.1|https|", g.get("/", relayed...).body, "a balancer vouches for the address alone")
}

func TestTheClientIsTheLastUntrustedHop(t *testing.T) {
	trusted := []Network{Network(netip.MustParsePrefix("10.0.0.0/8"))}
	for _, c := range []struct{ peer, hops, want string }{
		{"192.0.2.1:1", "192.0.2.9", "192.0.2.1"},
		{"10.0.0.1:1", "192.0.2.9, 192.0.2.2:80, 10.0.0.2", "192.0.2.2"},
		{"[::ffff:10.0.0.1]:1", "2001:db8::1", "2001:db8::/64"},
		{"10.0.0.1:1", "192.0.2.9, unknown", "10.0.0.1"},
	} {
		r := &http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": {c.hops}}}
		client := clientOf(r, trusted)
		assert.Equal(t, c.want, Source{part: fromClientIP}.key(r, client))
		assert.False(t, client.trusted)
	}
}

func TestEachGateHasItsOwnKey(t *testing.T) {
	h := newHolder()
	g := start(t, `
gates:
  address: {adaptive: {algorithm: {fixed: 2}}, key: client_ip}
  user: {adaptive: {algorithm: {fixed: 1}}, key: "header:Authorization"}
routes: {gates: [address, user]}
`, h.serve)
	h.hold(g)
	assert.Equal(t, http.StatusServiceUnavailable, g.get("/").status)
	assert.Equal(t, http.StatusOK, g.get("/", "Authorization", "secret"+strings.Repeat("x", 2000)).status)
	assert.EqualValues(t, 1, g.stats("address").Completed[weir.Unused])
	assert.Contains(t, g.send(http.MethodGet, g.adminURL+"/gates/address", nil).body, `"name": "127.0.0.1"`)
	assert.NotContains(t, g.send(http.MethodGet, g.adminURL+"/gates/user", nil).body, "secret")
}

func TestRatesAreChargedByCostAndSurviveAReload(t *testing.T) {
	const settings = "gates: {default: {token_bucket: {rate: 1/h, burst: 5}, key: client_ip}}\nroutes: {path: /big, cost: 4}"
	g := start(t, settings, showHeaders())
	assert.Equal(t, http.StatusOK, g.get("/big").status)
	require.NoError(t, g.reload(settings))
	assert.Equal(t, http.StatusTooManyRequests, g.get("/big").status)
	assert.Equal(t, http.StatusOK, g.get("/").status)
	assert.Equal(t, http.StatusTooManyRequests, g.get("/").status)

	require.NoError(t, g.reload(settings+"\nwritable: true"))
	assert.Contains(t, g.send(http.MethodPatch, g.adminURL+"/gates/default", strings.NewReader("config: {rate: 6k/min}")).body, `"rate": "100/s"`)
	g.await("the higher rate", func() bool { return g.get("/").status == http.StatusOK })
}

func TestAnUpdateThatOneGateRefusesIsUndoneInTheOthers(t *testing.T) {
	g := start(t, "gates: {a: {}, b: {}}\nroutes: {gates: [a, b]}", showHeaders())
	c, err := g.parse("gates: {a: {adaptive: {max_limit: 3}}, b: {adaptive: {}}}\nroutes: {gates: [a, b]}")
	require.NoError(t, err)
	c.Gates["b"].Adaptive.MaxLimit = -1
	require.ErrorContains(t, g.proxy.Reload(func() (Config, error) { return c, nil }), "gates.b: adaptive: max_limit is -1")
	assert.Greater(t, g.stats("a").Limit, 3)
}

func TestProxiesShareAQuota(t *testing.T) {
	settings := "redis: redis://" + redistest.Start(t).Addr + `
gates: {default: {quota: {rate: 1/h, burst: 3, exact: true, timeout: 20s}, key: "header:User"}}`
	first := start(t, settings, showHeaders())
	c, err := first.parse(settings)
	require.NoError(t, err)
	second, err := New(c, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer second.close()
	for range 2 {
		second.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	}
	require.NoError(t, first.reload(settings))
	assert.Equal(t, http.StatusOK, first.get("/").status)
	assert.Equal(t, http.StatusTooManyRequests, first.get("/").status)
	assert.Equal(t, http.StatusOK, first.get("/", "User", "another").status)
	assert.Contains(t, first.send(http.MethodGet, first.adminURL+"/metrics", nil).body, "weir_redis_requests_total")
}

func TestAReloadKeepsSlotsAndABadOneChangesNothing(t *testing.T) {
	h := newHolder()
	g := start(t, oneSlot, h.serve)
	held := h.hold(g)
	metrics := func() string { return g.send(http.MethodGet, g.adminURL+"/metrics", nil).body }

	require.ErrorContains(t, g.reload("mode: off\nrouts: []"), "did you mean routes?")
	require.ErrorContains(t, g.reload("mode: off\nlisten: 127.0.0.1:1"), "listen has changed")
	assert.Equal(t, http.StatusServiceUnavailable, g.get("/").status)
	assert.Contains(t, metrics(), "weir_proxy_reload_failed 1")

	require.NoError(t, g.reload("gates: {default: {adaptive: {algorithm: {fixed: 2}}}, extra: {mode: off}}\nroutes: {path: /extra, gates: extra}"))
	assert.Equal(t, http.StatusOK, g.get("/").status)
	for _, line := range []string{"weir_proxy_reload_failed 0", `weir_in_flight{gate="default"} 1`, `weir_mode{gate="extra",mode="off"} 1`} {
		assert.Contains(t, metrics(), line)
	}

	require.NoError(t, g.reload("gates: {default: {key: host}}"))
	assert.NotContains(t, metrics(), "extra")
	close(h.release)
	assert.Equal(t, "ok", (<-held).body)
}

func TestTheAdminAddressWritesOnlyWhenToldTo(t *testing.T) {
	h := newHolder()
	g := start(t, oneSlot, h.serve)
	h.hold(g)
	dryRun := func(headers ...string) int {
		return g.send(http.MethodPatch, g.adminURL+"/gates/default", strings.NewReader("mode: dry_run"), headers...).status
	}
	assert.Equal(t, http.StatusForbidden, dryRun())
	require.NoError(t, g.reload(oneSlot+"writable: true"))
	assert.Equal(t, http.StatusForbidden, dryRun("Origin", "http://page.example"))
	assert.Equal(t, http.StatusServiceUnavailable, g.get("/").status)
	assert.Equal(t, http.StatusOK, dryRun())
	assert.Equal(t, "ok", g.get("/metrics").body, "the public address has no endpoints of its own")
}

// startDrain returns once the proxy takes no more connections.
func (g *gateway) startDrain() <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- g.stop() }()
	g.await("the listener to close", func() bool {
		conn, err := net.Dial("tcp", g.address)
		if err == nil {
			conn.Close()
		}
		return err != nil
	})
	return stopped
}

func TestADrainFinishesCalls(t *testing.T) {
	h := newHolder()
	g := start(t, "", h.serve)
	held := h.hold(g)
	assert.Equal(t, "safe\n", g.send(http.MethodGet, g.adminURL+"/level", nil).body)
	stopped := g.startDrain()
	assert.Equal(t, http.StatusServiceUnavailable, g.send(http.MethodGet, g.adminURL+"/level", nil).status)
	close(h.release)
	assert.Equal(t, "ok", (<-held).body)
	assert.NoError(t, <-stopped)
}

func TestADrainWaitsForWebSockets(t *testing.T) {
	g := start(t, "", echoSocket)
	conn := g.openSocket()
	stopped := g.startDrain()
	g.requireEcho(conn)
	assert.Empty(t, stopped)
	_ = conn.CloseNow()
	assert.NoError(t, <-stopped)
}

func TestADrainEndsAtItsTimeout(t *testing.T) {
	g := start(t, "timeouts: {drain: 50ms}", echoSocket)
	conn := g.openSocket()
	require.NoError(t, g.stop())
	_, _, err := conn.Read(t.Context())
	assert.ErrorIs(t, err, io.EOF)
}

func TestMistakesInTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weir.yaml")
	const v = "version: 1\n"
	for text, want := range map[string]string{
		"upstream: a":                                `must say "version: 1"`,
		"\nversion: 2":                               "line 2: version: this weir reads version 1, not 2",
		"version: 2\nnovelty: 1":                     "not 2",
		v + "upstream: ftp://a":                      "line 2: the upstream must be a URL",
		v + "listen: 8080":                           `line 2: listen is "8080"`,
		v + "admin: :99999":                          `line 2: admin is ":99999"`,
		v + "listen: 127.0.0.1:9901":                 "line 2: the listen and admin addresses are both",
		v + "upstream: 9000":                         "line 2: the upstream must be a URL",
		v + "upstream: a:99999":                      "line 2: the upstream must be a URL",
		v + "trusted: [10.0.0.0/33]":                 "line 2: trusted[0]: want an address",
		v + "timeouts: {stall: -1s}":                 "line 2: timeouts: stall is -1s",
		v + "gates:\n  default:\n  api:":             `line 4: no route uses gates["api"]`,
		v + "gates: {default: {key: ip}}":            "want client_ip, host or header:NAME",
		v + "gates: {default: {max_keys: 5}}":        "has no key",
		v + "gates: {a/b: {}}\nroutes: {gates: a/b}": `the name "a/b"`,
		v + "gates: {api: {}}\nroutes:\n- {}\n- {path: /a, gates: apo}":   `line 5: routes[1] names an unknown gate, "apo": did you mean api?`,
		v + "routes:\n- path: /a\n- path: /a/":                            "line 4: routes[1] matches the same requests as routes[0]",
		v + "gates: {default: {quota: {rate: 1/s}}}":                      "needs redis",
		v + "redis: redis://a\ngates:\n  default:\n    quota: {rate: -1}": "line 5: gates.default: redisquota: rate is -1",
		v + "gates: {default: {quota: {rate: 1}, breaker: {}}}":           "one kind",
		v + "routes: {path: /api/*}":                                      "must be a plain prefix",
		v + "routes: {host: 'a:80'}":                                      "with no port",
		v + "routes: {methods: 'GET, POST'}":                              "must be a list",
		v + "routes: {gates: []}":                                         "exempt: true",
		v + "routes: {gates: [default, default]}":                         "twice",
		v + "gates:\n  default:\n    adaptive:\n      min_limit: -1":      "line 5: gates.default: adaptive: min_limit is -1",
	} {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := Load(path)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestRefusesToProxyToItself(t *testing.T) {
	_, err := New(Config{Listen: ":8080", Upstream: "localhost:8080"}, slog.New(slog.DiscardHandler))
	assert.ErrorContains(t, err, "own address")
}

func TestARateByClientHasRoomForABusySite(t *testing.T) {
	g := start(t, "gates: {default: {fixed_window: {limit: 1, window: 1d}, key: client_ip}}", nil)
	gate := g.proxy.settings.Load().gates[defaultGate]
	for client := range 20_000 {
		permit, err := gate.Acquire(t.Context(), weir.Request{Key: fmt.Sprint(client)})
		require.NoError(t, err)
		permit.Done(weir.Success)
	}
}
