//go:build unix

package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

func TestProxyReloadsOnHangup(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer upstream.Close()
	path, listen, admin := filepath.Join(t.TempDir(), "weir.yaml"), testkit.FreeAddr(t), testkit.FreeAddr(t)
	save := func(text string) { require.NoError(t, os.WriteFile(path, []byte("version: 1\n"+text), 0o600)) }
	await := func(url, want string) {
		require.Eventually(t, func() bool {
			resp, err := http.Get("http://" + url)
			if err != nil {
				return false
			}
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			return strings.Contains(string(body), want)
		}, 20*time.Second, 5*time.Millisecond, want)
	}

	save("mode: off")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	status := make(chan int, 1)
	args := []string{"proxy", "--config", path, "--listen", listen, "--admin", admin, "--upstream", upstream.URL, "--mode", "dry-run"}
	go func() { status <- run(ctx, args, streams{nil, io.Discard, io.Discard}) }()
	await(admin+"/gates", `"mode": "dry_run"`)

	save("gates: {default: {adaptive: {max_limit: 7}}}")
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	await(admin+"/gates", `"max_limit": 7`)

	save("gates: {")
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	await(admin+"/metrics", "weir_proxy_reload_failed 1")
	await(admin+"/gates", `"max_limit": 7`)
	await(listen, "hello")

	stop()
	assert.Zero(t, <-status)
}

func TestProxyChecksItsSettings(t *testing.T) {
	var out strings.Builder
	assert.Zero(t, run(t.Context(), []string{"proxy", "--check", "--config", "../../deploy/weir.yaml"}, streams{nil, &out, &out}), &out)
	assert.Equal(t, 1, run(t.Context(), []string{"proxy"}, streams{nil, &out, &out}))
	assert.Contains(t, out.String(), "give --upstream")
}
