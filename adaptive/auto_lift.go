package adaptive

import (
	"math"
	"time"
)

// This file finds out when an overload is over.

const (
	// The load is compared with the capacity over fitsCalls calls and standingFor latencies,
	// and for at least leastFit, which outlasts the stalls of a real machine.
	fitsCalls, leastFit = 60, 250 * time.Millisecond
	// It fits if it is under fitsBelow of the capacity.
	fitsBelow = 0.9
	// A bottleneck that gets less than fullShare of its load done is surely full.
	fullShare = 0.6
	// After a rest with no calls, whatever overload there was has gone with them.
	rest = 5 * time.Second
)

// traffic is what a bottleneck has been offered since its fitAt.
type traffic struct {
	admitted, refused float64
	// demand is the work of all the calls, give or take deviation, and carried that of the admitted ones.
	demand, deviation, carried float64
	// inFlight is the mean over the time, and no less than carried.
	inFlight float64
}

func (b *bottleneck) traffic() (t traffic) {
	length, variance := float64(b.now-b.fitAt), 0.0
	for _, r := range b.members {
		admitted, refused, slots := float64(r.Admitted-r.fit.admitted), float64(r.Rejected-r.fit.rejected), float64(r.cost())/length
		t.admitted, t.refused = t.admitted+admitted, t.refused+refused
		t.demand, t.carried = t.demand+(admitted+refused)*slots, t.carried+admitted*slots
		t.inFlight += max(float64(r.Busy-r.fit.busy)/length, admitted*slots)
		variance += (admitted + refused) * slots * slots
	}
	t.deviation = math.Sqrt(variance)
	return t
}

// bunched reports whether the limit has refused calls only because they came together. Calls
// that come at random leave, on average, fewer slots free than are admitted for each refusal.
func (t traffic) bunched(limit float64) bool {
	return t.admitted > 0 && t.inFlight < fullShare*limit && (limit-t.inFlight)*t.refused > t.admitted
}

// compareLoad lifts the limit if the load would need none.
func (b *bottleneck) compareLoad() {
	if b.lowest = min(b.lowest, b.limit); b.now-b.fitAt < max(standingFor*b.latency(), leastFit) {
		return
	}
	t := b.traffic()
	offered, bunched := t.admitted+t.refused, t.bunched(b.lowest)
	unneeded := t.refused == 0 && (b.roomy > 0 && offered >= fitsCalls || offered < fitsCalls && b.now-b.fitAt > rest && b.inFlight() == 0)
	if offered >= fitsCalls && b.probe == nil && t.admitted > 0 {
		if idle := b.idle(); idle > 0 { // it could have worked in that time too
			b.capacity = max(b.capacity, t.carried/min(max(1-idle, fullShare), t.inFlight))
		}
	}
	if bunched { // the backend is full only during a bunch, whose last call waits twice the mean
		b.capacity = max(b.capacity, b.lowest/(2*t.inFlight/t.carried-1))
	}
	fits := offered >= fitsCalls && t.demand+2*t.deviation < fitsBelow*b.capacity
	switch {
	case unneeded, fits && (b.probe == nil || bunched):
		for _, r := range b.members {
			if t.demand > fullShare*b.capacity && b.roomy > 0 { // so near its capacity there would be a queue
				r.capacity = 0
			}
		}
		b.retire(bunched || !b.lasting && !b.pressed())
		return
	case b.probe != nil, offered < fitsCalls, t.refused > 0 && t.demand < fitsBelow*b.capacity && offered < baselineCalls: // more calls will tell
		return
	case t.carried > b.capacity, t.carried < fullShare*t.demand && !bunched:
		b.capacity = t.carried
	}
	b.fitAt, b.lowest, b.lasting = b.now, b.limit, true
	for _, r := range b.members {
		if r.fit = r.counts(); t.carried < fitsBelow*t.demand && b.roomy == 0 && b.confirmed > 0 {
			r.capacity = b.capacity / r.cost().Seconds()
		} else if t.carried >= b.capacity { // that is only a lower bound
			r.capacity = 0
		}
	}
}

// noteRest lifts the limit once no call has been in flight for long, or at once if
// the queue has emptied without any call being refused.
func (b *bottleneck) noteRest() {
	switch {
	case b.inFlight() > 0:
		b.busyAt = b.now
	case b.now-b.busyAt > max(rest, standingFor*b.latency()):
		b.lift()
	case !b.lasting && b.traffic().refused == 0:
		b.retire(true)
	}
}

// retire lifts a limit that is no longer needed. After an overload that was over at once,
// the queue would have gone by itself. After any other, the next is cut sooner.
func (b *bottleneck) retire(brief bool) {
	for _, r := range b.members {
		if r.overloadedUntil = b.now + memory/2*r.cost(); brief {
			r.excuse(float64(r.found))
		}
	}
	b.lift()
}
