// Package rig overloads loopback servers, for the demo and the benchmarks. It has
// an open-loop generator that is light enough to share a machine with its
// server, backends of limited capacity, and a way to give a server its own process.
package rig

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An Answer is what became of one call.
type Answer uint8

// The answers.
const (
	Served  Answer = iota
	Refused        // by the server or by the client's own gate
	Lost           // timed out or failed
)

// A Caller makes one call, and gives up at the deadline.
type Caller func(deadline time.Time) Answer

// A Phase is a stretch of calls that arrive at random, at a mean rate per second.
type Phase struct {
	Rate   float64
	Length time.Duration
}

// A Result is what became of the calls that were due in one phase.
type Result struct {
	Length  time.Duration
	Answers [Lost + 1]int
	// LastUnserved is how far into the phase the last refused or lost call was due.
	LastUnserved time.Duration
	latencies    []time.Duration
}

// Goodput is the calls served in time, per second.
func (r Result) Goodput() float64 { return float64(r.Answers[Served]) / r.Length.Seconds() }

// Share is the part of the calls that got an answer.
func (r Result) Share(a Answer) float64 {
	return float64(r.Answers[a]) / float64(max(1, r.Answers[Served]+r.Answers[Refused]+r.Answers[Lost]))
}

// P99 is the 99th percentile of served calls' latency, or zero if there were none.
func (r Result) P99() time.Duration { return r.percentile(99) }

// P50 is their median.
func (r Result) P50() time.Duration { return r.percentile(50) }

func (r Result) percentile(p int) time.Duration {
	if len(r.latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(r.latencies))[len(r.latencies)*p/100]
}

// Within is the share of the calls that were served in at most d.
func (r Result) Within(d time.Duration) float64 {
	quick := slices.DeleteFunc(slices.Clone(r.latencies), func(took time.Duration) bool { return took > d })
	return r.Share(Served) * float64(len(quick)) / float64(max(len(r.latencies), 1))
}

// Offer makes calls through the phases, whether or not earlier ones have been
// answered, and returns a result for each phase. Latency and the timeout run from
// when a call was due, so a generator that falls behind hides no delay. It stops
// early if ctx ends.
func Offer(ctx context.Context, call Caller, timeout time.Duration, phases ...Phase) []Result {
	return offer(ctx, rand.Uint64(), call, timeout, phases)
}

// A Route is a path of an HTTP server, and the calls that it is to get.
type Route struct {
	Path   string
	Phases []Phase
}

// OfferRoutes is [Offer] for several routes of the server at addr, all at once. It
// returns results by route and then by phase. One seed gives the same arrivals.
func OfferRoutes(ctx context.Context, addr string, seed uint64, timeout time.Duration, routes []Route) [][]Result {
	results := make([][]Result, len(routes))
	var all sync.WaitGroup
	for i, route := range routes {
		all.Go(func() {
			client := NewHTTPClient(addr+route.Path, nil)
			defer client.Close()
			results[i] = offer(ctx, seed<<16+uint64(i), client.Call, timeout, route.Phases)
		})
	}
	all.Wait()
	return results
}

func offer(ctx context.Context, seed uint64, call Caller, timeout time.Duration, phases []Phase) []Result {
	random := rand.New(rand.NewPCG(seed, 0))
	gap := func(rate float64) time.Duration {
		return time.Duration(min(random.ExpFloat64()/rate, time.Hour.Seconds()) * float64(time.Second))
	}
	var (
		results = make([]Result, len(phases))
		mu      sync.Mutex
		callers sync.WaitGroup
		work    = make(chan func())
	)
	start := time.Now()
	for i, phase := range phases {
		result, from := &results[i], start
		result.Length, start = phase.Length, start.Add(phase.Length)
		for at := gap(phase.Rate); at < phase.Length && ctx.Err() == nil; at += gap(phase.Rate) {
			due := from.Add(at)
			time.Sleep(time.Until(due))
			job := func() {
				answer := call(due.Add(timeout))
				took := time.Since(due)
				mu.Lock()
				defer mu.Unlock()
				result.add(answer, due.Sub(from), took, timeout)
			}
			select {
			case work <- job: // an idle caller's stack has already grown
			default:
				callers.Go(func() {
					for ; job != nil; job = <-work {
						job()
					}
				})
			}
		}
	}
	close(work)
	callers.Wait()
	return results
}

func (r *Result) add(answer Answer, at, took, timeout time.Duration) {
	if took > timeout {
		answer = Lost
	}
	r.Answers[answer]++
	if answer == Served {
		r.latencies = append(r.latencies, took)
	} else {
		r.LastUnserved = max(r.LastUnserved, at)
	}
}

// Capacity is the calls per second that a server serves to so many callers, each
// of which calls again as soon as it is answered.
func Capacity(ctx context.Context, call Caller, callers int, length time.Duration) float64 {
	var served atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range callers {
		running.Go(func() {
			for time.Since(start) < length && ctx.Err() == nil {
				if call(time.Now().Add(length)) == Served {
					served.Add(1)
				}
			}
		})
	}
	running.Wait()
	return float64(served.Load()) / time.Since(start).Seconds()
}
