package ratelimit

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/list"
)

const (
	// maxWaiting bounds the queue of a gate whose rate and MaxWait do not.
	maxWaiting = 100_000
	// rounding covers the nanosecond by which each turn in a full queue may be
	// later than was foreseen.
	rounding = maxWaiting * time.Nanosecond
	// A wait of up to spinFor costs less than a timer would, and spinReads of the
	// clock take about that long.
	spinFor, spinReads = time.Microsecond, 64
)

// A waiter is a call in the queue. It is charged only when its turn comes, so
// one that leaves gives its place to those behind it.
type waiter struct {
	cost    int64
	sleeper weir.Sleeper
	place   list.Link[waiter]
	queued  bool // until it is charged or gives up
	takenAt time.Duration
}

func (w *waiter) wake() {
	if w.sleeper != nil { // or else it has only spun
		w.sleeper.Wake()
	}
}

func (l *ledger) waiting() int {
	if l.annex == nil {
		return 0
	}
	return l.annex.queue.Len()
}

func (g *gate[M, P]) queueing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waiting() > 0
}

func (l *ledger) first() *waiter {
	if l.waiting() == 0 {
		return nil
	}
	return l.annex.queue.Oldest()
}

// wakeFirst has the first waiter, which keeps time for the rest, look again.
func (l *ledger) wakeFirst() {
	if w := l.first(); w != nil {
		w.wake()
	}
}

func (l *ledger) leave(w *waiter) {
	wasFirst := w == l.first()
	l.annex.queue.Remove(&w.place)
	l.annex.queued -= w.cost
	w.queued = false
	if wasFirst {
		l.wakeFirst()
	}
}

// serve charges the waiters whose turn has come by now. Each is charged as of
// its turn, so that a late timer does not lower the rate.
func (g *gate[M, P]) serve(p *plan, now time.Duration) {
	for w := g.first(); w != nil && w.cost <= p.maxCost; w = g.first() {
		if P(&g.meter).take(p, g.at, w.cost) {
			w.takenAt = g.at
			w.wake()
			g.leave(w)
			continue
		}
		turn := g.at + max(P(&g.meter).delay(p, g.at, 0, w.cost), 1)
		if turn > now {
			return
		}
		g.advance(p, turn)
	}
}

// delay is how long a call that arrives now would wait.
func (g *gate[M, P]) delay(p *plan, now time.Duration, cost int64) time.Duration {
	if cost > p.maxCost {
		return never
	}
	var queued int64
	if g.annex != nil {
		queued = g.annex.queued
	}
	return min(g.at-now+P(&g.meter).delay(p, g.at, queued, cost), never)
}

// waitOrRefuse answers a call for which there is no room, and unlocks the gate.
func (g *gate[M, P]) waitOrRefuse(ctx context.Context, r *weir.Request, now time.Duration, cost int64) (weir.Permit, error) {
	defer g.mu.Unlock()
	p := g.plan.Load()
	if now < g.at { // the call waited for the lock, and would sleep that much too long
		now = p.clock.Now()
	}
	patience := p.maxWait
	if left, ok := clock.Until(ctx, p.clock); ok {
		patience = max(min(patience, left-1), 0)
	}
	delay := g.delay(p, now, cost)
	// A stock has no rate, and its calls wait in hope of a refund.
	if (delay <= patience || p.rate == 0) && g.waiting() < maxWaiting && ctx.Err() == nil {
		if takenAt, charged := g.wait(ctx, r, now, delay, patience, cost); charged {
			if ctx.Err() == nil {
				g.annex.waits.Add(max(takenAt-now, 0))
				return g.issue(takenAt, cost), nil
			}
			g.refund(takenAt, cost)
		}
		delay = g.delay(g.plan.Load(), g.at, cost)
	}
	// A caller that gave up counts as refused: the limit kept it out.
	return weir.Permit{}, cmp.Or(ctx.Err(), weir.Reject(p.reason, g.refuse(r.Priority, delay, patience)))
}

// refuse counts a refusal, and returns when a call as patient would be let in.
func (g *gate[M, P]) refuse(priority weir.Priority, delay, patience time.Duration) time.Duration {
	g.count(refusedAt + counter(priority.Rank()))
	g.mark.Observe(g.at, 0, 1)
	if delay == never {
		return 0
	}
	return max(delay-patience, 1)
}

// spin reads the system clock until then, and returns its time. It gives up on one
// that stands still, as in a test.
func spin(then time.Duration) (now time.Duration) {
	for range spinReads {
		if now = systemClock.Now(); now >= then {
			break
		}
	}
	return now
}

// wait queues a call whose turn should come after delay, and returns once it is
// charged or gives up. The gate is unlocked while it sleeps.
func (g *gate[M, P]) wait(ctx context.Context, r *weir.Request, now, delay, patience time.Duration, cost int64) (takenAt time.Duration, charged bool) {
	w, _ := g.needAnnex().spare.Get().(*waiter)
	if w == nil {
		w = new(waiter)
	}
	defer g.annex.spare.Put(w)
	w.cost, w.queued = cost, true
	g.annex.queue.Push(w, &w.place)
	g.annex.queued += cost
	giveUp := now + patience
	if delay <= spinFor && g.plan.Load().given.clock == nil {
		g.mu.Unlock()
		now = spin(now + delay)
		g.mu.Lock()
		g.serve(g.plan.Load(), now)
	}
	for p := g.plan.Load(); w.queued; {
		if now >= giveUp || ctx.Err() != nil || cost > p.maxCost {
			g.leave(w)
			return 0, false
		}
		wakeAt := giveUp
		if w == g.first() {
			wakeAt = min(wakeAt, g.at+P(&g.meter).delay(p, g.at, 0, cost))
		}
		w.sleeper = clock.Renew(p.clock, w.sleeper)
		g.mu.Unlock()
		if clock.Sleep(ctx, r.Patience, w.sleeper, wakeAt-now) {
			giveUp = now
		}
		g.mu.Lock()
		p, now = g.plan.Load(), p.clock.Now()
		if now >= giveUp {
			now += rounding
		}
		g.serve(p, now)
	}
	return w.takenAt, true
}
