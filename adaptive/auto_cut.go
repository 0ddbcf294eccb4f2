package adaptive

import (
	"math"
)

const (
	// A pile-up is cut to firstCut times the work being done: just under what keeps the backend full.
	firstCut = 0.92
	// A cut leaves leastProbe calls in flight if it can, which is enough to learn from quickly.
	leastProbe = 8
)

// holdSlow makes a bottleneck of slow signals' routes, and begins its first probe.
func (a *auto) holdSlow(set []*signal) *bottleneck {
	b := a.hold(nil)
	for _, s := range set {
		b.add(s.route)
	}
	b.queue = span{set[0].since, b.now}
	b.probePile()
	b.evidence, b.capacity = evidenceOf(b, set), b.work()
	return b
}

// probePile begins a probe whose step before is the last quarter of the pile-up. If
// such a probe is under way, it starts again with the same pile.
func (b *bottleneck) probePile() {
	p := probe{kind: ofPile}
	if old := b.probe; old != nil && old.kind == ofPile {
		p.pile, p.steep = old.pile, old.steep
	} else {
		ripe := b.members[0].calls.stretch().to
		p.pile = span{max(b.queue.from, ripe-min((ripe-b.queue.from)/4, standingFor*b.ripe())), b.now + 1}
	}
	b.startProbe(p)
	b.startFrom(p.pile)
}

// afterPileUp makes the first cut.
func (b *bottleneck) afterPileUp(found pileUp) {
	p := b.probe
	if p.steep = !found.flooded && b.now-b.queue.from < standingFor*b.latency(); found.stalled {
		p.least = b.usual()
	}
	if b.aim(p.work) > 1+nestedQueue { // a deep cut would fail requests that have begun
		b.limit = p.resume
		b.resume()
		return
	}
	b.setLimit(min(max(firstCut*p.work, min(leastProbe, p.load/3)), step*p.load), CauseOverdue)
}

// inDoubt tries whether calls that have long been slow or failing do better with fewer in flight.
func (b *bottleneck) inDoubt() {
	p, most := b.probe, math.Inf(1)
	p.kind = ofDoubt
	for s := range b.signals {
		if s.above.failed > 0 { // under a limit, a call that is pushed back counts for a whole latency
			p.load += s.above.failed * float64(1+s.route.InFlight/sampledInFlight) * float64(s.mean) / float64(s.before.to-s.before.from)
			most = max(b.usual(), 2*p.work)
		}
	}
	b.setLimit(min(step*p.load, most), CauseProbe)
}

// afterTimeouts cuts deep, and then halves the limit, while calls only time out or are
// pushed back. Refusing them loses nothing, and the work that they left may still be running.
func (b *bottleneck) afterTimeouts() {
	limit := b.limit / 2
	if b.evidence == nil {
		limit = max(b.usual(), b.inFlight()/2)
		b.evidence = &evidence{signal: b.members[0].calls, inFlight: b.inFlight()}
	}
	b.proven = true
	b.startProbe(probe{kind: ofRelapse, queued: true, least: b.usual()})
	b.setLimit(clamp(limit, 1, leastProbe), CauseOverload)
}
