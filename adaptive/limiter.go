// Package adaptive limits the calls in flight to what a backend can serve
// without queueing, and finds that number by itself.
//
// A [Limiter] enforces a limit and times each call. It groups calls into
// cohorts, and hands each cohort's measurements, a [Window], to a [Controller],
// which returns the next limit. The baseline is the latency of calls that meet
// no queue. [Auto], the default algorithm, admits everything until latency
// stands well above the baseline, or a server's cores are swamped.
//
// When there is not room for all, the limiter sheds the lowest priorities and
// the heaviest tenants first, or lets calls wait in a [Queue].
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
	"github.com/weir/weir/internal/target"
)

const (
	// In a flood of refusals only one in maxStride reads the clock. A flood is
	// when those that do are less than floodGap apart.
	maxStride = 64
	floodGap  = 100 * time.Microsecond
)

var errAtLimit = weir.Reject(weir.AtLimit, 0)

// Limiter is a [weir.Gate] that bounds the calls in flight. It is safe for
// concurrent use. It has no goroutine and needs no closing: it does its
// bookkeeping as calls arrive and end.
type Limiter struct {
	clock weir.Clock
	// shut, when not zero, lets ordinary calls be refused without the lock.
	// Every shut'th of them takes it anyway, so that time passes in a hang.
	shut atomic.Uint64
	_    [40]byte // keeps what is mostly read off the cache line of what is written

	mu          sync.Mutex
	now         time.Duration // the latest clock reading seen under mu
	due         time.Duration // nothing but a call's end needs attention before this
	room        int           // the limit as a whole number, for now
	backlog     int           // what is left of the calls in flight at the last cut
	cpu         weir.CPU      // as the last call found it
	swampedRoom int           // zero unless the cores are swamped
	flight      flight
	completed   [weir.NumOutcomes]uint64
	cohort      cohort
	shares      *shares          // nil unless recent calls named a tenant or priority
	governor    *target.Governor // nil without a Target
	latencies   latency.Window
	queue       queue
	control     control
	gauges      gauges
	config      Config

	rejections tally.Rejections
}

// New returns a limiter, or an error that names the invalid field of c.
func New(c Config) (*Limiter, error) {
	l := &Limiter{clock: clock.Or(c.Clock)}
	l.now = l.clock.Now()
	l.gauges.since.at = l.now
	if err := l.configure(c); err != nil {
		return nil, err
	}
	return l, nil
}

// Acquire admits a call if there is room. Otherwise it refuses, or waits if the
// limiter has a [Queue]. A call whose context has already ended is not admitted.
func (l *Limiter) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	if stride := l.shut.Load(); stride != 0 && ordinary(&r) {
		if l.rejections.Add(weir.AtLimit, weir.Normal)&(stride-1) == 0 {
			l.poll()
		}
		return weir.Permit{}, errAtLimit
	}
	if err := ctx.Err(); err != nil {
		l.rejections.Add(weir.Deadline, r.Priority)
		return weir.Permit{}, err
	}

	now := l.clock.Now()
	l.mu.Lock()
	l.advance(now)
	if r.CPU != l.cpu {
		l.noteCPU(r.CPU)
	}
	room := l.usable()
	if l.shares != nil || !ordinary(&r) {
		room = l.roomFor(&r)
	}
	if l.flight.active() < room {
		permit := l.admit(ctx, &r)
		l.mu.Unlock()
		return permit, nil
	}
	w, err := l.refuseOrEnqueue(ctx, &r)
	l.mu.Unlock()
	if err != nil {
		return weir.Permit{}, err
	}
	return l.wait(w)
}

func ordinary(r *weir.Request) bool { return r.Priority == weir.Normal && r.Tenant == "" }

func (l *Limiter) admit(ctx context.Context, r *weir.Request) weir.Permit {
	s := l.flight.add(l, l.now)
	s.ctx, s.served, s.refused = ctx, l.completed[weir.Success], l.gauges.refused
	if l.cohort.filling {
		s.inFlight = l.flight.active()
		l.cohort.join(s)
		l.cohort.busy = l.cohort.busy || r.CPU != weir.CPUFree
	}
	if l.shares != nil {
		l.shares.admitted(r, l.config.TenantWeights)
	}
	return weir.NewPermit(s, s.number)
}

// Release implements [weir.Slot].
func (s *slot) Release(number uint64, o weir.Outcome) {
	l := s.limiter
	now := l.clock.Now()
	l.mu.Lock()
	if s.number == number {
		l.advance(now)
		l.finish(s, o)
	}
	l.mu.Unlock()
}

func (l *Limiter) finish(s *slot, o weir.Outcome) {
	l.completed[o]++
	took, member := l.now-s.start, l.cohort.has(s.number)
	overloaded := o == weir.Overload || o == weir.Ignore && l.abandoned(s, took)
	l.noteEnd(s, o == weir.Success, overloaded)
	switch {
	case o == weir.Success:
		l.cohort.servedFor += min(took, 4*stuckFactor*l.control.usual)
		if bucket := l.latencies.Add(l.now, took); member {
			l.cohort.sample(s.number, s.inFlight+l.flight.active(), took, bucket)
		} else if s.number > l.cohort.first && !l.cohort.filling {
			l.cohort.overtaken++
		}
	case overloaded && member:
		l.cohort.overloads++
	case overloaded:
		l.cohort.abandoned++
	}
	if l.governor != nil && (o == weir.Success || overloaded) {
		l.governor.Observe(s.start, l.now, overloaded)
	}
	if c, ok := l.control.controller.(*imported); ok && (o == weir.Success || overloaded) {
		c.observe(l, took, overloaded)
	}
	stuck := l.flight.stuck
	if l.flight.remove(s, l.now); l.flight.stuck < stuck {
		l.setLimit("")
	}
	if member {
		l.cohort.ended++
		if l.cohort.complete() {
			l.closeWindow()
		}
	}
	if l.control.fraction > 0 {
		l.room = l.control.dither()
	}
	l.reopen()
}

// abandoned reports whether a call's caller gave up because it was taking too long.
func (l *Limiter) abandoned(s *slot, took time.Duration) bool {
	return (took > scale(l.control.overdue, giveUpFactor/overdueFactor) || took > coldGiveUp && l.completed[weir.Success] == 0) && s.ctx.Err() != nil
}

// reopen gives out whatever room there now is.
func (l *Limiter) reopen() {
	if l.shut.Load() != 0 {
		l.shut.Store(0)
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
	switch stride := l.shut.Load(); {
	case stride > 1 && !flood:
		l.shut.Store(1)
	case stride > 0 && stride < maxStride && flood:
		l.shut.Store(2 * stride)
	}
}
