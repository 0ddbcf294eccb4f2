// Command llm overloads a mock LLM server on real sockets, behind each way of
// protecting it, all on their defaults and all at once.
//
//	go run ./llm
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/internal/testkit/command"
	"github.com/weir/weir/middleware/httplimit"
)

const (
	timeout = 10 * time.Second
	calm    = 0.5
	prompt  = `{"model":"mock","stream":true,"messages":[{"role":"user","content":"Hello"}]}`
)

var (
	load   = flag.Float64("load", 2.5, "in multiples of the mock's capacity")
	warmUp = flag.Duration("warm", 10*time.Second, "length of the calm load that comes first")
	length = flag.Duration("length", 30*time.Second, "length of the overload, which is measured from its first call")
)

// A contestant serves a mock, and returns the URL and the transport to call it with.
type contestant struct {
	name  string
	start func(*mock) (string, http.RoundTripper)
}

var (
	weir    command.Weir
	proxies = make(chan *command.Proxy, 2) // one for each kind of mock
)

var contestants = []contestant{
	{"no limiter", func(m *mock) (string, http.RoundTripper) { return serve(m), wire() }},
	{"failsafe-go proxy", func(m *mock) (string, http.RoundTripper) {
		forward := httputil.NewSingleHostReverseProxy(must(url.Parse(serve(m))))
		forward.Transport, forward.ErrorLog = wire(), slog.NewLogLogger(slog.DiscardHandler, 0)
		return serve(failsafehttp.NewHandler(forward, adaptivelimiter.NewWithDefaults[*http.Response]())), wire()
	}},
	{"weir proxy", func(m *mock) (string, http.RoundTripper) {
		p := must(weir.StartProxy(context.Background(), serve(m), ""))
		proxies <- p
		return "http://" + p.Listen, wire()
	}},
	{"weir Transport", func(m *mock) (string, http.RoundTripper) {
		return serve(m), httplimit.Transport(must(adaptive.New(adaptive.Config{})), wire())
	}},
	{"weir Middleware", func(m *mock) (string, http.RoundTripper) {
		return serve(httplimit.Middleware(must(adaptive.New(adaptive.Config{})))(m)), wire()
	}},
}

func serve(h http.Handler) string { return httptest.NewServer(h).URL }
func wire() http.RoundTripper     { return &http.Transport{MaxIdleConnsPerHost: 1000} }

func main() {
	log.SetFlags(0)
	flag.Parse()
	dir := must(os.MkdirTemp("", "weir"))
	defer os.RemoveAll(dir)
	weir = must(command.Build(dir))
	rows := make([]string, 2*len(contestants))
	var trials sync.WaitGroup
	for i := range rows {
		trials.Go(func() { rows[i] = try(contestants[i%len(contestants)], i >= len(contestants)) })
	}
	trials.Wait()
	close(proxies)
	for p := range proxies {
		p.Stop()
	}
	fmt.Printf("%d slots at %gx their capacity. Times are medians, in multiples of the idle mock's.\n", slots, *load)
	fmt.Println("slots   guard              busy  finished  first token    gap  refused  timed out")
	fmt.Println(strings.Join(rows, "\n"))
}

func try(c contestant, shared bool) string {
	m := newMock(shared)
	base, transport := c.start(m)
	u := &users{url: base + "/v1/chat/completions", transport: transport, from: time.Now().Add(*warmUp)}
	busy := make(chan int64, 2)
	for _, at := range []time.Duration{*warmUp, *warmUp + *length} {
		time.AfterFunc(at, func() { busy <- m.busy.Load() })
	}
	r := rig.Offer(context.Background(), u.chat, timeout,
		rig.Phase{Rate: calm * capacity, Length: *warmUp}, rig.Phase{Rate: *load * capacity, Length: *length})[1]
	before, after := <-busy, <-busy

	kind := "queue"
	if shared {
		kind = "shared"
	}
	return fmt.Sprintf("%-7s %-17s %4.0f%% %8.0f%% %11.1fx %5.1fx %7.0f%% %9.0f%%", kind, c.name,
		100*float64(after-before)/float64(slots**length), 100*float64(u.finished)/length.Seconds()/capacity,
		median(u.firsts)/float64(prefill), median(u.gaps)/float64(perToken), 100*r.Share(rig.Refused), 100*r.Share(rig.Lost))
}

// users call a mock, and keep what they saw during the overload.
type users struct {
	url       string
	transport http.RoundTripper
	from      time.Time

	mu           sync.Mutex
	firsts, gaps []time.Duration
	finished     int
}

func (u *users) chat(deadline time.Time) rig.Answer {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	start := time.Now()
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, u.url, strings.NewReader(prompt)))
	r.Header.Set("Content-Type", "application/json")
	resp, err := u.transport.RoundTrip(r)
	if err != nil && ctx.Err() != nil {
		return rig.Lost
	} else if err != nil {
		return rig.Refused
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return rig.Refused
	}

	answer, last := rig.Lost, start
	var waits []time.Duration
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if now := time.Now(); strings.Contains(lines.Text(), `"content"`) {
			waits, last = append(waits, now.Sub(last)), now
		} else if lines.Text() == "data: [DONE]" {
			answer = rig.Served
		}
	}
	if len(waits) == 0 {
		waits = append(waits, time.Since(start)) // the first token would have taken longer still
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if start.After(u.from) {
		u.firsts, u.gaps = append(u.firsts, waits[0]), append(u.gaps, waits[1:]...)
	}
	if since := time.Since(u.from); answer == rig.Served && since > 0 && since < *length {
		u.finished++
	}
	return answer
}

func median(times []time.Duration) float64 {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return float64(times[len(times)/2])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
