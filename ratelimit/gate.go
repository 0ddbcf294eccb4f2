package ratelimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
)

// A meter is the arithmetic of one kind of limit. It has no lock or clock, its
// time never runs backwards, and its zero value has admitted nothing.
type meter interface {
	// advance lets time pass.
	advance(p *plan, from, to time.Duration)
	// take charges cost if there is room for it.
	take(p *plan, now time.Duration, cost int64) bool
	// delay is how long until cost can be taken, if queued is taken first.
	delay(p *plan, now time.Duration, queued, cost int64) time.Duration
	// refund undoes as much of a charge as time has not undone already.
	refund(p *plan, now, takenAt time.Duration, cost int64)
	// replan adapts the meter to new settings.
	replan(old, p *plan, now time.Duration)
	// used is how much of the plan's size is taken.
	used() float64
}

var _ = []meter{(*bucket)(nil), (*count)(nil), (*log)(nil)}

// meterOf lets a gate hold its meter inline.
type meterOf[M any] interface {
	*M
	meter
}

// A gate makes a meter into a weir.Gate. There may be one for each of a million
// keys, so what few of them need is behind ledger.annex.
type gate[M any, P meterOf[M]] struct {
	plan atomic.Pointer[plan]

	// The gate is itself the slot of one permit at a time, which is several times
	// cheaper than a ticket. turn is odd while that permit is out.
	turn atomic.Uint64

	mu     sync.Mutex
	turnAt time.Duration // when that permit was issued
	at     time.Duration // the meter's time
	meter  M
	ledger
}

// turnCostBits is how many low bits of the permit's generation hold its cost.
const turnCostBits = 16

// Acquire charges the call its cost, waiting for room if the gate is set to.
// A call that could not pass within MaxWait, or before its context's deadline,
// is refused at once.
func (g *gate[M, P]) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	now, cost := g.plan.Load().clock.Now(), int64(max(r.Cost, 1))
	g.mu.Lock()
	p := g.plan.Load()
	if g.waiting() > 0 {
		g.serve(p, now)
	}
	g.advance(p, now)
	g.offered += float32(cost)
	if cost <= p.maxCost && g.waiting() == 0 && P(&g.meter).take(p, g.at, cost) {
		permit := g.issue(g.at, cost)
		g.mu.Unlock()
		return permit, nil
	}
	if p.maxWait > 0 && !r.NoWait && cost <= p.maxCost {
		return g.waitOrRefuse(ctx, r, now, cost)
	}
	retryAfter := g.refuse(r.Priority, g.delay(p, now, cost), 0)
	g.mu.Unlock()
	return weir.Permit{}, weir.Reject(p.reason, retryAfter)
}

// advance moves the meter's time on to now, and never back.
func (g *gate[M, P]) advance(p *plan, now time.Duration) {
	if now <= g.at {
		return
	}
	if (now^g.at)>>p.periodBits != 0 {
		g.endPeriod(p, g.at, now)
	}
	P(&g.meter).advance(p, g.at, now)
	g.at = now
}

// lock locks the gate and brings it up to date.
func (g *gate[M, P]) lock() *plan {
	g.mu.Lock()
	return g.catchUp()
}

func (g *gate[M, P]) catchUp() *plan {
	p := g.plan.Load()
	now := p.clock.Now()
	g.serve(p, now)
	g.advance(p, now)
	return p
}

func (g *gate[M, P]) issue(at time.Duration, cost int64) weir.Permit {
	if g.turn.Load()%2 == 0 && cost < 1<<turnCostBits {
		g.turnAt = at
		return weir.NewPermit((*ownSlot[M, P])(g), g.turn.Add(1)<<turnCostBits|uint64(cost))
	}
	g.count(ticketsIssued)
	return weir.NewPermit(tickets.Issue(charge{g, at, cost}))
}

type ownSlot[M any, P meterOf[M]] gate[M, P]

func (s *ownSlot[M, P]) Release(generation uint64, o weir.Outcome) {
	g, turn, cost := (*gate[M, P])(s), s.turn.Load(), generation%(1<<turnCostBits)
	if turn<<turnCostBits != generation-cost {
		return
	}
	if o == weir.Success {
		g.turn.CompareAndSwap(turn, turn+1)
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.turn.CompareAndSwap(turn, turn+1) {
		g.settle(o, g.turnAt, int64(cost))
	}
}

// A charge is the state of a permit that is on a ticket.
type charge struct {
	gate interface{ end(charge, weir.Outcome) }
	at   time.Duration
	cost int64
}

var tickets ticket.Pool[charge, weir.Outcome]

func (c charge) End(o weir.Outcome) { c.gate.end(c, o) }

func (g *gate[M, P]) end(c charge, o weir.Outcome) {
	g.mu.Lock()
	g.count(ticketsEnded)
	if o != weir.Success {
		g.settle(o, c.at, c.cost)
	}
	g.mu.Unlock()
}

// settle ends a call that did not succeed.
func (g *gate[M, P]) settle(o weir.Outcome, takenAt time.Duration, cost int64) {
	g.count(endedAs + counter(o-weir.Failure))
	if o == weir.Unused {
		g.refund(takenAt, cost)
	}
}

func (g *gate[M, P]) refund(takenAt time.Duration, cost int64) {
	p := g.catchUp()
	P(&g.meter).refund(p, g.at, takenAt, cost)
	g.wakeFirst()
}

// A config is the settings of one kind of gate.
type config interface{ plan() (plan, error) }

// start gives a new gate its settings.
func start[G interface{ begin(*plan) }](g G, c config, clock weir.Clock) (G, error) {
	p, err := c.plan()
	if err != nil {
		var none G
		return none, err
	}
	g.begin(share(p, clock))
	return g, nil
}

func (g *gate[M, P]) begin(p *plan) { g.plan.Store(p) }

func (g *gate[M, P]) update(c config) error {
	p, err := c.plan()
	if err == nil {
		g.switchTo(p)
	}
	return err
}

// switchTo changes everything but the clock.
func (g *gate[M, P]) switchTo(next plan) {
	old := g.lock()
	defer g.mu.Unlock()
	p := share(next, old.given.clock)
	P(&g.meter).replan(old, p, g.at)
	g.plan.Store(p)
	g.wakeFirst()
}

// Idle reports whether nothing is charged and no call is waiting.
func (g *gate[M, P]) Idle() bool {
	g.lock()
	defer g.mu.Unlock()
	return g.waiting() == 0 && P(&g.meter).used() == 0
}

// Stats gives the counts, the water level, the rate as Capacity, and the units
// that could pass now as the reading "available".
func (g *gate[M, P]) Stats() weir.Stats {
	p := g.lock()
	defer g.mu.Unlock()
	s := weir.Stats{Queued: g.waiting(), Capacity: p.rate, Readings: []weir.Reading{{
		Name: "available", Help: "Units that could be admitted at once.", Headroom: true,
		Value: max(float64(p.size)-P(&g.meter).used(), 0),
	}}}
	g.report(p, g.at, g.turn.Load(), &s)
	return s
}
