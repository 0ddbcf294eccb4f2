// Command middleware shows on real sockets how weir shares out an overloaded
// server: by priority, among tenants, to a batch job, and by clients that back off.
//
//	go run ./middleware [priorities] [tenants] [batch] [backoff]
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/httplimit"
)

const (
	timeout = time.Second
	// An overload follows warmUp at a calm load, and is measured from its first call.
	warmUp       = 2 * time.Second
	overload     = 10 * time.Second
	quietTenants = 20
	batchSize    = 10_000
)

var trials = map[string]func(){"priorities": priorities, "tenants": tenants, "batch": batch, "backoff": backoff}

func main() {
	log.SetFlags(0)
	if rig.Started() {
		must(0, rig.Serve(server.build))
		return
	}
	names := os.Args[1:]
	if len(names) == 0 {
		names = []string{"priorities", "tenants", "batch", "backoff"}
	}
	for _, name := range names {
		if trials[name] == nil {
			log.Fatalf("%q is not one of priorities, tenants, batch, backoff", name)
		}
		trials[name]()
	}
}

// capacity is measured, since a sleep takes longer than it is asked to.
var capacity = sync.OnceValue(func() float64 {
	process := unprotected.start()
	defer process.Stop()
	client := rig.NewHTTPClient(process.Addr, nil)
	defer client.Close()
	return rig.Capacity(context.Background(), client.Call, 2*workers, 2*time.Second)
})

// A class is the calls that carry one header, at multiples of the capacity.
type class struct {
	header, value string
	calm, loaded  float64
}

// offer returns how each class fared in the calm and in each spell of overload, and the
// total goodput in the first as a percentage of the capacity.
func offer(s server, spells int, classes ...class) (results [][]rig.Result, goodput float64) {
	full, process := capacity(), s.start()
	defer process.Stop()
	results = make([][]rig.Result, len(classes))
	var running sync.WaitGroup
	for i, c := range classes {
		running.Go(func() {
			client := rig.NewHTTPClient(process.Addr, http.Header{c.header: {c.value}})
			defer client.Close()
			phases := slices.Repeat([]rig.Phase{{Rate: c.loaded * full, Length: overload}}, 1+spells)
			phases[0] = rig.Phase{Rate: c.calm * full, Length: warmUp}
			results[i] = rig.Offer(context.Background(), client.Call, timeout, phases...)
		})
	}
	running.Wait()
	for _, r := range results {
		goodput += 100 * r[1].Goodput() / full
	}
	return results, goodput
}

func priorities() {
	for _, s := range []server{withWeir, withFailsafe} {
		results, goodput := offer(s, 2,
			class{httplimit.PriorityHeader, "critical", 0.1, 0.6},
			class{httplimit.PriorityHeader, "normal", 0.4, 2.4})
		calm, loaded := results[0][0], results[0][1]
		fmt.Printf("3x load, a fifth critical, %s: %.2f%% of critical calls served, their p99 %.2fx the idle one (%.2fx in the next %v), goodput %.1f%%\n",
			s, 100*loaded.Share(rig.Served), float64(loaded.P99())/float64(calm.P99()), float64(results[0][2].P99())/float64(calm.P99()), overload, goodput)
	}
}

func tenants() {
	classes := []class{{httplimit.TenantHeader, "noisy", 0.1, 10}}
	for i := range quietTenants {
		classes = append(classes, class{httplimit.TenantHeader, fmt.Sprint("quiet", i), 0.5 / quietTenants, 0.5 / quietTenants})
	}
	results, goodput := offer(withWeir, 1, classes...)
	var kept float64
	for _, r := range results[1:] {
		kept += 100 * r[1].Share(rig.Served) / quietTenants
	}
	fmt.Printf("one tenant at 10x, %d quiet ones at 0.5x together: they keep %.2f%% of their calls, goodput %.1f%%\n", quietTenants, kept, goodput)
}

func caller(transport http.RoundTripper, url string) rig.Caller {
	return func(deadline time.Time) rig.Answer {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
		if errors.Is(err, weir.ErrRejected) {
			return rig.Refused
		} else if err != nil {
			return rig.Lost
		}
		defer resp.Body.Close()
		return rig.AnswerOf(resp.StatusCode)
	}
}

func batch() {
	full, process := capacity(), unprotected.start()
	defer process.Stop()
	wire := newCounter()
	limiter := must(adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}}))
	call := caller(httplimit.Transport(limiter, wire), "http://"+process.Addr)

	var failed atomic.Int64
	var jobs sync.WaitGroup
	start := time.Now()
	for range batchSize {
		jobs.Go(func() {
			if call(start.Add(time.Minute)) != rig.Served {
				failed.Add(1)
			}
		})
	}
	jobs.Wait()
	fmt.Printf("a batch of %d goroutines: %d failed, %.1f%% of capacity, at most %d calls at the server's %d workers\n",
		batchSize, failed.Load(), 100*float64(batchSize-failed.Load())/time.Since(start).Seconds()/full, wire.mostPending.Load(), workers)
}

func backoff() {
	process := withQuota.start()
	defer process.Stop()
	wire, url := newCounter(), "http://"+process.Addr
	call := caller(httplimit.Transport(must(adaptive.New(adaptive.Config{})), wire), url)
	load := rig.Phase{Rate: 10 * quota, Length: overload}

	refusing := rig.Offer(context.Background(), call, timeout, load)[0]
	ratio := float64(wire.sent.Load()) / float64(wire.accepted.Load())
	caller(wire, url+"/lift")(time.Now().Add(timeout))
	load.Length = 5 * time.Second
	recovered := rig.Offer(context.Background(), call, timeout, load, load)
	fmt.Printf("10x a server's quota: it receives %.2fx what it accepts, %.1f%% of the quota is used, and once that is lifted %.1f%% are served in the first 5 s, the last refusal after %.1f s, and %.2f%% in the next\n",
		ratio, 100*refusing.Goodput()/quota, 100*recovered[0].Share(rig.Served), recovered[0].LastUnserved.Seconds(), 100*recovered[1].Share(rig.Served))
}
