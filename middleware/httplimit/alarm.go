package httplimit

import (
	"sync"
	"sync/atomic"
	"time"
)

// longestAlarm bounds how long a timer outlives the last call that needed it.
const longestAlarm = time.Second

// A pacing is what the paces of one middleware or transport have in common.
type pacing struct {
	epoch    time.Time // what their instants count from
	patience time.Duration
	alarms   sync.Pool
}

func newPacing(epoch time.Time, patience time.Duration) *pacing {
	return &pacing{epoch: epoch, patience: patience, alarms: sync.Pool{New: func() any { return new(alarm) }}}
}

func (p *pacing) now() time.Duration { return time.Since(p.epoch) }

// An alarm is a timer that calls hand on while it runs, since starting and stopping
// one costs more than the rest of a call. All that share it have the same patience,
// so a timer that an earlier call started rings early for this one, never late.
type alarm struct {
	pace    atomic.Pointer[pace] // nil between calls
	running atomic.Bool
}

// ringWithin starts the timer unless it is running.
func (a *alarm) ringWithin(d time.Duration) {
	if !a.running.Load() && !a.running.Swap(true) {
		time.AfterFunc(min(d, longestAlarm), a.ring)
	}
}

func (a *alarm) ring() {
	a.running.Store(false) // first, so that a call which comes too late to be checked starts a timer
	if p := a.pace.Load(); p != nil {
		p.check()
	}
}
