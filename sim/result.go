package sim

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/latency"
)

// A Result is how one kind of gate fared in one run.
//
// Loss and Goodput are shares of the ideal: every call while the service can
// keep up, and its capacity while it cannot.
type Result struct {
	// Ideal is how many calls could have been served. If none could, Loss and
	// Goodput have no meaning, and are zero.
	Ideal float64
	// Loss is the share of the ideal that was not served on time. A call is on
	// time if it took at most twice as long as on an idle service; a short call
	// may always wait for one mean latency.
	Loss float64
	// Goodput is the share of the ideal that was served before its timeout.
	Goodput float64
	// Length is how long calls kept arriving.
	Length time.Duration
	// Calls counts calls, however many tries each had.
	Calls int
	// InFlight is the mean number of tries under way.
	InFlight float64
	Summary
	// Sources breaks the summary down by Source name, in order of appearance.
	Sources []SourceResult
	// Tiers has one element for each tier.
	Tiers []TierResult
	// Series is empty unless Options.Points asks for it.
	Series []Point
}

// A Summary counts tries by how they ended.
type Summary struct {
	// Offered is the sum of the next four.
	Offered, Served, Rejected, TimedOut, Failed int
	// Late counts those served that were not on time.
	Late int
	// These are of served tries, as the caller saw them, waiting included.
	Mean, P50, P90, P99 time.Duration
}

// A SourceResult is the summary of one Source.
type SourceResult struct {
	Name string
	Summary
}

// A TierResult is what one tier's gates did.
type TierResult struct {
	Name              string
	Offered, Rejected int
	// Gates is the final state of each gate that is a [weir.Reporter].
	Gates []weir.Stats
}

// fate is what is counted of a try.
type fate uint8

const (
	served fate = iota
	refused
	timedOut
	failed
	offered
	late
	fates
)

type counter struct {
	name      string
	counts    [fates]int
	latencies latency.Sketch
}

func (c *counter) add(f fate, took, onTime time.Duration) {
	c.counts[f]++
	if f == served {
		c.latencies.Add(took)
		if took > onTime {
			c.counts[late]++
		}
	}
}

func (c *counter) merge(o *counter) {
	for f, n := range o.counts {
		c.counts[f] += n
	}
	c.latencies.Merge(&o.latencies)
}

func (c *counter) summary() Summary {
	return Summary{
		Offered: c.counts[offered], Served: c.counts[served], Rejected: c.counts[refused],
		TimedOut: c.counts[timedOut], Failed: c.counts[failed], Late: c.counts[late],
		Mean: c.latencies.Mean(), P50: c.latencies.Quantile(0.5), P90: c.latencies.Quantile(0.9), P99: c.latencies.Quantile(0.99),
	}
}

// tally is the run's score so far.
type tally struct {
	calls    int
	ideal    float64
	busy     float64 // nanoseconds spent in flight by all tries
	length   time.Duration
	current  counter // since the last point of the series
	bySource []*counter
	series   series
}

func (t *tally) source(name string) *counter {
	for _, c := range t.bySource {
		if c.name == name {
			return c
		}
	}
	c := &counter{name: name}
	t.bySource = append(t.bySource, c)
	return c
}

func (e *engine) count(c *call, f fate) {
	e.current.add(f, e.now-c.start, c.onTime)
	if c.source != nil {
		c.source.add(f, e.now-c.start, c.onTime)
	}
}

func (e *engine) result() Result {
	total := &e.current
	points := e.series.points()
	for _, b := range e.series.bins {
		total.merge(&b.counter)
	}
	r := Result{Ideal: e.ideal, Length: e.length, Calls: e.calls, InFlight: e.busy / float64(max(e.now, 1)), Summary: total.summary(), Series: points}
	if e.ideal > 0 {
		r.Loss, r.Goodput = max(0, 1-float64(r.Served-r.Late)/e.ideal), float64(r.Served)/e.ideal
	}
	for _, c := range e.bySource {
		r.Sources = append(r.Sources, SourceResult{c.name, c.summary()})
	}
	for i := range e.tiers {
		t := &e.tiers[i]
		r.Tiers = append(r.Tiers, TierResult{t.Name, t.offered, t.refused, t.stats()})
	}
	return r
}
