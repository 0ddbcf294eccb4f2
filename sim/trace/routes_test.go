package trace_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/sim/trace"
)

// routed has a call of 10 ms each second for each of routes.
func routed(routes ...string) string {
	var text strings.Builder
	text.WriteString("time_s,latency_ms,route\n")
	for i, route := range routes {
		fmt.Fprintf(&text, "%d,10,%s\n", i, route)
	}
	return text.String()
}

func countRoutes(t *testing.T, text string) map[string]int {
	t.Helper()
	calls, _, err := read(text, trace.Config{})
	require.NoError(t, err)
	counts := map[string]int{}
	for _, c := range calls {
		counts[c.Route]++
	}
	return counts
}

func TestPathsAreFoldedFromTheirFirstCall(t *testing.T) {
	text := routed("/frobnicate/1", "/users/alice", "/frobnicate/2", "POST /users/bob", "/frobnicate/3", "load user", "\x1b[2Jwipe", "")
	want := map[string]int{"/frobnicate/{id}": 3, "/users/{id}": 1, "POST /users/{id}": 1, "load user": 1, `\x1b[2Jwipe`: 1, "(other)": 1}
	assert.Equal(t, want, countRoutes(t, text))
}

func TestTheNumberOfRoutesIsBounded(t *testing.T) {
	var labels []string
	for i := range 2000 {
		labels = append(labels, fmt.Sprint("job ", i))
	}
	counts := countRoutes(t, routed(labels...))
	assert.Len(t, counts, 500)
	assert.Equal(t, 1501, counts["(other)"])
}

func TestTheUserSaysWhichRoutesNeedAWorker(t *testing.T) {
	text := routed("GET /api/orders/1", "GET /api/events", "GET /health")
	for want, c := range map[string]trace.Config{
		"false false false": {},
		"false false true":  {Pooled: []string{"/api/*"}},
		"false true false":  {Unpooled: []string{"GET /api/events"}},
		"false true true":   {Pooled: []string{"/api/*"}, Unpooled: []string{"*events"}},
	} {
		calls, _, err := read(text, c)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprint(calls[0].NoWorker, calls[1].NoWorker, calls[2].NoWorker))
	}
	_, _, err := read(text, trace.Config{Unpooled: []string{"/events"}})
	assert.ErrorContains(t, err, `no route matches "/events": the recording has GET /api/orders/{id}, GET /api/events`)
}

func TestARareSlowRouteSetsTheTimeoutAndShowsItsDemand(t *testing.T) {
	r, err := trace.NewReader(strings.NewReader(routed(slices.Repeat([]string{"/orders"}, 500)...)+"470,30000,/export"), trace.Config{Speed: 2})
	require.NoError(t, err)
	assert.InEpsilon(t, time.Minute, r.Timeout(), 0.05)
	assert.Len(t, slices.Collect(r.Calls()), 501)
	demands := r.Demands()
	require.Len(t, demands, 2)
	assert.Equal(t, "/export", demands[0].Route)
	assert.InEpsilon(t, 30.0/500, demands[0].Workers, 0.01, "at the recorded speed")
}
