package adaptive

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir"
)

// Auto is the default algorithm. It has no settings.
//
// It learns each route's baseline, and refuses nothing while calls are merely slow
// or failing. It cuts when calls admitted beside many others fare worse than calls
// admitted beside few, and lifts a cut that does not help. While it holds the routes
// that share a bottleneck, it keeps their latency a little above the baseline, where
// the backend is full and few calls wait:
//
//	limit ← limit × aim × baseline / latency
type Auto struct{}

// NewController implements [Algorithm].
func (Auto) NewController() (Controller, error) { return Rule(nil).NewController() }

const (
	// swampedRoom calls for each core keep swamped cores busy. Holding to that bounds
	// a pile-up in the moments before there is the evidence to cut.
	swampedRoom = 8
	// With backpressure the limit starts at slowStart and doubles in each latency.
	// Waiting costs such calls nothing, and ten thousand at once could bring a backend down.
	slowStart = 8
)

// auto is the state of [Auto]. It is written in the files named auto_*.go, and knows
// nothing of the limiter but its Windows. A route is either open, and watched for a
// queue, or held with the others that share its bottleneck:
//
//	open     → probing   a queue shows, calls stop succeeding, or slow calls leave doubt
//	probing  → steering  latency is back at the baseline, or has stopped falling
//	probing  → open      it never fell: the calls are slower, not queued
//	steering → probing   a routine check, timeouts, or cuts that do not help or only lose work
//	steering → open      the load fits again
type auto struct {
	rule   Rule // nil for Auto's own
	routes []*watched
	// bottlenecks is in step with the Decision's Groups. An element is nil while it is unused.
	bottlenecks []*bottleneck
	decision    Decision
	// ramp is the limit under backpressure, which next moves after rampServed successes in all.
	ramp       float64
	rampServed int

	// Of the Update under way:
	now     time.Duration
	cpu     weir.CPU
	cores   int
	scratch *[2]profile
}

// scratches keeps an idle limiter small.
var scratches = sync.Pool{New: func() any { return new([2]profile) }}

// Update implements [Controller].
func (a *auto) Update(w Window) Decision {
	a.now, a.cpu, a.cores = w.End, w.CPU, w.Cores
	a.scratch = scratches.Get().(*[2]profile)
	defer scratches.Put(a.scratch)
	for _, record := range w.Routes[min(len(a.routes), len(w.Routes)):] {
		a.routes = append(a.routes, a.watch(record))
	}
	for _, r := range a.routes {
		r.look()
	}
	a.examine()
	for i, b := range a.bottlenecks {
		if b != nil && !b.update() {
			a.bottlenecks[i] = nil
		}
	}
	return a.decide(w.Backpressure)
}

func (a *auto) decide(backpressure bool) Decision {
	d := &a.decision
	d.Limit, d.Cause, d.Next = math.Inf(1), CauseRecovered, longestTick
	d.Groups, d.Routes = d.Groups[:0], d.Routes[:0]
	for _, b := range a.bottlenecks {
		group := Group{Limit: math.Inf(1), Cause: CauseRecovered}
		if b != nil {
			group, d.Next = Group{Limit: b.limit, Cause: b.cause}, min(d.Next, b.lookEvery())
		}
		d.Groups = append(d.Groups, group)
	}
	var usual, work, calls float64
	for _, r := range a.routes {
		decision := RouteDecision{Cost: r.cost(), Baseline: r.calls.typical, Capacity: r.capacity}
		if b := r.bottleneck; b != nil {
			decision.Group, decision.Evidence = slices.Index(a.bottlenecks, b)+1, b.evidence
		} else if r.trouble != nil {
			decision.Evidence = r.trouble
		}
		d.Routes, d.Next = append(d.Routes, decision), min(d.Next, r.lookEvery)
		if r.calls.known() {
			usual, work, calls = usual+r.calls.usual-1, work+float64(r.Admitted)*float64(r.calls.mean), calls+float64(r.Admitted)
		}
	}
	d.Baseline = time.Duration(work / max(calls, 1))
	// Calls that wait for something other than a core come on top, with room to swing.
	d.Swamped = swampedRoom*a.cores + 2*max(int(usual)-2*a.cores, 0)
	if backpressure {
		d.Limit, d.Cause = a.rampUp(), CauseRoom
	}
	return *d
}

// rampUp returns the limit for calls that wait as long as they must.
func (a *auto) rampUp() float64 {
	var served, inFlight int
	for _, r := range a.routes {
		served, inFlight = served+r.Calls.Served, inFlight+r.InFlight
	}
	if served >= a.rampServed {
		a.ramp, a.rampServed = float64(max(2*inFlight, slowStart)), served+max(inFlight, slowStart/2)
	}
	return a.ramp
}

// boundary returns a round time after now, with round times about period apart. They
// are multiples of a power of two, so the members of a fleet pick the same ones without
// talking. Only a cut that they make together drains a queue that they share.
func boundary(now, period time.Duration) time.Duration {
	period = roundPeriod(period)
	return ((now+period/4)/period + 1) * period
}

func roundPeriod(d time.Duration) time.Duration {
	return 1 << int(math.Log2(float64(max(d, leastWait)))+0.5)
}

func sum[T any](items []T, of func(T) float64) (sum float64) {
	for _, item := range items {
		sum += of(item)
	}
	return sum
}
