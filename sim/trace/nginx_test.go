package trace_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim/trace"
)

func TestLogsThatNginxWrote(t *testing.T) {
	const combined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`
	formats := map[string]string{
		"appended": "'" + combined + " $request_time $upstream_response_time $pipe'",
		"quoted":   "'" + combined + ` "$request_time"'`,
		"labelled": "'" + combined + ` uct="$upstream_connect_time" rt=$request_time'`,
		"iso":      `'$time_iso8601 $remote_addr "$request" $status $request_time $msec'`,
		"ltsv":     `'time:$time_local\treq:$request\tua:$http_user_agent\tstatus:$status\treqtime:$request_time'`,
		"json":     `escape=json '{"time_iso8601":"$time_iso8601","agent":"$http_user_agent","request":"$request","request_time":$request_time}'`,
	}
	nginx, dir, addr := testkit.Program(t, "nginx"), t.TempDir(), testkit.FreeAddr(t)
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(30 * ms) }))
	defer upstream.Close()
	var settings strings.Builder
	for name, format := range formats {
		fmt.Fprintf(&settings, "log_format %s %s; access_log %[1]s.log %[1]s;\n", name, format)
	}
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		fmt.Fprintf(&settings, "%s_temp_path temp;\n", kind)
	}
	config := fmt.Sprintf("daemon off; master_process off; pid pid; events {} http { %s server { listen %s; location / { proxy_pass %s; } } }", &settings, addr, upstream.URL)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600))
	server := exec.CommandContext(t.Context(), nginx, "-p", dir, "-e", "stderr", "-c", "nginx.conf")
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })

	get := func() bool {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/orders/17?page=2", http.NoBody)
		request.Header.Set("User-Agent", `an "agent" 0.001 [x] rt=0.001`)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil
	}
	require.Eventually(t, get, 20*time.Second, 10*ms)
	for range 2 {
		require.True(t, get())
	}
	for name := range formats {
		require.EventuallyWithT(t, func(t *assert.CollectT) { // a line is written after its answer
			text, _ := os.ReadFile(filepath.Join(dir, name+".log"))
			calls, _, err := read(string(text), trace.Config{})
			require.NoError(t, err)
			require.Len(t, calls, 3)
			for _, c := range calls {
				assert.GreaterOrEqual(t, c.Work, 25*ms)
				assert.Less(t, c.Work, time.Minute)
				assert.Equal(t, "GET /orders/{id}", c.Route)
			}
		}, 10*time.Second, 10*ms, name)
	}
}
