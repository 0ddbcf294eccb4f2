package adaptive

import (
	"cmp"
	"context"
	"math"
	"slices"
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
	route   *route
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

// queue knows who is next. Each route has its own lines, so that a call never
// waits behind one that a different limit holds back.
type queue struct {
	len      int
	routes   []*route      // those with a call waiting
	formedAt time.Duration // when it last stopped being empty
	waits    *latency.Sketch
	// spare holds waiters whose calls have left. One is taken only under the lock,
	// by when whoever answered it has finished waking it.
	spare sync.Pool
}

func (q *queue) push(w *waiter) {
	if q.len++; q.len == 1 {
		q.formedAt = w.since
	}
	if w.route.waiting++; w.route.waiting == 1 {
		q.routes = append(q.routes, w.route)
	}
	w.route.lines[w.rank()].Push(w, &w.link)
}

func (q *queue) remove(w *waiter) {
	q.len--
	if w.route.waiting--; w.route.waiting == 0 {
		q.routes = slices.DeleteFunc(q.routes, func(r *route) bool { return r == w.route })
	}
	w.route.turnedAway++
	w.route.lines[w.rank()].Remove(&w.link)
}

func (w *waiter) rank() int { return w.request.Priority.Rank() }

// next returns the route's waiter to serve. It must have one.
func (r *route) next(standing bool) *waiter {
	rank := weir.NumPriorities - 1
	for r.lines[rank].Len() == 0 {
		rank--
	}
	if standing {
		return r.lines[rank].Newest()
	}
	return r.lines[rank].Oldest()
}

// displaced returns the waiter that should give its place to a new call, if any:
// the oldest in the longest line of the lowest priority.
func (q *queue) displaced(to *route, rank int, standing bool) *waiter {
	for i := range rank + 1 {
		r := slices.MaxFunc(q.routes, func(a, b *route) int { return a.lines[i].Len() - b.lines[i].Len() })
		if n := r.lines[i].Len(); n > 0 && (i < rank || standing || n > to.lines[i].Len()+1) {
			return r.lines[i].Oldest()
		}
	}
	return nil
}

// ahead counts the route's waiters that would be served before a new call of the given rank.
func (r *route) ahead(rank int, standing bool) (count int) {
	if standing {
		rank++
	}
	for i := rank; i < len(r.lines); i++ {
		count += r.lines[i].Len()
	}
	return count
}

// standing reports whether the queue has outlasted a burst.
func (l *Limiter) standing() bool {
	return !l.config.Queue.Backpressure && l.queue.len > 0 && l.now-l.queue.formedAt >= l.config.Queue.MaxWait
}

// refuseOrEnqueue answers a call that has found no room.
func (l *Limiter) refuseOrEnqueue(ctx context.Context, r *route, request *weir.Request) (*waiter, error) {
	if l.shares != nil {
		l.shares.refusedAt = l.shares.count + 1
	}
	size := l.config.Queue.size()
	if size > 0 && !request.NoWait {
		return l.enqueue(ctx, r, request, size)
	}
	if request.Priority.Rank() == weir.Normal.Rank() {
		r.shed.Add(1)
	} else {
		r.turnedAway, r.refused = r.turnedAway+1, r.refused+1
		l.rejections.Add(weir.AtLimit, request.Priority)
	}
	if g := r.group; g != nil && g.whole == 0 && g.inFlight == 0 { // no call will end to take the next turn
		g.dither()
	} else if size == 0 && l.shares == nil && request.Origin == 0 && l.usable() == l.limit.room {
		l.shut.Store(r)
	}
	return nil, r.atLimit
}

func (l *Limiter) enqueue(ctx context.Context, r *route, request *weir.Request, size int) (*waiter, error) {
	rank, standing := request.Priority.Rank(), l.standing()
	longest, expiry := l.config.Queue.MaxWait, weir.Stale
	if longest == 0 {
		longest = math.MaxInt64
	}
	if left, ok := clock.Until(ctx, l.clock); ok {
		spare := left - r.Calls.Mean
		if spare <= l.expectedWait(r, rank, standing) {
			r.turnedAway++
			return nil, l.reject(weir.Deadline, r, request)
		}
		if spare < longest {
			longest, expiry = spare, weir.Deadline
		}
	}
	if l.queue.len >= size {
		loser := l.queue.displaced(r, rank, standing)
		if loser == nil {
			r.turnedAway++
			return nil, l.reject(weir.QueueFull, r, request)
		}
		l.dismiss(loser, weir.QueueFull)
	}
	w, _ := l.queue.spare.Get().(*waiter)
	if w == nil {
		w = new(waiter)
	}
	*w = waiter{ctx: ctx, route: r, request: *request, since: l.now, longest: longest, expiry: expiry, sleeper: clock.Renew(l.clock, w.sleeper)}
	l.queue.push(w)
	return w, nil
}

// expectedWait supposes that all the route's slots come free once in each mean latency.
// With Backpressure the limit may yet grow many times over, so nothing is supposed.
func (l *Limiter) expectedWait(r *route, rank int, standing bool) time.Duration {
	if l.config.Queue.Backpressure {
		return 0
	}
	return r.Calls.Mean * time.Duration(r.ahead(rank, standing)+1) / time.Duration(max(r.InFlight, 1))
}

func (l *Limiter) reject(reason weir.Reason, r *route, request *weir.Request) error {
	r.refused++
	l.rejections.Add(reason, request.Priority)
	return l.rejection(r, reason)
}

// dismiss takes w out of the queue without a permit.
func (l *Limiter) dismiss(w *waiter, reason weir.Reason) {
	l.queue.remove(w)
	err := l.reject(reason, w.route, &w.request)
	w.answer(weir.Permit{}, cmp.Or(w.ctx.Err(), err))
}

// grant admits waiters while there is room.
func (l *Limiter) grant() {
	for w := l.nextWithRoom(); w != nil; w = l.nextWithRoom() {
		if w.ctx.Err() != nil {
			l.dismiss(w, weir.Deadline)
			continue
		}
		l.queue.remove(w)
		if l.queue.waits == nil {
			l.queue.waits = new(latency.Sketch)
		}
		l.queue.waits.Add(l.now - w.since)
		w.answer(l.admit(w.ctx, w.route, &w.request), nil)
	}
}

// nextWithRoom returns the waiter to serve, or nil if there is room for none.
func (l *Limiter) nextWithRoom() (next *waiter) {
	standing := l.standing()
	for _, r := range l.queue.routes {
		w := r.next(standing)
		sooner := next == nil || w.rank() > next.rank() || w.rank() == next.rank() && w.since > next.since == standing
		if sooner && l.hasRoom(r, &w.request, false) {
			next = w
		}
	}
	return next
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
	case w.ctx.Err() != nil:
		l.dismiss(w, weir.Deadline)
	case expired:
		l.dismiss(w, w.expiry)
	default:
		w.sleeper = clock.Renew(l.clock, w.sleeper)
	}
	return w.answered.Load()
}
