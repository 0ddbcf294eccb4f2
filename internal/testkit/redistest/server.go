// Package redistest runs real Redis servers on loopback for tests, and breaks them.
package redistest

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

const (
	// patience is how long a server may take to start on a loaded machine.
	patience = 30 * time.Second
	// startTries allows for another process taking a free port first.
	startTries = 3
)

// A Server is a redis-server that saves only when told to or as a replica, and ends with its test.
// Its methods are for the test's own goroutine.
type Server struct {
	// Addr is the server's host and port. It survives a restart.
	Addr string

	t       testing.TB
	dir     string
	busPort string // of a Cluster node
	process *os.Process
	exited  chan struct{}
	log     bytes.Buffer
}

// Start runs a server on a free port. Without redis-server the test is skipped.
func Start(t testing.TB) *Server {
	t.Helper()
	return start(t, false)
}

func start(t testing.TB, clustered bool) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	for range startTries {
		s.Addr = testkit.FreeAddr(t)
		if clustered {
			s.busPort = port(testkit.FreeAddr(t))
		}
		if s.launch() {
			return s
		}
	}
	require.FailNow(t, "redis-server did not start", s.log.String())
	return nil
}

// launch reports whether the server came up.
func (s *Server) launch() bool {
	s.t.Helper()
	cmd := exec.Command(testkit.Program(s.t, "redis-server"),
		"--bind", "127.0.0.1", "--port", port(s.Addr), "--dir", s.dir, "--save", "", "--appendonly", "no",
		// Resync at once, and through a file: a diskless one holds writes back for up to a second.
		"--repl-diskless-sync", "no", "--hz", "100")
	if s.busPort != "" {
		cmd.Args = append(cmd.Args, "--cluster-enabled", "yes", "--cluster-port", s.busPort,
			// Nodes exchange news within half the timeout. Only a test fails one over.
			"--cluster-node-timeout", "4000", "--cluster-replica-no-failover", "yes", "--cluster-require-full-coverage", "no")
	}
	cmd.Stdout, cmd.Stderr = &s.log, &s.log
	require.NoError(s.t, cmd.Start())
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // it is killed, so this is always an error
		close(exited)
	}()

	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-exited:
			return false
		case <-time.After(5 * time.Millisecond):
			if s.answers() {
				return true
			}
		}
	}
	s.Kill()
	return false
}

// answers reports whether this very process serves Addr.
func (s *Server) answers() bool {
	conn, err := net.Dial("tcp", s.Addr) // go-redis would log each failed dial
	if err != nil {
		return false
	}
	conn.Close()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	defer client.Close()
	return client.InfoMap(context.Background(), "server").Item("Server", "process_id") == strconv.Itoa(s.process.Pid)
}

// Client returns a new client with default options, closed when the test ends.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	s.t.Cleanup(func() { client.Close() })
	return client
}

// Kill ends the server at once, if it is running. Connections are refused.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill() // fails only if it has ended already
		<-s.exited
	}
}

// Restart kills the server, and starts one at the same address with what it last saved.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if !s.launch() {
		require.FailNow(s.t, "redis-server did not restart", s.log.String())
	}
}

// Freeze suspends the server. It accepts connections and answers nothing.
func (s *Server) Freeze() {
	s.t.Helper()
	require.NoError(s.t, s.process.Signal(freezeSignal))
}

// Thaw resumes a frozen server, which then runs the commands it was sent.
func (s *Server) Thaw() {
	s.t.Helper()
	require.NoError(s.t, s.process.Signal(thawSignal))
}

func port(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}
