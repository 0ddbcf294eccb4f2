package deploy_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/proxy"
	"github.com/weir/weir/internal/testkit"
)

const patience = time.Minute

// launch runs a server until the test ends, and waits for it to listen.
func launch(t *testing.T, address, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), testkit.Program(t, program), args...)
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s said: %.2000s", program, &output)
		}
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, patience, 20*time.Millisecond, "%s must listen", program)
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A node is a running proxy.
type node struct{ listen, admin string }

func startNode(t *testing.T, upstream, settings string) node {
	c, err := proxy.Load(write(t, "version: 1\n"+settings))
	require.NoError(t, err)
	c.Listen, c.Admin, c.Upstream = "127.0.0.1:0", "127.0.0.1:0", upstream
	p, err := proxy.New(c, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	public, private, err := p.Listen()
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- p.Serve(t.Context(), public, private) }()
	t.Cleanup(func() {
		client.CloseIdleConnections()
		assert.NoError(t, <-stopped)
	})
	return node{public.Addr().String(), private.Addr().String()}
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

// fetch returns the status and the body, or zero and the error.
func fetch(ctx context.Context, method, url string, body io.Reader) (int, string) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+url, body)
	if err != nil {
		return 0, err.Error()
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func get(t *testing.T, url string) (int, string) { return fetch(t.Context(), http.MethodGet, url, nil) }
