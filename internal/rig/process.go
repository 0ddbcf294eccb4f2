package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
)

// specVariable holds a server process's orders.
const specVariable = "WEIR_RIG_SERVER"

// A Process is a server that runs apart from its load, so that the two do not
// share a Go scheduler.
type Process struct {
	// Addr is the loopback address that it listens on.
	Addr string
	cmd  *exec.Cmd
}

// Start runs this program again with args, on so many cores. It must then call
// [Serve], which is given spec.
func Start[S any](ctx context.Context, spec S, cores int, args ...string) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	orders, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.CommandContext(ctx, self, args...)}
	p.cmd.Env = append(os.Environ(), specVariable+"="+string(orders), "GOMAXPROCS="+strconv.Itoa(cores))
	p.cmd.Stderr = os.Stderr
	if _, err := p.cmd.StdinPipe(); err != nil { // open for as long as this process lives
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(out, &p.Addr); err != nil {
		p.Stop()
		return nil, fmt.Errorf("the server process gave no address: %w", err)
	}
	return p, nil
}

// Stop ends the process, and whatever backlog it has.
func (p *Process) Stop() {
	_ = p.cmd.Process.Kill() // it may have ended already
	_ = p.cmd.Wait()
}

// A Server is an http.Server or a grpc.Server.
type Server interface{ Serve(net.Listener) error }

// Started reports whether [Start] started this process.
func Started() bool { return os.Getenv(specVariable) != "" }

// Serve runs the server that build makes from the spec given to [Start], until
// the process that called Start is gone.
func Serve[S any](build func(S) (Server, error)) error {
	var spec S
	if err := json.Unmarshal([]byte(os.Getenv(specVariable)), &spec); err != nil {
		return fmt.Errorf("reading %s: %w", specVariable, err)
	}
	server, err := build(spec)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	ended := make(chan error, 2)
	go func() { ended <- server.Serve(listener) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}
