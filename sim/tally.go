package sim

import (
	"math"
	"time"

	"github.com/weir/weir/internal/latency"
)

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
	p := percentiles(&c.latencies)
	return Summary{
		Offered: c.counts[offered], Served: c.counts[served], Rejected: c.counts[refused],
		TimedOut: c.counts[timedOut], Failed: c.counts[failed], Late: c.counts[late],
		Mean: c.latencies.Mean(), P50: p.P50, P90: p.P90, P99: p.P99,
	}
}

func percentiles(s *latency.Sketch) Percentiles {
	return Percentiles{s.Quantile(0.5), s.Quantile(0.9), s.Quantile(0.99)}
}

// An account is the score of users' calls to one route.
type account struct {
	counter
	route                 *route
	ideal                 float64
	work, wasted          float64
	firstEvents           latency.Sketch
	nested, nestedRefused int

	claim *claim // in this phase, if users call it
	// Of recorded calls:
	usual average
	asked asked
}

// shortfall is the part of the ideal that was not served on time.
func (a *account) shortfall() float64 {
	return max(0, a.ideal-float64(a.counts[served]-a.counts[late]))
}

func (a *account) effort() Effort {
	const longest = math.MaxInt64 / 2
	return Effort{time.Duration(min(a.work, longest)), time.Duration(min(a.wasted, longest)), percentiles(&a.firstEvents)}
}

// tally is the run's score so far.
type tally struct {
	calls    int
	busy     float64 // nanoseconds spent in flight by all tries
	length   time.Duration
	phases   []PhaseResult
	accounts []*account
	bySource []*counter
	sourceOf map[string]*counter
	series   series
}

func (t *tally) openAccount(name string, of *route) *account {
	a := &account{name: name, route: of}
	t.accounts = append(t.accounts, a)
	return a
}

func (t *tally) source(name string) *counter {
	if t.sourceOf == nil {
		t.sourceOf = map[string]*counter{}
	}
	if t.sourceOf[name] == nil {
		t.sourceOf[name] = &counter{name: name}
		t.bySource = append(t.bySource, t.sourceOf[name])
	}
	return t.sourceOf[name]
}

// listed reports whether an account has a line in Result.Routes.
func (t *tally) listed(a *account) bool {
	return a.name != "" || len(t.accounts) > 1 && a.counts[offered] > 0
}

func (e *engine) count(c *call, f fate) {
	a, took := c.account, e.now-c.start
	a.add(f, took, c.onTime)
	if c.work > 0 {
		if a.work += float64(c.work); f != served {
			a.wasted += float64(c.work)
		}
	}
	if e.series.most > 0 {
		e.series.current.add(f, took, c.onTime)
	}
	if c.source != nil {
		c.source.add(f, took, c.onTime)
	}
}

func (e *engine) result() Result {
	for _, resource := range e.resources {
		resource.ledger.shareRound()
	}
	r := Result{
		Start: time.Unix(0, int64(e.epoch)), Length: e.length, Calls: e.calls,
		InFlight: e.busy / float64(max(e.now, 1)), Phases: e.phases, Series: e.points(),
	}
	var total account
	var shortfall, entitled float64
	for _, a := range e.accounts {
		total.merge(&a.counter)
		total.firstEvents.Merge(&a.firstEvents)
		total.work, total.wasted = total.work+a.work, total.wasted+a.wasted
		route := RouteResult{
			Name: a.name, Tier: a.route.tier.Name, Ideal: a.ideal, Summary: a.summary(), Effort: a.effort(),
			Nested: a.nested, NestedRejected: a.nestedRefused,
		}
		if a.ideal > 0 {
			route.Loss, route.Goodput = a.shortfall()/a.ideal, float64(route.Served)/a.ideal
			r.Ideal, r.RouteLoss = r.Ideal+a.ideal, r.RouteLoss+route.Loss
			shortfall, entitled = shortfall+a.shortfall(), entitled+1
		}
		if e.listed(a) {
			r.Routes = append(r.Routes, route)
		}
	}
	if r.Summary, r.Effort = total.summary(), total.effort(); r.Ideal > 0 {
		r.Loss, r.RouteLoss, r.Goodput = shortfall/r.Ideal, r.RouteLoss/entitled, float64(r.Served)/r.Ideal
	}
	for _, c := range e.bySource {
		r.Sources = append(r.Sources, SourceResult{c.name, c.summary()})
	}
	for _, t := range e.tiers {
		stats := t.stats()
		r.Tiers = append(r.Tiers, TierResult{t.Name, t.offered, t.refused, stats, t.decisions})
	}
	for _, resource := range e.resources {
		resource.catchUp(e.now)
		result := ResourceResult{Name: resource.spec.Name}
		if provided := resource.provided(e.now); provided > 0 {
			result.Utilisation = min(resource.busy/provided, 1)
		}
		r.Resources = append(r.Resources, result)
	}
	return r
}
