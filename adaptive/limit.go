package adaptive

import (
	"math"
	"time"
)

const (
	// leastHeadroom lets favoured calls that take 60% of a small backend's
	// capacity bunch up with less than one in a thousand refused.
	leastHeadroom = 16
	// A route has all the favour once it is fairCalls calls' work behind the
	// busiest, which chance alone seldom makes up.
	fairCalls = 16
	// The time between scouts doubles, up to mostScouts times.
	mostScouts = 12
)

// A limit is a number of calls in flight, which may have a fraction.
type limit struct {
	value float64
	// room is the limit as a whole number, for now.
	room int
	// The parts of value, and what dither has yet to give out.
	whole           int
	fraction, carry float64
	// backlog is the fewest in flight since the last cut, at cutAt. It runs down once the
	// calls from before that, of which older are left, have ended.
	backlog, older int
	cutAt          time.Duration
}

// set reports whether the limit has changed.
func (m *limit) set(value float64, inFlight int, now time.Duration) bool {
	if value == m.value {
		return false
	}
	if value < m.value || m.value == 0 {
		m.cut(inFlight, now)
	}
	whole, fraction := math.Modf(value)
	m.value, m.whole, m.fraction, m.room = value, int(whole), fraction, int(whole)
	return true
}

func (m *limit) cut(inFlight int, now time.Duration) {
	m.backlog, m.older, m.cutAt = inFlight, inFlight, now
}

// end notes the end of a call that began at start.
func (m *limit) end(start time.Duration) {
	if m.older == 0 {
		m.backlog = max(m.backlog-1, 0)
	} else if start <= m.cutAt {
		m.older--
	}
	m.dither()
}

// dither gives room the whole numbers around the limit in turn, so that they average to it.
func (m *limit) dither() {
	if m.fraction == 0 {
		return
	}
	m.room = m.whole
	if m.carry += m.fraction; m.carry >= 1 {
		m.carry--
		m.room++
	}
}

// headroom is how far above room the most favoured calls may go. While a cut takes
// effect, that is above the calls that it left in flight.
func (m *limit) headroom(room, inFlight int) int {
	m.backlog = min(m.backlog, inFlight)
	return max(m.backlog-room, 0) + max(room, leastHeadroom)
}

// A group enforces a [Group].
type group struct {
	limit
	inFlight, routes int
	since            time.Duration // when it got its first route
	// movedAt is when a call was last admitted or served. Scouts counts those that
	// were let in since one was served, only because the group was clogged.
	movedAt time.Duration
	scouts  int
	// pushed holds the times until which calls that were pushed back go on counting.
	pushed []time.Duration
	// lead is the work of the route that has had the most, and leadCost that route's cost.
	lead, leadCost time.Duration
	// roomAt is when a call was last admitted within the limit.
	roomAt time.Duration
}

// favour is the share of the headroom that r may use, from 0 to 1. It grows with
// how far r's work is behind the busiest route's. So the routes that ask for more
// than their share get equal work, and the rest get all that they ask for.
func (g *group) favour(r *route) float64 {
	return clamp(float64(g.lead-r.work)/float64(g.credit(r)), 0, 1)
}

// credit is the furthest that a route's work may be behind.
func (g *group) credit(r *route) time.Duration {
	return fairCalls * max(g.leadCost, r.decision.Cost, 1)
}

// clogged reports whether no call has come or gone for so long that those in flight
// may be stuck. Only a call that overtakes them can show that.
func (g *group) clogged(r *route, now time.Duration) bool {
	return r.longest > 0 && g.inFlight > 0 && r.Streams == 0 && now-g.movedAt > max(2*r.longest, leastOvertake)<<g.scouts
}

// release lets go of the calls that were pushed back, and whose time is up.
func (g *group) release(now time.Duration) bool {
	n := 0
	for n < len(g.pushed) && g.pushed[n] <= now {
		n++
	}
	g.pushed, g.inFlight = g.pushed[n:], g.inFlight-n
	return n > 0
}

func (g *group) charge(r *route, now time.Duration) {
	if g.inFlight > g.room && g.clogged(r, now) {
		g.scouts = min(g.scouts+1, mostScouts)
	}
	g.movedAt = now
	if g.inFlight <= g.room {
		g.roomAt = now
	} else if now-g.roomAt > g.leadCost { // the favoured routes alone fill the limit, so fewer must be favoured
		g.lead -= r.decision.Cost
	}
	if r.work = clamp(r.work, g.lead-g.credit(r), g.lead) + r.decision.Cost; r.work > g.lead {
		g.lead, g.leadCost = r.work, r.decision.Cost
	}
}

// join moves r to g, which may be nil.
func (r *route) join(g *group, now time.Duration) {
	if old := r.group; old != nil {
		old.inFlight, old.routes = old.inFlight-r.InFlight, old.routes-1
	}
	if r.group = g; g == nil {
		return
	}
	if g.routes++; g.routes == 1 {
		g.since, g.scouts = now, 0
	}
	g.inFlight += r.InFlight
	r.work, g.movedAt = g.lead-g.credit(r)/2, now
}
