package ratelimit

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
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

	// turn numbers the permits on the gate's own slot, which is free while the
	// latest is also the last to have ended.
	turn      uint32
	endedTurn atomic.Uint32

	mu     sync.Mutex
	turnAt time.Duration // when that permit was issued
	sheet  *sheet        // the newest, once permits have overlapped
	at     time.Duration // the meter's time
	meter  M
	ledger
}

// acquire is each gate's Acquire. A promoted method would copy the Request again,
// which is a sixth of the cost of a call.
func (g *gate[M, P]) acquire(ctx context.Context, r *weir.Request) (weir.Permit, error) {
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

func (g *gate[M, P]) begin(p *plan) {
	g.plan.Store(p)
	if p.given.clock != nil { // it may start at zero, or before
		g.at = p.clock.Now()
		P(&g.meter).replan(p, p, g.at)
	}
}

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
	issued, ended := g.permits()
	g.report(p, g.at, issued, ended, &s)
	return s
}
