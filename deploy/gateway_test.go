package deploy_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

// pythonServer has one worker, speaks HTTP/1.0 and cannot read a chunked body.
const pythonServer = `
import http.server, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.01)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.upper())
    def log_message(self, *args): pass
http.server.HTTPServer.request_queue_size = 128
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1].split(":")[1])), Handler).serve_forever()
`

func TestProtectsAPythonServer(t *testing.T) {
	t.Parallel()
	python := testkit.FreeAddr(t)
	launch(t, python, "python3", "-c", pythonServer, python)
	n := startNode(t, python, "")
	post := func() (int, string) {
		return fetch(t.Context(), http.MethodPost, n.listen, io.MultiReader(strings.NewReader("chunked")))
	}
	for range 50 {
		status, body := post()
		require.Equal(t, "200 CHUNKED", fmt.Sprint(status, " ", body))
	}

	var callers sync.WaitGroup
	calm := make(chan struct{})
	for range 50 {
		callers.Go(func() {
			for {
				select {
				case <-calm:
					return
				case <-time.After(20 * time.Millisecond):
					status, body := post()
					assert.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, status, body)
				}
			}
		})
	}
	assert.Eventually(t, func() bool {
		_, level := get(t, n.admin+"/level")
		return level == "shedding\n"
	}, patience, 50*time.Millisecond)
	close(calm)
	callers.Wait()
	status, _ := post()
	assert.Equal(t, http.StatusOK, status)
}

func TestNginxMovesRefusalsToTheOtherNode(t *testing.T) {
	t.Parallel()
	held := make(chan struct{})
	var nodes []node
	for _, name := range []string{"a", "b"} {
		upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/hold" {
				held <- struct{}{}
				<-r.Context().Done()
			}
			fmt.Fprint(w, name)
		}))
		t.Cleanup(upstream.Close)
		nodes = append(nodes, startNode(t, upstream.URL, "gates: {default: {adaptive: {algorithm: {fixed: 1}}}}"))
	}
	site, err := os.ReadFile("nginx.conf")
	require.NoError(t, err)
	nginx := testkit.FreeAddr(t)
	addresses := strings.NewReplacer("127.0.0.1:8080", nginx, "127.0.0.1:8081", nodes[0].listen, "127.0.0.1:8082", nodes[1].listen)
	launch(t, nginx, "nginx", "-p", t.TempDir(), "-e", "stderr", "-c", write(t, `
		daemon off; master_process off; pid nginx.pid; events {}
		http { access_log off; client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;
		`+addresses.Replace(string(site))+"}"))
	answers := func() map[string]int {
		counts := map[string]int{}
		for range 20 {
			status, body := get(t, nginx)
			counts[fmt.Sprint(status, " ", body)]++
		}
		return counts
	}
	fill := func(n node) {
		go get(t, n.listen+"/hold")
		<-held
	}

	assert.Equal(t, map[string]int{"200 a": 10, "200 b": 10}, answers())
	fill(nodes[0])
	assert.Equal(t, map[string]int{"200 b": 20}, answers())
	_, state := get(t, nodes[0].admin+"/gates/default")
	assert.Contains(t, state, "at_limit")
	moved := map[string]int{}
	for _, method := range []string{http.MethodPut, http.MethodDelete, http.MethodPost, http.MethodPatch} {
		for range 4 {
			if status, _ := fetch(t.Context(), method, nginx, strings.NewReader("x")); status == http.StatusOK {
				moved[method]++
			}
		}
	}
	assert.Equal(t, map[string]int{"PUT": 4, "DELETE": 4, "POST": 2, "PATCH": 2}, moved, "only idempotent calls move")
	fill(nodes[1])
	assert.Equal(t, map[string]int{"503 weir: rejected: at_limit\n": 20}, answers(), "with both full, nginx keeps both in service")
}
