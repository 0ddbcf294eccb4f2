package sim

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// A Point is one interval of a run. Each of its counts, summed over the series,
// is the Result's.
type Point struct {
	// End is from the start of the run.
	End, Length time.Duration
	Summary
	// Capacity is the most calls a second that the service could finish at End,
	// or zero if it is stalled or never fills. Knee is the calls in flight that
	// just reach it.
	Capacity, Knee float64
	// InFlight is the number of tries under way at End.
	InFlight int
	// Limit is the sum of the limits of a tier's gates at End, and Cause why that
	// of the first last moved. The tier is the first one with the gates under test.
	// Over 100 gates or keys are read only once they have had as many calls.
	Limit int
	Cause weir.Cause
	// Changes counts the moves of that first gate's limit since the run began.
	Changes map[weir.Cause]uint64
	// These match the Result's lists, element for element.
	Routes    []RoutePoint
	Tiers     []TierPoint
	Resources []ResourcePoint
}

// A RoutePoint is users' calls to one route in one interval.
type RoutePoint struct {
	Offered, Served, Rejected, TimedOut, Failed, Late int
	Mean                                              time.Duration
	// InFlight and Limit are as of End. Limit is zero if the route has none.
	InFlight, Limit int
	// Fair is the calls a second that it is entitled to at End, if it asks for more.
	Fair float64
}

// A TierPoint is what one tier's gates did in one interval.
type TierPoint struct {
	Offered, Rejected int
	// InFlight and Limit are as of End, over the whole fleet.
	InFlight, Limit int
}

// A ResourcePoint is how full a resource was in one interval.
type ResourcePoint struct {
	// Workers is as of End, and zero if the resource never fills.
	Workers int
	// Busy is the mean number of them in use.
	Busy float64
	// Waiting is the number of calls beyond the workers at End.
	Waiting int
}

// series collects points. When the length of the run is not known, it starts
// with short intervals, and merges them in pairs whenever it has too many.
type series struct {
	most     int
	interval time.Duration
	due      time.Duration
	bins     []*bin
	current  counter // since the last
}

// A bin is a Point in the making. The counts and means of its routes, tiers and
// resources are since the start of the run, so that it can absorb the bin before.
type bin struct {
	point   Point
	counter counter
}

func (s *series) start(points int, length time.Duration) {
	*s = series{most: points, due: never}
	if points > 0 {
		s.interval = max((length-1)/time.Duration(points)+1, time.Millisecond)
		s.due = s.interval
	}
}

func (e *engine) addPoint() {
	s := &e.series
	s.bins = append(s.bins, e.closeBin())
	// A sliver at the end would show one or two calls as a wild rate.
	if n := len(s.bins); e.stopped && n > 1 && e.now-s.bins[n-2].point.End < s.interval/4 {
		s.bins[n-1].counter.merge(&s.bins[n-2].counter)
		s.bins = append(s.bins[:n-2], s.bins[n-1])
	}
	if len(s.bins) > s.most {
		s.coarsen()
	}
	if s.due = (e.now/s.interval + 1) * s.interval; e.stopped {
		s.due = never
	}
}

func (s *series) coarsen() {
	s.interval *= 2
	var merged []*bin
	for i, b := range s.bins {
		if i%2 == 1 {
			b.counter.merge(&merged[i/2].counter)
			merged = merged[:i/2]
		}
		merged = append(merged, b)
	}
	s.bins = merged
}

func (e *engine) closeBin() *bin {
	p := Point{End: e.now, InFlight: e.pending.Len()}
	if !math.IsInf(e.capacity, 1) {
		p.Capacity, p.Knee = e.capacity, e.knee
	}
	for _, t := range e.tiers {
		t.read()
		p.Tiers = append(p.Tiers, TierPoint{t.offered, t.refused, t.inFlight, t.reading.limit})
	}
	tested := e.tested().reading
	p.Limit, p.Cause, p.Changes = tested.limit, tested.cause, tested.changes
	for _, a := range e.accounts {
		p.Routes = append(p.Routes, a.point(a.route.tier.reading.routeLimits[a.name]))
	}
	for _, r := range e.resources {
		point := ResourcePoint{Workers: r.Workers, Busy: r.busy + float64(e.now-r.updated)*float64(r.inUse)}
		if r.bounded() {
			point.Waiting = max(r.jobs()+r.held-r.Workers, 0)
		}
		p.Resources = append(p.Resources, point)
	}
	b := &bin{p, e.series.current}
	e.series.current = counter{}
	return b
}

func (a *account) point(limit int) RoutePoint {
	n := a.counts
	p := RoutePoint{
		Offered: n[offered], Served: n[served], Rejected: n[refused], TimedOut: n[timedOut], Failed: n[failed], Late: n[late],
		Mean: a.latencies.Mean(), InFlight: n[offered] - n[served] - n[refused] - n[timedOut] - n[failed], Limit: limit,
	}
	if a.claim != nil && a.claim.bottleneck != nil {
		p.Fair = a.claim.gets
	}
	return p
}

// points ends the series.
func (e *engine) points() (points []Point) {
	s := &e.series
	if s.most == 0 {
		return nil
	}
	if s.due != never || s.current.counts != [fates]int{} {
		if s.due != never { // the run ended as the calls stopped
			e.addPoint()
		} else {
			s.bins = append(s.bins, e.closeBin())
		}
	}
	before := Point{Tiers: make([]TierPoint, len(e.tiers)), Resources: make([]ResourcePoint, len(e.resources))}
	var carried counter
	for i, b := range s.bins {
		if carried.merge(&b.counter); b.point.End == before.End && i < len(s.bins)-1 {
			continue // no time has passed, so the next point takes its counts
		}
		points = append(points, e.between(before, b.point))
		points[len(points)-1].Summary, before, carried = carried.summary(), b.point, counter{}
	}
	return points
}

// between returns the Point for the interval between two bins.
func (e *engine) between(from, to Point) Point {
	p := to
	p.Length, p.Routes, p.Tiers, p.Resources = max(to.End-from.End, 1), nil, nil, nil
	routeOf := func(p Point, i int) RoutePoint {
		if i < len(p.Routes) {
			return p.Routes[i]
		}
		return RoutePoint{} // a recorded route that had not yet appeared
	}
	for i, a := range e.accounts {
		if e.listed(a) {
			p.Routes = append(p.Routes, routeOf(to, i).since(routeOf(from, i)))
		}
	}
	for i, t := range to.Tiers {
		t.Offered, t.Rejected = t.Offered-from.Tiers[i].Offered, t.Rejected-from.Tiers[i].Rejected
		p.Tiers = append(p.Tiers, t)
	}
	for i, r := range to.Resources {
		r.Busy = (r.Busy - from.Resources[i].Busy) / float64(p.Length)
		p.Resources = append(p.Resources, r)
	}
	return p
}

func (p RoutePoint) since(o RoutePoint) RoutePoint {
	took := float64(p.Mean)*float64(p.Served) - float64(o.Mean)*float64(o.Served)
	p.Offered, p.Served, p.Rejected = p.Offered-o.Offered, p.Served-o.Served, p.Rejected-o.Rejected
	p.TimedOut, p.Failed, p.Late = p.TimedOut-o.TimedOut, p.Failed-o.Failed, p.Late-o.Late
	p.Mean = time.Duration(max(took, 0) / float64(max(p.Served, 1)))
	return p
}

// tested returns the first tier that has the gates under test, or else the first.
func (e *engine) tested() *tier {
	for _, t := range e.tiers {
		if t.Gate == nil {
			return t
		}
	}
	return e.tiers[0]
}
