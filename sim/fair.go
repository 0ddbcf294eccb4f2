package sim

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A claim is what users ask of one route, and what it is entitled to.
type claim struct {
	route *route
	share float64 // of the phase's calls
	asks  float64 // calls a second that meet no error
	gets  float64 // its max-min fair part of those
	// ceiling is what it gets, and what the resources that it needs have to spare.
	ceiling float64
	// bottleneck is the full resource that keeps it from having all it asks.
	bottleneck *resource
	// closedLoop is the calls a second that Callers could have served on it.
	closedLoop float64
	heaviest   float64 // the largest part of any resource that one call a second takes
}

// part is the part of a resource that one call a second takes.
func (n need) part() float64 {
	if n.resource.Stalled {
		return math.Inf(1)
	}
	return n.time / float64(time.Second) / float64(n.resource.Workers)
}

// reckon works out what could be served under the present rate and conditions.
func (e *engine) reckon() {
	e.creditCallers()
	e.reckonings++
	for _, r := range e.resources {
		r.stretch = cmp.Or(r.Slower, 1) * r.drift.factor
	}
	rate := e.rate()
	e.reckonedRate = rate
	var idle float64
	load := make([]float64, len(e.resources)) // of one call a second, in the phase's mix
	for _, c := range e.claims {
		o := e.foresee(c.route)
		c.asks, c.heaviest = rate*c.share*o.succeeds, 0
		idle += c.share * o.idle.mean
		for _, n := range o.needs {
			c.heaviest = max(c.heaviest, n.part())
			load[n.resource.index] += c.share * n.part()
		}
	}
	shareOut(e.claims, len(e.resources))

	e.capacity = 1 / slices.Max(append(load, 0))
	e.knee = e.capacity * idle / float64(time.Second)
	var gets, knee, succeeds float64
	for _, c := range e.claims {
		gets, knee = gets+c.gets, knee+c.gets*c.route.idle.mean/float64(time.Second)
		succeeds += c.share * c.route.succeeds
	}
	if e.phase.Callers > 0 && succeeds > 0 {
		cycle := (idle + float64(e.phase.Think)) / float64(time.Second)
		served := min(max(e.capacity-rate, 0), succeeds*float64(e.phase.Callers)/cycle)
		for _, c := range e.claims {
			c.closedLoop = served * c.share * c.route.succeeds / succeeds
		}
	}
	if len(e.claims) > 1 && gets > e.capacity { // shedding dear routes leaves room for more calls
		e.capacity, e.knee = gets, knee
	}
}

// creditCallers adds to the ideal what closed-loop callers could have had since last time.
func (e *engine) creditCallers() {
	for _, c := range e.claims {
		c.route.account.ideal += c.closedLoop * (e.now - e.credited).Seconds()
		c.closedLoop = 0
	}
	e.credited = e.now
}

// shareOut divides the resources by max-min fairness. Every route takes an equal
// and growing part of the resource that it needs most of, and stops when it has
// all that it asks or when a resource that it needs is full.
func shareOut(claims []*claim, resources int) {
	used, pace := make([]float64, resources), make([]float64, resources)
	settle := func(c *claim, gets float64, bottleneck *resource) bool {
		c.gets, c.bottleneck = gets, bottleneck
		if gets > 0 {
			for _, n := range c.route.needs {
				used[n.resource.index] += gets * n.part()
			}
		}
		return true
	}
	growing := slices.DeleteFunc(slices.Clone(claims), func(c *claim) bool {
		if i := slices.IndexFunc(c.route.needs, func(n need) bool { return n.resource.Stalled }); i >= 0 {
			return settle(c, 0, c.route.needs[i].resource)
		}
		return c.heaviest == 0 && settle(c, c.asks, nil)
	})
	for len(growing) > 0 {
		clear(pace)
		for _, c := range growing {
			for _, n := range c.route.needs {
				pace[n.resource.index] += n.part() / c.heaviest
			}
		}
		level, first := math.Inf(1), 0 // at which the first resource would fill
		for i, pace := range pace {
			if fills := max(1-used[i], 0) / pace; pace > 0 && fills < level {
				level, first = fills, i
			}
		}
		before := len(growing)
		growing = slices.DeleteFunc(growing, func(c *claim) bool { return c.asks*c.heaviest <= level && settle(c, c.asks, nil) })
		if len(growing) == before {
			growing = slices.DeleteFunc(growing, func(c *claim) bool {
				i := slices.IndexFunc(c.route.needs, func(n need) bool { return n.resource.index == first })
				return i >= 0 && settle(c, level/c.heaviest, c.route.needs[i].resource)
			})
		}
	}
	for _, c := range claims {
		spare := math.Inf(1)
		for _, n := range c.route.needs {
			if n.part() > 0 {
				spare = min(spare, max(1-used[n.resource.index], 0)/n.part())
			}
		}
		c.ceiling = c.gets + spare
	}
}
