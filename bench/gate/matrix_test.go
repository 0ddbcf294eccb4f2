// Package gate times every gate on every path into it, beside its peers.
package gate

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir"
)

var yield = flag.Bool("yield", true, "have a crowd's calls yield while admitted, so that all are in flight together")

// A caller makes its ith call, and reports whether that was admitted.
type caller func(i int) bool

// A side builds one contender, and returns the maker of each goroutine's caller.
type side func() func() caller

// work is what an admitted call does. Cells run one at a time.
var work func()

var shapes = []struct {
	name string
	wrap func(weir.Gate) weir.Gate
}{
	{"alone", func(g weir.Gate) weir.Gate { return g }},
	{"chained", func(g weir.Gate) weir.Gate { return weir.Chain(rates["token"](plenty), g) }},
	{"keyed", func(g weir.Gate) weir.Gate { return keyed(func() weir.Gate { return g }) }},
}

// BenchmarkMatrix names each cell gate/answer/path/callers/side. One caller means
// one for each core. The side is a shape of weir's gate, or a peer.
func BenchmarkMatrix(b *testing.B) {
	for _, r := range rows() {
		for _, p := range paths {
			for _, callers := range []int{1, 100, crowd} {
				if r.answer == queued && callers == 1 || r.requests != nil && p.name != "direct" {
					continue
				}
				run := func(name string, s side) {
					b.Run(fmt.Sprint(r.name, "/", r.answer, "/", p.name, "/", callers, "/", name), func(b *testing.B) {
						measure(b, s, callers, r.answer != refused)
					})
				}
				for _, shape := range shapes {
					run(shape.name, func() func() caller { return p.ours(r, shape.wrap(r.gate())) })
				}
				for _, peer := range r.peers {
					if p.name == "direct" {
						run(peer.name, func() func() caller { return shared(peer.direct()) })
					} else if peer.policy != nil && p.theirs != nil {
						run(peer.name, func() func() caller { return p.theirs(r, peer.policy()) })
					}
				}
			}
		}
	}
}

// measure leaves out each caller's start and first call. It fails if any call gets
// the wrong answer, so that no cell passes off a refusal as an admission.
func measure(b *testing.B, s side, callers int, admitted bool) {
	work = func() {}
	if callers == 1 {
		callers = runtime.GOMAXPROCS(0)
	} else if *yield {
		work = runtime.Gosched
	}
	var (
		newCaller   = s()
		astray      atomic.Int64
		ready, done sync.WaitGroup
	)
	start, begin := context.WithCancel(b.Context())
	ready.Add(callers)
	for c := range callers {
		done.Go(func() {
			call := newCaller()
			call(c)
			ready.Done()
			<-start.Done()
			for i := range (b.N + c) / callers {
				if call(c+i) != admitted {
					astray.Add(1)
				}
			}
		})
	}
	ready.Wait()
	b.ReportAllocs()
	b.ResetTimer()
	begin()
	done.Wait()
	if n := astray.Load(); n > 0 {
		b.Errorf("%d of %d calls got the wrong answer", n, b.N)
	}
}

func shared(call caller) func() caller { return func() caller { return call } }
