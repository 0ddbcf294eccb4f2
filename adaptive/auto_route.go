package adaptive

import (
	"math"
	"time"
)

const (
	// Auto looks at a route looksPerLatency times in each latency.
	looksPerLatency = 4
	// A wait under leastWait is no queue, however quick calls should be. A scheduler
	// or collector causes as much, and a real overload soon causes more.
	leastWait = 5 * time.Millisecond

	// A backlog counts from leastSlack, or slackFactor times the longest that has come and
	// gone by itself. Chance seldom gives mostSlack, even at 80% load on one worker.
	leastSlack, slackFactor, mostSlack = 6, 2.5, 36
	// firstSlack serves until a route has had the calls to tell.
	firstSlack = 24
	// What Auto has found out about a route is believed for memory baselines, and at least leastMemory.
	memory, leastMemory = 1000, 5 * time.Minute
)

// never is a time before any other.
const never = time.Duration(math.MinInt64 / 2)

// watched is what Auto knows of one route.
type watched struct {
	*auto
	*Route
	calls, gaps *signal // gaps is nil until there are any
	streamed    bool    // it has had a stream

	lookedAt, lookEvery time.Duration
	looked              counts
	// timeouts rises with each call that meets overload, and falls faster with each success.
	timeouts int
	// answeredAt is when a call last succeeded, and waiting the number then in flight.
	answeredAt time.Duration
	waiting    int

	// chance is the longest backlog that has lately come and gone by itself, and peak the present one's.
	chance, peak float64
	// harmless is a number in flight that has been shown to do no harm, until harmlessUntil.
	harmless      float64
	harmlessUntil time.Duration
	// Until overloadedUntil, what a lasting overload showed still stands.
	overloadedUntil time.Duration
	// restUntil is the end of its rest after a probe that bought nothing.
	restUntil time.Duration
	capacity  float64 // see RouteDecision
	trouble   *trouble

	member
	exposures []exposure // by bottleneck
}

// counts is a reading of a route's totals.
type counts struct {
	admitted, rejected, ended, served, completed, overloads int
	busy                                                    time.Duration
}

func (r *watched) counts() counts {
	return counts{r.Admitted, r.Rejected, r.Ended, r.Calls.Served, r.completed(), r.Overloads, r.Busy}
}

// completed counts the calls that were served to their end.
func (r *watched) completed() int { return r.Calls.Served - r.Streams }

func (a *auto) watch(record *Route) *watched {
	r := &watched{auto: a, Route: record, lookedAt: never, answeredAt: a.now, lookEvery: leastWait, harmlessUntil: never, overloadedUntil: never}
	r.calls = r.signal(&record.Calls)
	return r
}

// signals yields the calls, and the gaps if there are any.
func (r *watched) signals(yield func(*signal) bool) {
	_ = yield(r.calls) && r.gaps != nil && yield(r.gaps)
}

// look brings r up to date, if it is time to and anything has happened.
func (r *watched) look() {
	if r.now-r.lookedAt < r.lookEvery || r.InFlight == 0 && r.Ended == r.looked.ended {
		return
	}
	served := r.Calls.Served - r.looked.served
	if served > 0 {
		r.answeredAt, r.waiting = r.now, r.Admitted-r.Ended
	}
	r.timeouts = min(max(r.timeouts+r.Overloads-r.looked.overloads-failuresPerSuccess*served, 0), 2*max(recentCalls, r.longestRun()))
	r.looked, r.lookedAt, r.lookEvery = r.counts(), r.now, max(r.Calls.latest()/looksPerLatency, leastWait)
	if r.streamed = r.streamed || r.Streams > 0; r.gaps == nil && r.Gaps.Served > 0 {
		r.gaps = r.signal(&r.Gaps)
	}
	for s := range r.signals {
		s.look()
	}
	if r.calls.slow && r.bottleneck == nil {
		r.peak = max(r.peak, r.backlog())
	} else {
		r.chance, r.peak = max(r.chance*(1-1.0/(looksPerLatency*2*memory)), r.peak), 0
	}
	if r.trouble != nil && !r.trouble.stands() {
		r.trouble = nil
	}
	if s := r.calls; r.trouble == nil && r.bottleneck == nil && s.trusted && s.failedShare() > 3*tolerance { // it crept in
		r.trouble = &trouble{signal: s, usual: s.typical, until: r.now + 2*leastMemory}
	}
	r.sortOut()
}

// slowest returns the signal of an open route that is slow, if any, and the gaps if both are.
func (r *watched) slowest() (slow *signal) {
	for s := range r.signals {
		if s.slow && r.bottleneck == nil {
			slow = s
		}
	}
	return slow
}

// backlog is how many more of r's calls are in flight than is known to be harmless.
func (r *watched) backlog() float64 {
	if r.now > r.harmlessUntil {
		r.harmless = 0
	}
	return float64(r.InFlight) - max(r.calls.usual, r.harmless)
}

// excess is how many more are in flight than usual. What is harmless in passing is not so for good.
func (r *watched) excess() float64 { return float64(r.InFlight) - r.calls.usual }

// excuse notes that so many calls in flight did no harm.
func (r *watched) excuse(inFlight float64) {
	r.harmless, r.harmlessUntil = max(r.harmless, 2*inFlight), r.now+max(memory*r.cost(), leastMemory)
	r.overloadedUntil = never
}

// swing is how far above the usual the number in flight often is.
func (r *watched) swing() float64 { return math.Sqrt(r.calls.usual) }

// rising reports whether more of r's calls are in flight than random arrivals explain.
func (r *watched) rising() bool { return r.excess() > 2*(1+r.swing()) }

// slack is a backlog that chance would not give r. At a small backend, chance gives a lot.
func (r *watched) slack() float64 {
	if r.calls.calls() < 2*trustedCalls {
		return firstSlack
	}
	return clamp(slackFactor*r.chance, leastSlack+2*r.swing(), mostSlack)
}

// nested is the share of r's calls that were made for admitted requests.
func (r *watched) nested() float64 { return float64(r.Nested) / float64(max(r.Admitted, 1)) }

// cost is how long one of r's calls holds a slot when it meets no queue.
func (r *watched) cost() time.Duration {
	cost := r.calls.mean
	if cost == 0 {
		cost = r.Calls.Mean
	}
	if r.throughput > 0 {
		cost += scale(time.Second, r.open/r.throughput)
	}
	return max(cost, time.Microsecond)
}
