// Package adaptive limits the calls in flight to what a backend can serve
// without queueing, and finds that number by itself.
//
// A [Limiter] enforces limits and times each call. It hands what it has measured,
// a [Window], to a [Controller], which returns the next limits, a [Decision].
// [Auto], the default algorithm, admits everything until it has evidence that
// calls are slow because too many are in flight. It then holds back the routes
// that cause that.
//
// When there is not room for all, the limiter sheds the lowest priorities and
// the heaviest tenants and routes first, or lets calls wait in a [Queue].
package adaptive

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/tally"
)

const (
	// In a flood of refusals only one in maxStride reads the clock. A flood is
	// when those that do are less than floodGap apart.
	maxStride = 64
	floodGap  = 100 * time.Microsecond
)

// Limiter is a [weir.Gate] that bounds the calls in flight. It is safe for
// concurrent use. It has no goroutine and needs no closing: it does its
// bookkeeping as calls arrive and end.
type Limiter struct {
	clock weir.Clock
	// shut is a route whose ordinary calls may be refused without the lock. Every
	// stride'th of them takes it anyway, so that time passes in a hang.
	shut   atomic.Pointer[route]
	stride atomic.Uint64
	_      [32]byte // keeps what is mostly read off the cache line of what is written

	mu        sync.Mutex
	now       time.Duration // the latest clock reading seen under mu
	due       time.Duration // nothing but a call's end needs attention before this
	inFlight  int
	admitted  uint64
	completed [weir.NumOutcomes]uint64
	cpu       weir.CPU // as the last call found it
	spare     []*slot

	lastRoute *route
	byName    map[string]*route
	routes    []*route
	records   []*Route // of routes

	control
	cohort    cohort
	shares    *shares // nil unless recent calls named a tenant or priority
	origins   *origins
	latencies latency.Window
	queue     queue
	gauges
	config Config

	rejections tally.Rejections // but for those in a route's shed
}

// New returns a limiter, or an error that names the invalid field of c.
func New(c Config) (*Limiter, error) {
	l := &Limiter{clock: clock.Or(c.Clock)}
	l.now = l.clock.Now()
	l.due, l.gaugedAt = l.now, l.now
	l.stride.Store(1)
	if err := l.configure(c); err != nil {
		return nil, err
	}
	return l, nil
}

// Acquire admits a call if there is room. Otherwise it refuses, or waits if the
// limiter has a [Queue]. A call whose context has already ended is not admitted.
func (l *Limiter) Acquire(ctx context.Context, request weir.Request) (weir.Permit, error) {
	if r := l.shut.Load(); r != nil && r.Name == request.Route && ordinary(&request) && request.Origin == 0 {
		if r.shed.Add(1)&(l.stride.Load()-1) == 0 {
			l.poll()
		}
		return weir.Permit{}, r.atLimit
	}
	if err := ctx.Err(); err != nil {
		l.rejections.Add(weir.Deadline, request.Priority)
		return weir.Permit{}, err
	}

	now := l.clock.Now()
	l.mu.Lock()
	if request.CPU != l.cpu {
		l.noteCPU(request.CPU)
	}
	l.advance(now)
	r := l.route(request.Route)
	if l.shares != nil || !ordinary(&request) {
		l.noteShares(&request)
	}
	if l.answer(r, &request) {
		permit := l.admit(ctx, r, &request)
		l.mu.Unlock()
		return permit, nil
	}
	w, err := l.refuseOrEnqueue(ctx, r, &request)
	l.mu.Unlock()
	if err != nil {
		return weir.Permit{}, err
	}
	return l.wait(w)
}

func ordinary(r *weir.Request) bool { return r.Priority == weir.Normal && r.Tenant == "" }

// answer reports whether to admit a new call.
func (l *Limiter) answer(r *route, request *weir.Request) bool {
	if request.Origin == 0 || r.group == nil && l.limit.value == l.high {
		return l.hasRoom(r, request, false)
	}
	o := l.origin(request.Origin)
	known := o.id == request.Origin
	if known && l.now < o.refusedUntil {
		return false
	}
	*o = origin{id: request.Origin, refusedUntil: o.refusedUntil}
	if l.hasRoom(r, request, known && o.refusedUntil == 0) {
		o.refusedUntil = 0
		return true
	}
	o.refusedUntil = l.now + r.Calls.Mean/2 // long enough for calls that were made together
	return false
}

// hasRoom reports whether a call is within all of its limits. It has all the
// favour if its request has begun.
func (l *Limiter) hasRoom(r *route, request *weir.Request, begun bool) bool {
	g, room := r.group, l.usable()
	if l.inFlight < room && (g == nil || g.inFlight < g.room) && r.InFlight < r.ceiling && (l.shares == nil || !l.shares.contended()) {
		return true // favour could only add to that
	}
	var fair float64
	if begun {
		fair = 1
	}
	favour := l.favour(request, fair)
	if g != nil && g.inFlight-favoured(fair, siblings) >= g.room+favoured(l.favour(request, max(fair, g.favour(r))), g.headroom(g.room, g.inFlight)) && !g.clogged(r, l.now) {
		return false
	}
	if r.InFlight-r.ceiling >= favoured(favour, max(r.ceiling, leastHeadroom)) {
		return false
	}
	most := int(l.high)
	high := min(room+l.limit.headroom(room, l.inFlight), most)
	if l.shares != nil && l.shares.contended() {
		room = min(room, most-most/3)
	}
	return l.inFlight < room+favoured(favour, high-room)
}

func favoured(favour float64, headroom int) int { return int(favour*float64(headroom) + 0.5) }

// usable is the room that the cores leave, with that of stuck calls given back.
func (l *Limiter) usable() int {
	room := l.limit.room
	if l.cpu == weir.CPUSwamped && l.decision.Swamped > 0 {
		room = min(room, max(l.decision.Swamped, l.config.MinLimit))
	}
	return min(room+l.stuck, int(l.high))
}

// noteCPU takes in a call's word on the cores.
func (l *Limiter) noteCPU(cpu weir.CPU) {
	if l.cpu = cpu; l.usable() < l.limit.room {
		l.note(CauseSwamped)
		l.limit.cut(l.inFlight, l.now)
	}
}

// reopen gives out whatever room there now is.
func (l *Limiter) reopen() {
	if l.shut.Load() != nil {
		l.shut.Store(nil)
	}
	if l.queue.len > 0 {
		l.grant()
	}
}

// advance brings the limiter up to a clock reading. Readings are taken outside
// the lock, so one may be a little older than the last.
func (l *Limiter) advance(now time.Duration) {
	l.now = max(l.now, now)
	if l.now >= l.due {
		l.tick()
	}
}

// poll lets time pass while every call is being refused.
func (l *Limiter) poll() {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	flood := now-l.now < floodGap
	l.advance(now)
	switch stride := l.stride.Load(); {
	case stride > 1 && !flood:
		l.stride.Store(1)
	case stride < maxStride && flood:
		l.stride.Store(2 * stride)
	}
}
