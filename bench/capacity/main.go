// Command capacity checks weir capacity against loopback servers whose capacity is
// known. It also overloads each one twofold, without a limiter and with the
// default, and compares what happens with a simulation of the written scenario.
//
//	go run ./capacity [pool varied shared]
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/capacity"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

const (
	timeout        = 2 * time.Second
	calm, overload = 4 * time.Second, 20 * time.Second
	simulations    = 5
)

var servers = []server{
	{name: "pool", workers: 8, mean: 20 * time.Millisecond},
	{name: "varied", workers: 24, mean: 40 * time.Millisecond, sigma: 0.5},
	{name: "shared", workers: 6, mean: 20 * time.Millisecond, sigma: 0.3, sharing: true},
}

func main() {
	rows := make([][][]string, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		if len(os.Args) == 1 || slices.Contains(os.Args, s.name) {
			all.Go(func() { rows[i] = compare(s) })
		}
	}
	all.Wait()
	head := []string{"server", "figure", "real", "weir says", "error"}
	display.Table(os.Stdout, 2, append([][]string{head}, slices.Concat(rows...)...))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func compare(s server) [][]string {
	row := func(figure string, actual, predicted float64) []string {
		return []string{s.name, figure, display.Count(actual), display.Count(predicted), fmt.Sprintf("%+.1f%%", 100*(predicted/actual-1))}
	}
	// The real overloads run meanwhile, each on a server of its own.
	limiters := []scenario.Limiter{scenario.NoLimiter, scenario.AsWritten}
	nominal := float64(s.workers) / s.mean.Seconds()
	phases := []sim.Phase{{Length: calm, Rate: nominal / 2}, {Length: overload, Rate: 2 * nominal}}
	served := make([]*latency.Sketch, len(limiters))
	var overloads sync.WaitGroup
	for i, limiter := range limiters {
		overloads.Go(func() { served[i] = play(httplimit.Middleware(must(limiter(adaptive.Config{})))(s.start()), phases) })
	}
	backend := s.start()
	web := httptest.NewServer(backend)
	r := must(capacity.Measure(context.Background(), capacity.Config{URL: web.URL, MaxRate: 5000, Step: 2 * time.Second, Timeout: timeout}))
	web.Close()
	overloads.Wait()

	f := must(scenario.Parse(r.Scenario()))
	for i := range phases {
		phases[i].Backends = f.Phases[0].Backends
	}
	f.Phases = phases
	rows := [][]string{row("limit level, calls/s", backend.capacity(), r.Limit)}
	for i, name := range []string{"no limiter", "default"} {
		var goodput, p99 float64
		for seed := range uint64(simulations) {
			result := must(f.Run(limiters[i], sim.Options{Seed: seed}))
			goodput, p99 = goodput+float64(result.Served)/simulations, p99+result.P99.Seconds()/simulations
		}
		seconds := f.Length().Seconds()
		rows = append(rows,
			row(name+": goodput, calls/s", float64(served[i].Count())/seconds, goodput/seconds),
			row(name+": P99, ms", 1000*served[i].Quantile(0.99).Seconds(), 1000*p99))
	}
	return rows
}

// play sends the phases' Poisson traffic, and returns the latencies of the calls served.
func play(handler http.Handler, phases []sim.Phase) *latency.Sketch {
	web := httptest.NewServer(handler) // not closed, which would wait for the abandoned work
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
