package adaptive

import (
	"cmp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/list"
	"github.com/weir/weir/internal/target"
)

const (
	// Routes beyond maxRoutes, and names beyond maxRouteBytes, are all otherRoute.
	maxRoutes, maxRouteBytes = 256, 512
	otherRoute               = "(other)"

	// One call is sampled for each sampledInFlight that are in flight, so that the
	// sample reaches back for several latencies however wide the backend.
	sampledInFlight = 64
	// sampleGap, times the number of routes, is the least mean time between a
	// route's samples. It keeps the cost of control negligible for very fast calls.
	sampleGap = 20 * time.Microsecond

	// A call is stuck once another has succeeded that began later by overtakeFactor times
	// the longest of about longestMemory successes, and by at least leastOvertake.
	overtakeFactor, longestMemory, leastOvertake = 1.5, 512, 10 * time.Millisecond
	// It is also stuck after stuckFactor mean latencies, and never in under leastStuck.
	stuckFactor, leastStuck = 50, time.Second
	// Until a call has succeeded, it takes firstStuck.
	firstStuck = time.Minute
)

// A route is the limiter's state for one kind of call.
type route struct {
	Route
	// shed counts the ordinary calls refused for want of room, which takes no lock.
	// turnedAway counts the others that found none, and refused those of them that
	// never got any.
	shed                atomic.Uint64
	turnedAway, refused uint64
	// atLimit is its commonest rejection, and rejections holds the others that it has needed.
	atLimit    error
	rejections [weir.Deadline + 1]error

	flight list.List[slot]
	// live is the oldest call that has not been considered for writing off.
	live *slot
	// overtaker is when the last call to succeed began, and longest the longest that one has lately taken.
	overtaker, longest time.Duration
	// net is the ends less the starts of all calls so far.
	net       time.Duration
	skip      int           // calls to go before the next sample
	sampledAt time.Duration // no sample is taken before this

	decision   RouteDecision
	state      weir.RouteState
	stateSince time.Duration
	// noted is Rejected when the state was last considered.
	noted     int
	heldUntil time.Duration
	group     *group // nil unless it is in one
	// work is the cost of all that its group has admitted for it. See [group.favour].
	work time.Duration

	governor *target.Governor // nil without a Target
	ceiling  int              // the governor's cap
	stepped  routeTotals      // when the governor last stepped
	gauged   routeTotals      // when the gauges last moved

	lines   [weir.NumPriorities]list.List[waiter] // by rank
	waiting int
}

// routeTotals is a reading of a route's running totals.
type routeTotals struct {
	at, busy           time.Duration
	admitted, rejected int
}

func (r *route) totals(now time.Duration) routeTotals {
	r.Rejected, r.Busy = int(r.shed.Load()+r.turnedAway), r.net+time.Duration(r.flight.Len())*now
	return routeTotals{now, r.Busy, r.Admitted, r.Rejected}
}

// route returns the route of that name, making it first if need be.
func (l *Limiter) route(name string) *route {
	if r := l.lastRoute; r != nil && r.Name == name {
		return r
	}
	r := l.byName[name]
	if r == nil {
		if name != otherRoute && (len(l.routes) >= maxRoutes || len(name) > maxRouteBytes) {
			return l.route(otherRoute)
		}
		r = l.newRoute(strings.Clone(name)) // name may be a slice of something large
	}
	l.lastRoute = r
	return r
}

func (l *Limiter) newRoute(name string) *route {
	r := &route{Name: name, ceiling: ceiling, sampledAt: l.now - time.Hour, heldUntil: l.now}
	r.atLimit = l.rejection(r, weir.AtLimit)
	l.aim(r)
	if l.byName == nil {
		l.byName = map[string]*route{}
	}
	l.byName[name], l.routes, l.records = r, append(l.routes, r), append(l.records, &r.Route)
	return r
}

// rejection returns the error with which to refuse a call on r.
func (l *Limiter) rejection(r *route, reason weir.Reason) error {
	if r.rejections[reason] == nil {
		r.rejections[reason] = weir.RejectRoute(reason, r.Name, func() string {
			l.mu.Lock()
			defer l.mu.Unlock()
			return cmp.Or(l.explain(r), l.explainLimit())
		})
	}
	return r.rejections[reason]
}

// count changes the number of calls in flight that count against r's limits.
func (r *route) count(n int) {
	if r.InFlight += n; r.group != nil {
		r.group.inFlight += n
	}
}

// sample decides whether to record a call that has just been admitted, and returns
// its number in the sample, or zero.
func (l *Limiter) sample(r *route) int {
	if r.skip--; r.skip >= 0 || l.now < r.sampledAt {
		return 0
	}
	gap := sampleGap * time.Duration(len(l.routes))
	r.skip, r.sampledAt = r.InFlight/sampledInFlight, max(r.sampledAt, l.now-sampledInFlight*gap)+gap
	return r.Calls.record(Call{Start: l.now, InFlight: int32(r.InFlight)})
}

// writeOff marks as stuck the calls that say nothing about load, as a long poll, a
// hang or a leak does: those that have been overtaken by far, or have run for very
// long. It reports whether there were any.
func (r *route) writeOff(now time.Duration) (found bool) {
	before := max(r.overtaker-max(scale(r.longest, overtakeFactor), leastOvertake), now-max(stuckFactor*r.Calls.Mean, leastStuck))
	if r.Calls.Served == 0 {
		before = now - firstStuck
	}
	for ; r.live != nil && r.live.start < before; r.live = r.live.link.Newer() {
		if !r.live.streaming {
			r.live.stuck, found = true, true
			r.count(-1)
		}
	}
	return found
}
