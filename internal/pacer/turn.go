package pacer

import (
	"container/heap"
	"context"
	"math"
	"time"

	"github.com/weir/weir"
)

// A Turn is one call's leave to go. The zero Turn was given by nobody.
type Turn struct {
	pacer  *pacer
	epoch  uint64
	given  time.Duration
	number uint64 // in the pacer's journal, once sent
}

// A Call is what a Host is told of one.
type Call struct {
	Route    string
	Priority weir.Priority
	Origin   uint64
	// Arrived fixes its place in line.
	Arrived time.Time
	// MaxWait is how long after that it may wait for a turn.
	MaxWait time.Duration
	// LetGo, once closed, ends its wait with the zero Turn.
	LetGo <-chan struct{}
}

// An Answer is what became of a call.
type Answer struct {
	// Refused says that the API refused it for its rate, asking for Wait if that is not zero.
	Refused bool
	Wait    time.Duration
	// Lately is how many of the client's calls were accepted in the last second or two.
	Lately int64
	Quota  Quota
}

// Wait returns a turn for c, a rejection or the context's error.
func (h *Host) Wait(ctx context.Context, c Call) (Turn, error) {
	h.mu.Lock()
	turn, w, err := h.takeOrQueue(c)
	h.mu.Unlock()
	if w == nil {
		return turn, err
	}
	var expired <-chan time.Time
	if c.MaxWait < math.MaxInt64 {
		timer := time.NewTimer(c.MaxWait - time.Since(c.Arrived))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-w.ready:
	case <-c.LetGo:
	case <-ctx.Done():
		err = ctx.Err()
	case <-expired:
		err = weir.Reject(weir.Stale, 0)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if p := turn.pacer; w.index >= 0 {
		heap.Remove(&p.line, w.index)
		h.serve(p)
		return Turn{}, err
	}
	turn.epoch, turn.given = w.epoch, h.now()
	return turn, nil
}

func (h *Host) takeOrQueue(c Call) (Turn, *waiter, error) {
	turn, wait := h.take(c)
	p := turn.pacer
	switch {
	case wait == 0:
		return turn, nil, nil
	case len(p.line) >= maxWaiting:
		return Turn{}, nil, weir.Reject(weir.QueueFull, 0)
	case c.MaxWait == 0, wait > c.MaxWait && c.Priority <= weir.Normal:
		return Turn{}, nil, weir.Reject(weir.Backoff, wait)
	}
	h.serial++
	w := &waiter{rank: c.Priority.Rank(), arrived: c.Arrived.Sub(h.epoch), serial: h.serial, ready: make(chan struct{})}
	heap.Push(&p.line, w)
	h.serve(p)
	return turn, w, nil
}

// take takes a turn, or returns about how long c would wait for one.
func (h *Host) take(c Call) (turn Turn, wait time.Duration) {
	now := h.now()
	h.lastUsed = now
	p := h.endpoint(c.Route).pacer
	if p == nil {
		return Turn{}, 0
	}
	p.patient = c.MaxWait > 0
	p.advance(now)
	switch {
	case !p.patient:
		wait = p.takeNow(now, &c)
	case len(p.line) == 0:
		wait = p.take(now, true, 0)
	default:
		if wait = max(p.closedUntil(true)-now, 1); p.search != nil {
			wait += seconds(float64(len(p.line)) / p.search.rate)
		}
	}
	return Turn{pacer: p, epoch: p.epoch, given: now}, wait
}

// serve gives turns to those in line, and sets the timer for the next.
func (h *Host) serve(p *pacer) {
	now := h.now()
	p.advance(now)
	for len(p.line) > 0 {
		h.lastUsed = now
		if wait := p.take(now, true, 0); wait > 0 {
			if len(p.journal.pending) > 0 && p.closedUntil(true) > now { // a probe may end the pause
				wait = min(wait, p.journal.due()-now)
			}
			h.wake(p, wait)
			return
		}
		w := heap.Pop(&p.line).(*waiter)
		w.epoch = p.epoch
		close(w.ready)
	}
	if p.timer != nil {
		p.timer.Stop()
	}
}

func (h *Host) wake(p *pacer, after time.Duration) {
	if p.timer != nil {
		p.timer.Reset(after)
		return
	}
	p.timer = time.AfterFunc(after, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.serve(p)
	})
}

// Send notes that c is being sent. If c has waited elsewhere since it got its turn,
// and meanwhile the API has refused calls or too many have caught up with it, it needs
// a new one. Send reports false if none is free, and c must then Wait again.
func (h *Host) Send(c Call, turn *Turn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.endpoint(c.Route)
	if p := e.pacer; p != nil && c.MaxWait > 0 && (turn.pacer != p || turn.epoch != p.epoch || !p.spaceOut(turn.given, h.now())) {
		if _, wait := h.take(c); wait > 0 {
			return false
		}
	}
	*turn = Turn{pacer: e.pacer}
	if p := e.pacer; p != nil {
		sent := call{sent: h.now()}
		if p.search != nil {
			sent.rate = p.search.rate
		}
		turn.number = p.journal.add(sent)
		h.serve(p)
	}
	h.countSent(e)
	return true
}

// Return gives back a turn that was not used.
func (h *Host) Return(turn Turn) {
	if p := turn.pacer; p != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		p.credit++
		h.serve(p)
	}
}

// Answer notes, once, what became of a call that was sent at the given time. The
// turn is zero if the call went before there was a Host.
func (h *Host) Answer(c Call, turn Turn, sent time.Time, a Answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now, e := h.now(), h.endpoint(c.Route)
	h.lastUsed = now
	if a.Refused {
		h.countRefused(e)
	}
	p := turn.pacer
	if p == nil {
		if !a.Refused && !a.Quota.Known {
			return
		}
		e.apart = e.apart || e.pacer == nil && a.Quota.Known // what it says may hold for it alone
		p = h.enrol(e)
		p.patient = c.MaxWait > 0
	}
	p.answer(turn.number, sent.Sub(h.epoch), now, a)
	h.serve(p)
}
