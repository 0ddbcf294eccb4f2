package ops

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit/command"
)

const (
	callers = 32
	// The proxies take short turns, so that a noisy machine slows them all alike.
	turn = 100 * time.Millisecond
	// roleVariable makes the test binary a proxy, so that it has a core to itself.
	roleVariable = "WEIR_BENCH_PROXY"
)

func TestMain(m *testing.M) {
	if kind, upstream, ok := strings.Cut(os.Getenv(roleVariable), " "); ok {
		log.Fatal(serve(kind, upstream))
	}
	os.Exit(m.Run())
}

type pool struct{ sync.Pool }

func (p *pool) Get() []byte  { return p.Pool.Get().(*[32 << 10]byte)[:] }
func (p *pool) Put(b []byte) { p.Pool.Put((*[32 << 10]byte)(b)) }

// serve prints its address, and runs the standard library's proxy there.
func serve(kind, upstream string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	bare := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream})
	if kind == "tuned" {
		bare.Transport = &http.Transport{MaxIdleConnsPerHost: callers, DisableCompression: true}
		bare.BufferPool = &pool{sync.Pool{New: func() any { return new([32 << 10]byte) }}}
	}
	return http.Serve(listener, bare)
}

// settings are those of each kind of weir proxy.
var settings = map[string]string{
	"default":  "",
	"off":      "mode: off",
	"fixed":    fmt.Sprintf("gates: {default: {adaptive: {algorithm: {fixed: %d}}}}", 2*callers),
	"eight":    "gates: {default: {adaptive: {algorithm: {fixed: 8}}}}",
	"refusing": "gates: {default: {adaptive: {max_limit: 1}}}",
}

// startProxy runs one kind of proxy on one core, and returns its address.
func startProxy(b *testing.B, weir command.Weir, kind, upstream string) (address string) {
	if file, ok := settings[kind]; ok {
		p, err := weir.StartProxy(b.Context(), upstream, file, "GOMAXPROCS=1")
		require.NoError(b, err)
		b.Cleanup(p.Stop)
		return p.Listen
	}
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1", roleVariable+"="+kind+" "+upstream)
	output, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	_, err = fmt.Fscanln(output, &address)
	require.NoError(b, err)
	return address
}

// skipMessage reads one HTTP message far faster than net/http would, so that the
// proxy is the bottleneck. It reports whether the first line holds mark.
func skipMessage(r *bufio.Reader, mark string) (marked bool, err error) {
	line, err := r.ReadSlice('\n')
	marked, length := bytes.Contains(line, []byte(mark)), 0
	for err == nil && len(line) > 2 {
		line, err = r.ReadSlice('\n')
		if value, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			length, _ = strconv.Atoi(string(bytes.TrimSpace(value)))
		}
	}
	if err == nil {
		_, err = r.Discard(length)
	}
	return marked, err
}

// startUpstream answers every call with size bytes, but never one to /hold.
func startUpstream(b *testing.B, size int, held chan<- struct{}) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { listener.Close() })
	response := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size))
	answer := func(conn net.Conn) {
		defer conn.Close()
		for r := bufio.NewReader(conn); ; {
			switch hold, err := skipMessage(r, "/hold"); {
			case err != nil:
				return
			case hold:
				close(held)
			default:
				_, _ = conn.Write(response)
			}
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return listener.Addr().String()
}

// BenchmarkProxy gives the calls a second that weir forwards, beside a
// ReverseProxy as it comes ("bare") and one with pools of connections and buffers
// like weir's ("tuned"). The callers saturate the proxy, so on "default" settings
// weir may shed some of them, and its "fixed" limit is above their number.
// Run it with -cpu 1 -benchtime 10x.
func BenchmarkProxy(b *testing.B) {
	for _, load := range []struct {
		name     string
		up, down int
	}{{"get", 0, 100}, {"post", 4 << 10, 4 << 10}, {"download", 0, 256 << 10}, {"upload", 256 << 10, 100}} {
		b.Run(load.name, func(b *testing.B) {
			compete(b, traffic{callers, load.up, load.down, turn}, "bare", "tuned", "fixed", "default", "refusing")
		})
	}
}

// BenchmarkRetryAtOnce gives the calls a second that are served when more callers
// than the proxy can keep up with each call again as soon as they are answered or
// refused: with no limit ("off"), on "default" settings and with a limit of "eight".
// Run it with -cpu 1 -benchtime 4x.
func BenchmarkRetryAtOnce(b *testing.B) {
	for _, callers := range []int{100, 500} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			compete(b, traffic{callers, 0, 100, time.Second}, "off", "default", "eight")
		})
	}
}

type traffic struct {
	callers, up, down int
	turn              time.Duration
}

func compete(b *testing.B, load traffic, kinds ...string) {
	weir, err := command.Build(b.TempDir())
	require.NoError(b, err)
	var contenders []*contender
	for _, kind := range kinds {
		contenders = append(contenders, startContender(b, weir, kind, load))
	}
	for b.Loop() {
		for _, c := range contenders {
			c.takeTurn(b, load.turn)
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		b.ReportMetric(float64(c.expected.Load())/c.elapsed.Seconds(), c.kind+"/s")
		if other := float64(c.other.Load()); other > 0 {
			b.ReportMetric(100*other/(other+float64(c.expected.Load())), c.kind+"-%refused")
		}
	}
}

// A contender is a running proxy and its callers' connections.
type contender struct {
	kind            string
	conns           []net.Conn
	request         []byte
	want            string
	expected, other atomic.Int64
	elapsed         time.Duration
}

func startContender(b *testing.B, weir command.Weir, kind string, load traffic) *contender {
	held := make(chan struct{})
	address := startProxy(b, weir, kind, startUpstream(b, load.down, held))
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", address)
		require.NoError(b, err)
		b.Cleanup(func() { conn.Close() })
		return conn
	}

	c := &contender{kind: kind, request: []byte("GET /a HTTP/1.1\r\nHost: a\r\n\r\n"), want: " 200 "}
	if load.up > 0 {
		c.request = fmt.Appendf(nil, "POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", load.up, make([]byte, load.up))
	}
	if kind == "refusing" {
		c.want = " 503 "
		_, _ = io.WriteString(dial(), "GET /hold HTTP/1.1\r\nHost: a\r\n\r\n")
		<-held
	}
	for range load.callers {
		c.conns = append(c.conns, dial())
	}
	return c
}

func (c *contender) takeTurn(b *testing.B, turn time.Duration) {
	start := time.Now()
	var running sync.WaitGroup
	for _, conn := range c.conns {
		running.Go(func() {
			for r := bufio.NewReader(conn); time.Since(start) < turn; {
				_, _ = conn.Write(c.request)
				ok, err := skipMessage(r, c.want)
				if err != nil {
					b.Error(err)
					return
				}
				if ok {
					c.expected.Add(1)
				} else {
					c.other.Add(1)
				}
			}
		})
	}
	running.Wait()
	c.elapsed += time.Since(start)
}
