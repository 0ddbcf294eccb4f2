package adaptive

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/list"
)

// A waiter is a call in the queue. Whoever takes it out, under the limiter's
// lock, gives it its permit or its error, so no slot is lost to a cancel.
type waiter struct {
	ctx     context.Context
	request weir.Request
	since   time.Duration
	longest time.Duration
	expiry  weir.Reason // why it is refused after waiting that long
	sleeper weir.Sleeper

	link list.Link[waiter]

	answered atomic.Bool // it is out, and permit and err may be read without the lock
	permit   weir.Permit
	err      error
}

func (w *waiter) answer(permit weir.Permit, err error) {
	w.permit, w.err = permit, err
	w.answered.Store(true)
	w.sleeper.Wake()
}

// queue knows who is next. Whether there is room is the limiter's business.
type queue struct {
	len      int
	lines    [weir.NumPriorities]list.List[waiter] // by rank
	formedAt time.Duration                         // when it last stopped being empty
	waits    latency.Sketch
	// turnedAway counts the calls that found no room, as they get their answer,
	// except ordinary ones refused outright, which are counted without the lock.
	turnedAway uint64
	// spare holds waiters whose calls have left. One is taken only under the lock,
	// by when whoever answered it has finished waking it.
	spare sync.Pool
}

func (q *queue) push(w *waiter) {
	if q.len == 0 {
		q.formedAt = w.since
	}
	q.len++
	q.lines[w.request.Priority.Rank()].Push(w, &w.link)
}

func (q *queue) remove(w *waiter) {
	q.len--
	q.turnedAway++
	q.lines[w.request.Priority.Rank()].Remove(&w.link)
}

// next returns the waiter to serve. The queue must not be empty.
func (q *queue) next(standing bool) *waiter {
	rank := weir.NumPriorities - 1
	for q.lines[rank].Len() == 0 {
		rank--
	}
	if standing {
		return q.lines[rank].Newest()
	}
	return q.lines[rank].Oldest()
}

// displaced returns the waiter that should give its place to a call of the
// given rank, if any: the oldest of the lowest priority.
func (q *queue) displaced(rank int, standing bool) *waiter {
	if standing {
		rank++
	}
	for i := range rank {
		if oldest := q.lines[i].Oldest(); oldest != nil {
			return oldest
		}
	}
	return nil
}

// ahead counts the waiters that would be served before a new call of the given rank.
func (q *queue) ahead(rank int, standing bool) (count int) {
	if standing {
		rank++
	}
	for i := rank; i < len(q.lines); i++ {
		count += q.lines[i].Len()
	}
	return count
}

// standing reports whether the queue has outlasted a burst.
func (l *Limiter) standing() bool {
	return !l.config.Queue.Backpressure && l.queue.len > 0 && l.now-l.queue.formedAt >= l.config.Queue.MaxWait
}

// refuseOrEnqueue answers a call that has found no room.
func (l *Limiter) refuseOrEnqueue(ctx context.Context, r *weir.Request) (*waiter, error) {
	size := l.config.Queue.size()
	if size > 0 && !r.NoWait {
		return l.enqueue(ctx, r, size)
	}
	if r.Priority.Rank() != weir.Normal.Rank() {
		l.queue.turnedAway++
	}
	if l.control.whole == 0 && l.flight.active() == 0 { // no call will end to take the next turn
		l.room = l.control.dither()
	} else if size == 0 && l.shares == nil && l.flight.active() >= l.room {
		l.shut.Store(1)
	}
	l.rejections.Add(weir.AtLimit, r.Priority)
	return nil, errAtLimit
}

func (l *Limiter) enqueue(ctx context.Context, r *weir.Request, size int) (*waiter, error) {
	rank, standing := r.Priority.Rank(), l.standing()
	longest, expiry := l.config.Queue.MaxWait, weir.Stale
	if longest == 0 {
		longest = math.MaxInt64
	}
	if left, ok := clock.Until(ctx, l.clock); ok {
		spare := left - l.control.typical
		if spare <= l.expectedWait(rank, standing) {
			l.queue.turnedAway++
			return nil, l.reject(weir.Deadline, r)
		}
		if spare < longest {
			longest, expiry = spare, weir.Deadline
		}
	}
	if l.queue.len >= size {
		loser := l.queue.displaced(rank, standing)
		if loser == nil {
			l.queue.turnedAway++
			return nil, l.reject(weir.QueueFull, r)
		}
		l.dismiss(loser, weir.QueueFull)
	}
	w, _ := l.queue.spare.Get().(*waiter)
	if w == nil {
		w = new(waiter)
	}
	*w = waiter{ctx: ctx, request: *r, since: l.now, longest: longest, expiry: expiry, sleeper: clock.Renew(l.clock, w.sleeper)}
	l.queue.push(w)
	return w, nil
}

// expectedWait supposes that all slots come free once in each typical latency.
// With Backpressure the limit may yet grow many times over, so nothing is supposed.
func (l *Limiter) expectedWait(rank int, standing bool) time.Duration {
	if l.config.Queue.Backpressure {
		return 0
	}
	return l.control.typical * time.Duration(l.queue.ahead(rank, standing)+1) / time.Duration(max(l.room, 1))
}

func (l *Limiter) reject(reason weir.Reason, r *weir.Request) error {
	l.rejections.Add(reason, r.Priority)
	return weir.Reject(reason, 0)
}

// dismiss takes w out of the queue without a permit.
func (l *Limiter) dismiss(w *waiter, reason weir.Reason) {
	l.queue.remove(w)
	err := w.ctx.Err()
	if err != nil {
		l.rejections.Add(weir.Deadline, w.request.Priority)
	} else {
		err = l.reject(reason, &w.request)
	}
	w.answer(weir.Permit{}, err)
}

// grant admits waiters while there is room.
func (l *Limiter) grant() {
	for l.queue.len > 0 {
		w := l.queue.next(l.standing())
		if l.flight.active() >= l.roomOf(&w.request) {
			return
		}
		if w.ctx.Err() != nil {
			l.dismiss(w, weir.Deadline)
			continue
		}
		l.queue.remove(w)
		l.queue.waits.Add(l.now - w.since)
		w.answer(l.admit(w.ctx, &w.request), nil)
	}
}

// wait blocks until w is out of the queue. It looks up now and then, because
// calls that are stuck are written off only while somebody takes the lock.
func (l *Limiter) wait(w *waiter) (weir.Permit, error) {
	for nap, left := leastStuck, w.longest; ; nap, left = min(2*nap, time.Minute), left-nap {
		impatient := clock.Sleep(w.ctx, w.request.Patience, w.sleeper, min(nap, left))
		if w.answered.Load() || l.settle(w, impatient || nap >= left) {
			permit, err := w.permit, w.err
			w.ctx, w.request = nil, weir.Request{}
			l.queue.spare.Put(w)
			return permit, err
		}
	}
}

// settle reports whether w has its answer. If not, it readies w to sleep again.
func (l *Limiter) settle(w *waiter, expired bool) bool {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	switch {
	case w.answered.Load():
	case expired || w.ctx.Err() != nil:
		l.dismiss(w, w.expiry)
	default:
		w.sleeper = clock.Renew(l.clock, w.sleeper)
	}
	return w.answered.Load()
}
