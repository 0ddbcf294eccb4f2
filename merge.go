package weir

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
)

// These bound the Stats of any number of gates.
const (
	maxRoutes           = 256
	maxDecisions        = 64
	maxExplanationBytes = 2048 // several gates' explanations, and still fit for a log line
)

// otherRoutes stands for the routes past maxRoutes.
const otherRoutes = "(other)"

func statsOf(g Gate) Stats {
	if r, ok := as[Reporter](g); ok {
		return r.Stats()
	}
	return Stats{}
}

// merge adds another gate's amounts to s, and keeps the worse of each other
// figure. It leaves out Routes, and shares no memory with o.
func (s *Stats) merge(o *Stats) {
	s.Limit += o.Limit
	s.InFlight += o.InFlight
	s.Queued += o.Queued
	s.Capacity += o.Capacity
	s.Oldest = max(s.Oldest, o.Oldest)
	s.Mean, s.Baseline = max(s.Mean, o.Mean), max(s.Baseline, o.Baseline)
	s.P50, s.P90, s.P99 = max(s.P50, o.P50), max(s.P90, o.P90), max(s.P99, o.P99)
	s.TargetP90, s.TargetP99 = max(s.TargetP90, o.TargetP90), max(s.TargetP99, o.TargetP99)
	s.TargetUnreachable = s.TargetUnreachable || o.TargetUnreachable
	if s.Cause == "" || o.Cause != "" && o.Level > s.Level {
		s.Cause = o.Cause
	}
	s.Utilisation, s.Level = max(s.Utilisation, o.Utilisation), max(s.Level, o.Level)
	s.Explanation = joinExplanations(s.Explanation, o.Explanation)
	if len(o.Decisions) > 0 {
		s.Decisions = append(s.Decisions, o.Decisions...)
		slices.SortStableFunc(s.Decisions, func(a, b Decision) int { return a.At.Compare(b.At) })
		s.Decisions = slices.Delete(s.Decisions, 0, max(len(s.Decisions)-maxDecisions, 0))
	}
	s.add(&o.Counts)
	for _, r := range o.Readings {
		if have := s.reading(r.Name); have != nil {
			have.Value += r.Value
		} else {
			s.Readings = append(s.Readings, r)
		}
	}
}

func (s *Stats) reading(name string) *Reading {
	if i := slices.IndexFunc(s.Readings, func(r Reading) bool { return r.Name == name }); i >= 0 {
		return &s.Readings[i]
	}
	return nil
}

// joinExplanations returns a, and then b if that is new and fits.
func joinExplanations(a, b string) string {
	if a == "" || len(a)+len(b) >= maxExplanationBytes || strings.Contains(a, b) {
		return cmp.Or(a, b)
	}
	return a + " " + b
}

// totals returns only the figures that never fall, other than those of routes.
func (s *Stats) totals() *Stats {
	return &Stats{Counts: s.Counts, Readings: slices.DeleteFunc(slices.Clone(s.Readings), func(r Reading) bool { return !r.Counter })}
}

func (c *Counts) add(o *Counts) {
	c.Admitted += o.Admitted
	c.Rejected += o.Rejected
	addEach(c.Completed[:], o.Completed[:])
	for reason := range c.RejectedBy {
		addEach(c.RejectedBy[reason][:], o.RejectedBy[reason][:])
	}
	for cause, n := range o.Changes {
		if c.Changes == nil {
			c.Changes = map[Cause]uint64{}
		}
		c.Changes[cause] += n
	}
	c.Latency.add(&o.Latency)
	c.Wait.add(&o.Wait)
	c.FirstEvent.add(&o.FirstEvent)
	c.Gap.add(&o.Gap)
}

func addEach(to, from []uint64) {
	for i, n := range from {
		to[i] += n
	}
}

// plus adds another gate's amounts for the route, and keeps the worse of each other figure.
func (r RouteStats) plus(o RouteStats) RouteStats {
	if o.State > r.State {
		r.State, r.Explanation = o.State, o.Explanation
	}
	r.Limit += o.Limit
	r.InFlight += o.InFlight
	r.Streams += o.Streams
	r.Baseline, r.Latency = max(r.Baseline, o.Baseline), max(r.Latency, o.Latency)
	r.Admitted += o.Admitted
	r.Rejected += o.Rejected
	return r
}

// A routeSum holds routes' figures by name.
type routeSum map[string]RouteStats

func (sum routeSum) add(name string, r RouteStats) {
	total := sum[name].plus(r)
	total.Route = name
	sum[name] = total
}

func (sum routeSum) sorted() []RouteStats {
	return slices.SortedFunc(maps.Values(sum), func(a, b RouteStats) int { return cmp.Compare(a.Route, b.Route) })
}

// routeNames are the routes that a Keyed lists. A route is listed for good or
// never, since totals would fall if it moved to or from otherRoutes.
type routeNames struct {
	mu     sync.Mutex
	listed map[string]bool
}

// of returns the name under which a route's figures go.
func (n *routeNames) of(route string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.listed[route]:
	case len(n.listed) == maxRoutes:
		return otherRoutes
	case n.listed == nil:
		n.listed = map[string]bool{route: true}
	default:
		n.listed[route] = true
	}
	return route
}
