// Command capacity checks weir capacity against loopback servers whose capacity is
// known, and keeps the scenarios that it writes. It can then overload each server
// twofold, and compare what happens with a simulation of its scenario.
//
//	go run ./capacity measure DIR
//	go run ./capacity default DIR    # behind the default limiter
//	go run ./capacity none DIR       # with no limiter
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/testkit/command"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

const (
	timeout     = 2 * time.Second
	calm        = 4 * time.Second
	simulations = 5
)

var weir command.Weir

var servers = []server{
	{name: "pool", workers: 8, mean: 20 * time.Millisecond},
	{name: "varied", workers: 24, mean: 40 * time.Millisecond, sigma: 0.5},
	{name: "shared", workers: 6, mean: 20 * time.Millisecond, sigma: 0.3, sharing: true},
}

var trials = map[string]func(s server, file string) []figure{
	"measure": measure,
	"default": func(s server, file string) []figure { return overload(s, file, scenario.AsWritten, 20*time.Second) },
	// Nothing is served after the first seconds, and the backlog only grows.
	"none": func(s server, file string) []figure { return overload(s, file, scenario.NoLimiter, 8*time.Second) },
}

type figure struct {
	name              string
	actual, predicted float64
}

func main() {
	if len(os.Args) != 3 || trials[os.Args[1]] == nil {
		log.Fatal("usage: capacity measure|default|none DIR")
	}
	dir := must(os.MkdirTemp("", "weir"))
	defer os.RemoveAll(dir)
	weir = must(command.Build(dir))
	figures := make([][]figure, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() { figures[i] = trials[os.Args[1]](s, filepath.Join(os.Args[2], s.name+".yaml")) })
	}
	all.Wait()
	rows := [][]string{{"server", "figure", "real", "weir says", "error"}}
	for i, s := range servers {
		for _, f := range figures[i] {
			rows = append(rows, []string{s.name, f.name, display.Count(f.actual), display.Count(f.predicted), fmt.Sprintf("%+.1f%%", 100*(f.predicted/f.actual-1))})
		}
	}
	display.Table(os.Stdout, 2, rows)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func measure(s server, file string) []figure {
	backend := s.start()
	web := httptest.NewServer(backend)
	output := must(exec.Command(string(weir), "capacity", web.URL, "--timeout", timeout.String(), "--scenario", file, "--json").Output())
	web.Close()
	var r struct {
		Limit  float64 `json:"limit_per_second"`
		Ending string
	}
	if err := json.Unmarshal(output, &r); err != nil {
		log.Fatal(err)
	}
	return []figure{{"limit level (" + r.Ending + "), calls/s", backend.capacity(), r.Limit}}
}

// overload shortens the scenario to its calm phase and its overload.
func overload(s server, file string, limiter scenario.Limiter, length time.Duration) []figure {
	f := must(scenario.Load(file))
	f.Phases = f.Phases[:2]
	f.Phases[0].Length, f.Phases[1].Length = calm, length
	served := play(httplimit.Middleware(must(limiter(adaptive.Config{})))(s.start()), f.Phases)
	var goodput, p99 float64
	for seed := range uint64(simulations) {
		result := must(f.Run(limiter, sim.Options{Seed: seed}))
		goodput, p99 = goodput+float64(result.Served)/simulations, p99+result.P99.Seconds()/simulations
	}
	seconds := f.Length().Seconds()
	return []figure{
		{"goodput, calls/s", float64(served.Count()) / seconds, goodput / seconds},
		{"P99, ms", 1000 * served.Quantile(0.99).Seconds(), 1000 * p99},
	}
}

// play sends the phases' Poisson traffic, and returns the latencies of the calls served.
func play(handler http.Handler, phases []sim.Phase) *latency.Sketch {
	web := httptest.NewServer(handler)
	defer web.Close()
	client := &http.Client{Timeout: timeout, Transport: &http.Transport{MaxIdleConnsPerHost: math.MaxInt}}
	var served latency.Sketch
	var mu sync.Mutex
	var calls sync.WaitGroup
	next := time.Now()
	for _, p := range phases {
		for end := next.Add(p.Length); next.Before(end); next = next.Add(time.Duration(rand.ExpFloat64() / p.Rate * float64(time.Second))) {
			time.Sleep(time.Until(next))
			calls.Go(func() {
				began := time.Now()
				if response, err := client.Get(web.URL); err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
					mu.Lock()
					defer mu.Unlock()
					served.Add(time.Since(began))
				}
			})
		}
	}
	calls.Wait()
	return &served
}
