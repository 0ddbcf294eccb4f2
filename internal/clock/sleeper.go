package clock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

const (
	// linger bounds how long a timer outlives the last sleep that needed it.
	linger = time.Second
	// longestSleep is 146 years, so that adding the present to it does not overflow.
	longestSleep time.Duration = 1 << 62
)

// A sleeper that is being reused leaves its timer running, since starting and
// stopping one costs as much as the rest of a wait. A timer that rings early for
// a later sleep is set again.
type sleeper struct {
	clock   *system
	bell    chan struct{} // rung by Wake and by the timer
	woken   atomic.Bool
	timer   *time.Timer
	ringsAt time.Duration // in the past unless the timer is running
	reused  bool
	foreign bool // it was made in another bubble than its clock
}

func (c *system) NewSleeper() weir.Sleeper {
	return &sleeper{clock: c, bell: make(chan struct{}, 1), foreign: c.foreign()}
}

// foreign reports whether the caller is in a testing/synctest bubble, whose time
// begins in 2000, and c was made outside it. Channels and timers cannot cross.
func (c *system) foreign() bool { return time.Since(c.start) < 0 }

// Renew returns a Sleeper of c for one wait, made out of old if it can be. Old is
// nil, or a Sleeper of c that nobody will use again.
func Renew(c weir.Clock, old weir.Sleeper) weir.Sleeper {
	s, ok := old.(*sleeper)
	if !ok || s.foreign || s.clock.foreign() {
		return c.NewSleeper()
	}
	s.woken.Store(false)
	s.reused = true
	return s
}

func (s *sleeper) Sleep(ctx context.Context, d time.Duration) {
	now := s.clock.Now()
	for end := now + min(d, longestSleep); now < end && !s.woken.Load(); now = s.clock.Now() {
		if s.ringsAt <= now || s.ringsAt > end {
			s.setTimer(now, end)
		}
		if !s.hear(ctx) || s.woken.Load() {
			break
		}
	}
	if s.ringsAt > now && (!s.reused || s.ringsAt > now+linger) {
		s.timer.Stop()
		s.ringsAt = 0
	}
}

func (s *sleeper) setTimer(now, end time.Duration) {
	if s.ringsAt = end; s.timer == nil {
		s.timer = time.AfterFunc(end-now, s.ring)
	} else {
		s.timer.Reset(end - now)
	}
}

// hear waits for the bell, and reports false if ctx ends first.
func (s *sleeper) hear(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil {
		<-s.bell // half the cost of a select
		return true
	}
	select {
	case <-s.bell:
		return true
	case <-done:
		return false
	}
}

func (s *sleeper) Wake() {
	s.woken.Store(true)
	s.ring()
}

func (s *sleeper) ring() {
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

// Sleep is s.Sleep that also ends with patience, which is a [weir.Request]'s and
// may be nil. It reports whether that has run out.
func Sleep(ctx, patience context.Context, s weir.Sleeper, d time.Duration) (impatient bool) {
	if patience == nil {
		s.Sleep(ctx, d)
		return false
	}
	ctx, cancel := Either(ctx, patience)
	defer cancel()
	s.Sleep(ctx, d)
	return patience.Err() != nil
}

// Either returns a copy of ctx that also ends when other does.
func Either(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() { stop(); cancel() }
}
