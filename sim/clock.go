package sim

import (
	"context"
	"iter"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
)

// Now implements [weir.Clock].
func (e *engine) Now() time.Duration { return e.epoch + e.now }

// NewSleeper implements [weir.Clock].
func (e *engine) NewSleeper() weir.Sleeper { return &sleeper{engine: e} }

// A thread is a coroutine that runs the event loop. When a gate blocks in
// Acquire, its thread stays parked there and another takes over the loop. So
// gates wait in virtual time with the code that they wait with in real time, and
// a run in which nothing waits never switches.
type thread struct {
	resume func() (struct{}, bool)
	park   func(struct{}) bool
	asking *visit // the last that it took to a gate
}

// drive runs threads, one at a time, until the last event.
func (e *engine) drive() {
	for !e.over {
		if n := len(e.ready); n > 0 {
			e.thread, e.ready = e.ready[n-1], e.ready[:n-1]
		} else {
			t := new(thread)
			var stop func()
			t.resume, stop = iter.Pull(func(park func(struct{}) bool) {
				t.park = park
				for !e.over {
					e.step()
				}
			})
			defer stop() // every thread lives to the end of the run
			e.thread = t
		}
		e.thread.resume()
	}
}

type sleeper struct {
	engine *engine
	thread *thread // while it sleeps
	woken  bool
}

func (s *sleeper) Sleep(ctx context.Context, d time.Duration) {
	e := s.engine
	if s.woken {
		return
	}
	if left, ok := clock.Until(ctx, e); ok {
		d = min(d, left)
	}
	e.alarms.push(e.now+min(max(d, 0), maxLength), s)
	s.thread, e.thread.asking.sleeper = e.thread, s
	e.sleeping++
	s.thread.park(struct{}{})
}

func (s *sleeper) Wake() {
	if s.woken = true; s.thread != nil {
		s.engine.alarms.push(s.engine.now, s)
	}
}

// ring hands the event loop to the sleeper's thread, if it still sleeps.
func (s *sleeper) ring() {
	e := s.engine
	if s.thread != nil {
		e.ready, s.thread = append(e.ready, e.thread, s.thread), nil
		e.sleeping--
		e.thread.park(struct{}{})
	}
	if len(e.alarms) > 4*e.sleeping+1024 { // mostly alarms of sleepers woken early
		old := e.alarms
		e.alarms = nil
		for _, alarm := range old {
			if alarm.value.thread != nil {
				e.alarms.push(alarm.key, alarm.value)
			}
		}
	}
}
