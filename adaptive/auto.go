package adaptive

import (
	"math"
	"slices"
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
	// Auto looks at a route looksPerLatency times in each latency, but not more often than leastLook.
	looksPerLatency, leastLook = 4, time.Millisecond
	// swampedRoom calls for each core keep swamped cores busy. Holding to that bounds
	// a pile-up in the moments before there is the evidence to cut.
	swampedRoom = 8
	// With backpressure the limit starts at slowStart and doubles in each latency.
	// Waiting costs such calls nothing, and ten thousand at once could bring a backend down.
	slowStart = 8
)

// auto is the state of [Auto]. A route is either open, and watched for a queue, or
// held with the others that share its bottleneck:
//
//	open     → probing   a queue shows, calls only time out, or slow calls leave doubt
//	probing  → steering  latency is back at the baseline, or has stopped falling
//	probing  → open      it never fell: the calls are slower, not queued
//	steering → probing   a routine check, timeouts, or cuts that do not help
//	steering → open      the load fits again
type auto struct {
	rule   Rule // nil for Auto's own
	now    time.Duration
	cpu    weir.CPU
	cores  int
	routes []*watched
	// bottlenecks is in step with the Decision's Groups. An element is nil while it is unused.
	bottlenecks []*bottleneck
	decision    Decision

	// ramp is the limit under backpressure, which doubles after rampServed successes in all.
	ramp       float64
	rampServed int
	scratch    [2]profile
}

// watched is what Auto knows of one route.
type watched struct {
	*Route
	calls, gaps *signal // gaps is nil until there are any
	lookAt      time.Duration
	// timeouts rises with each call that meets overload, and falls faster with each success.
	timeouts     int
	answered     int
	answeredAt   time.Duration
	streamed     bool
	looked       int
	chance, peak float64
	exposures    []exposure

	queuedUntil       time.Duration
	served, overloads int // at the last look
	// harmless is a number in flight that has been shown to do no harm, until harmlessUntil.
	harmless      float64
	harmlessUntil time.Duration
	trouble       *trouble
	capacity      float64 // see RouteDecision

	member
}

// completed counts the calls that were served to their end.
func (r *watched) completed() int { return r.Calls.Served - r.Streams }

// signals yields those that have a baseline.
func (r *watched) signals(yield func(*signal) bool) {
	_ = (!r.calls.known() || yield(r.calls)) && r.gaps != nil && r.gaps.known() && yield(r.gaps)
}

// Update implements [Controller].
func (a *auto) Update(w Window) Decision {
	a.now, a.cpu, a.cores = w.End, w.CPU, w.Cores
	for _, record := range w.Routes[len(a.routes):] {
		r := &watched{Route: record, lookAt: a.now}
		r.calls = &signal{Series: &record.Calls, route: r, since: math.MinInt64 / 2, endedAt: a.now}
		a.routes = append(a.routes, r)
	}
	var suspects []*watched
	for _, r := range a.routes {
		if a.now >= r.lookAt && (r.InFlight > 0 || r.Ended > r.looked || r.calls.slow) {
			if a.look(r) {
				suspects = append(suspects, r)
			}
		}
	}
	a.examine(suspects)
	for i, b := range a.bottlenecks {
		if b != nil && !b.update() {
			a.bottlenecks[i] = nil
		}
	}
	return a.decide(w)
}

// look brings r up to date, and reports whether it is open and in trouble.
func (a *auto) look(r *watched) bool {
	r.lookAt, r.looked = a.now+max(r.Calls.typical()/looksPerLatency, leastLook), r.Ended
	if r.streamed = r.streamed || r.Streams > 0; r.Calls.Served > r.served {
		r.answered, r.answeredAt = r.Admitted-r.Ended, a.now
	}
	r.timeouts = max(r.timeouts+r.Overloads-r.overloads-timeoutsPerSuccess*(r.Calls.Served-r.served), 0)
	r.timeouts, r.served, r.overloads = min(r.timeouts, 2*timeoutStreak), r.Calls.Served, r.Overloads
	if r.gaps == nil && r.Gaps.Served > 0 {
		r.gaps = &signal{Series: &r.Gaps, route: r, since: r.Gaps.Recent[0].Start, endedAt: a.now}
	}

	if r.calls.watch(a.now, &a.scratch[0]); r.gaps != nil {
		r.gaps.watch(a.now, &a.scratch[0])
	}
	if a.sortOut(r); r.bottleneck != nil {
		return false
	}
	if r.calls.slow {
		r.peak = max(r.peak, r.backlog(a.now))
	} else {
		r.chance, r.peak = max(r.chance*(1-1.0/chanceMemory), r.peak), 0
	}
	r.review(a.now)
	return r.slowest() != nil || r.timingOut()
}

func (a *auto) decide(w Window) Decision {
	d := &a.decision
	d.Limit, d.Cause, d.Next = math.Inf(1), CauseRecovered, longestTick
	d.Groups, d.Routes = d.Groups[:0], d.Routes[:0]
	for _, b := range a.bottlenecks {
		if b == nil {
			d.Groups = append(d.Groups, Group{Limit: math.Inf(1), Cause: CauseRecovered})
		} else {
			d.Groups = append(d.Groups, Group{Limit: b.limit, Cause: b.cause})
		}
	}
	var usual, work, weight float64
	for _, r := range a.routes {
		decision := RouteDecision{Cost: r.cost(), Baseline: r.calls.typical, Capacity: r.capacity}
		if b := r.bottleneck; b != nil {
			decision.Group, decision.Evidence = slices.Index(a.bottlenecks, b)+1, b.evidence
		} else if t := r.trouble; t != nil && (t.slower() || t.failing()) {
			decision.Evidence = r.trouble
		}
		d.Routes, d.Next = append(d.Routes, decision), min(d.Next, max(r.lookAt-a.now, leastLook))
		if r.calls.known() {
			usual += r.calls.usual - 1
			work, weight = work+float64(r.Admitted)*float64(r.calls.mean), weight+float64(r.Admitted)
		}
	}
	d.Baseline = time.Duration(work / max(weight, 1))
	// Calls that wait for something other than a core come on top, with room to swing.
	d.Swamped = swampedRoom*w.Cores + 2*max(int(usual)-2*w.Cores, 0)
	if w.Backpressure {
		d.Limit, d.Cause = a.rampUp(), CauseRoom
	}
	return *d
}

// rampUp returns the limit for calls that wait as long as they must.
func (a *auto) rampUp() float64 {
	var served, inFlight, stuck int
	for _, r := range a.routes {
		served, inFlight, stuck = served+r.Calls.Served, inFlight+r.InFlight, stuck+r.Admitted-r.Ended-r.InFlight
	}
	if served >= a.rampServed {
		a.ramp, a.rampServed = float64(max(2*inFlight, slowStart)), served+max(inFlight, slowStart/2)
	}
	return a.ramp + float64(stuck)
}
