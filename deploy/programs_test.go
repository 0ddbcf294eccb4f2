package deploy_test

import (
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/command"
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

// buildWeir compiles the command once, into a folder that TestMain removes.
var buildWeir func() (command.Weir, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "weir")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	buildWeir = sync.OnceValues(func() (command.Weir, error) { return command.Build(dir) })
	m.Run()
}

func startNode(t *testing.T, upstream, settings string) node {
	weir, err := buildWeir()
	require.NoError(t, err)
	p, err := weir.StartProxy(t.Context(), upstream, settings)
	require.NoError(t, err)
	t.Cleanup(p.Stop)
	return node{p.Listen, p.Admin}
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
