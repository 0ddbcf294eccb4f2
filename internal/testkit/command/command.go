// Package command builds and runs the weir command, for the tests and benchmarks
// that use it from outside.
package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// Weir is the path of a built command.
type Weir string

// Build compiles the command into dir. It works from either module.
func Build(dir string) (Weir, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/weir/weir").Output()
	if err != nil {
		return "", fmt.Errorf("finding weir's source: %w", err)
	}
	path := filepath.Join(dir, "weir")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/weir")
	build.Dir = strings.TrimSpace(string(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building weir: %w: %s", err, output)
	}
	return Weir(path), nil
}

// A Proxy is a running weir proxy.
type Proxy struct {
	// Listen and Admin are its loopback addresses.
	Listen, Admin string
	cmd           *exec.Cmd
}

var listening = regexp.MustCompile(`msg=proxying listen=(\S+) .* admin=(\S+)`)

// StartProxy runs weir proxy, which is killed when ctx ends. Settings are the lines
// of its file that follow the version, and env is added to its environment.
func (w Weir) StartProxy(ctx context.Context, upstream, settings string, env ...string) (*Proxy, error) {
	cmd := exec.CommandContext(ctx, string(w), "proxy", "--config", "/dev/stdin",
		"--upstream", upstream, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0")
	cmd.Stdin, cmd.Env = strings.NewReader("version: 1\n"+settings), append(os.Environ(), env...)
	log, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p, lines := &Proxy{cmd: cmd}, bufio.NewScanner(log)
	var said strings.Builder
	for lines.Scan() {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, log) //nolint:errcheck // it ends with the process
			p.Listen, p.Admin = match[1], match[2]
			return p, nil
		}
		fmt.Fprintln(&said, lines.Text())
	}
	p.Stop()
	return nil, fmt.Errorf("weir proxy did not start: %s", &said)
}

// Stop ends the proxy at once.
func (p *Proxy) Stop() {
	_ = p.cmd.Process.Kill() // it may have ended already
	_ = p.cmd.Wait()
}
