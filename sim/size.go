package sim

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// The limits on a scenario, far above real use, keep a run to minutes and its
// memory to hundreds of megabytes.
const (
	maxCalls      = 3e8 // counting retries, each tier or step, and each event of a stream
	maxInFlight   = 2e6
	maxRecorded   = 5e5 // in flight, which is only found out on the way
	maxTiers      = 16
	maxFleet      = 10_000
	maxPhases     = 100_000 // counting repeats
	maxKinds      = 100     // of class in a mix
	maxLength     = 366 * 24 * time.Hour
	maxRetries    = 100
	maxVariations = 4
	maxResources  = 100
	maxRoutes     = 1000
	maxSteps      = 32
	maxTimes      = 1000
	maxDepth      = 16      // of calls within calls
	maxFanOut     = 100_000 // steps in all the calls made for one request
	maxEvents     = 100_000 // in a stream
	maxFigures    = 2e6     // points of a series, times routes and resources
	maxReckoning  = 2e7     // changes of conditions, times the routes, steps and resources that feel them
)

// A graph is a scenario's routes by name.
type graph map[string]*node

// A node is a route, and the size of one call with all those made for it.
type node struct {
	*Route
	steps     float64
	events    float64 // that the engine plays, if every retry is used
	least     float64 // nanoseconds that its own steps and one of each call take
	depth     int     // zero until it is measured
	measuring bool
}

func (g graph) measure(n *node) error {
	if n.measuring {
		return fmt.Errorf("Steps lead back to %.40q, and routes cannot call each other in a circle", n.Name) //nolint:staticcheck // begins with a field's name
	}
	if n.depth > 0 {
		return nil
	}
	n.measuring, n.depth = true, 1
	for _, s := range n.Steps {
		n.steps++
		if s.Call == "" {
			work := moments(s.Service).mean
			n.least, n.events = n.least+work, n.events+float64(max(s.Stream.Events, 1))
			if s.Stream.Gap > 0 {
				n.events += min(work/float64(s.Stream.Gap), maxEvents)
			}
			continue
		}
		callee, times := g[s.Call], float64(max(s.Times, 1))
		if err := g.measure(callee); err != nil {
			return err
		}
		n.steps, n.events = n.steps+times*callee.steps, n.events+times*float64(1+s.Retries)*callee.events
		n.least, n.depth = n.least+callee.least, max(n.depth, 1+callee.depth)
	}
	n.measuring = false
	switch {
	case n.depth > maxDepth:
		return fmt.Errorf("Steps lead %d calls deep, and the limit is %d", n.depth, maxDepth) //nolint:staticcheck // as above
	case n.steps > maxFanOut:
		return fmt.Errorf("Steps lead to %.3g steps for one request, and the limit is %d", n.steps, maxFanOut) //nolint:staticcheck // as above
	}
	return nil
}

// meanCall returns the size of a phase's mean call.
func (s Scenario) meanCall(p Phase, routes graph) (mean node) {
	if len(routes) == 0 {
		mean.steps, mean.events = 1, float64(len(s.allTiers()))
		for _, b := range p.Backends {
			mean.least += float64(b.Network + b.mean())
		}
		return mean
	}
	var total float64
	quickest := 1.0
	for _, source := range p.Sources {
		total += source.Share
	}
	for _, c := range p.Resources {
		quickest = min(quickest, cmp.Or(c.Slower, 1))
	}
	for _, source := range p.Sources {
		n, share := routes[source.Route], source.Share/total
		mean.steps, mean.events, mean.least = mean.steps+share*n.steps, mean.events+share*n.events, mean.least+share*n.least*quickest
	}
	return mean
}

// checkSize bounds the work and memory of a run, supposing the worst.
func (s Scenario) checkSize(routes graph) error {
	var seconds, calls, inFlight float64
	tries, backoff, repeat := float64(1+s.Retries), cmp.Or(s.Backoff, defaultBackoff), float64(max(s.Repeat, 1))
	for _, p := range s.Phases {
		rate, length, call := max(p.Rate, p.RampTo)*highest(s.Bursts), p.Length.Seconds(), s.meanCall(p, routes)
		inFlight = max(inFlight, call.steps*(float64(p.Callers)+rate*min(tries*(s.Timeout+backoff).Seconds(), length*repeat)))
		rate += float64(p.Callers) / max(p.Think+min(time.Duration(min(call.least, float64(maxLength))), backoff, s.Timeout), 1).Seconds()
		seconds, calls = seconds+length, calls+rate*length*tries*call.events
	}
	parts := len(s.allTiers()) + len(s.Resources)
	for _, r := range s.Routes {
		parts += 1 + len(r.Steps)
	}
	changes := repeat * (float64(len(s.Phases)) + seconds/s.varyEvery().Seconds())
	switch {
	case seconds*repeat > maxLength.Seconds():
		return errors.New("the phases last longer than the limit of a year")
	case calls*repeat > maxCalls:
		return fmt.Errorf("the scenario could make %.3g calls, and the limit is %.0e: shorten it or lower its rate", calls*repeat, maxCalls)
	case inFlight > maxInFlight:
		return fmt.Errorf("%.3g calls could be in flight at once, and the limit is %.0e: lower the rate or the timeout", inFlight, maxInFlight)
	case changes*float64(parts) > maxReckoning:
		return fmt.Errorf("conditions change %.3g times, and the limit for a service of this size is %.3g: use fewer phases, or drift and bursts that last longer", changes, maxReckoning/float64(parts))
	}
	return nil
}
