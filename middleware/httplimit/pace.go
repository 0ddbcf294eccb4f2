package httplimit

import (
	"io"
	"sync"
	"time"

	"github.com/weir/weir"
)

const (
	// A call is no latency sample if its caller took up more than one part in
	// callerShare of it, which is less than the rise that a limiter acts on.
	callerShare = 5
	// callerNoise is what reads and writes may take without anybody being slow.
	callerNoise = time.Millisecond
)

// A pace times a call's waits for its caller to send or take bytes. It gives the
// slot back once they add up to patience. Waits may overlap.
type pace struct {
	*pacing
	call  interface{ Done(weir.Outcome) }
	start time.Duration // of the call

	mu      sync.Mutex
	alarm   *alarm        // nil until it first waits
	since   time.Duration // when the waits under way began
	waited  time.Duration // before since
	waits   int32         // under way
	stopped bool
}

// wait notes the start of a wait, which resume ends.
func (p *pace) wait() *pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits++; p.waits == 1 && !p.stopped {
		p.since = p.now()
		p.arm(p.since)
	}
	return p
}

// resume reports whether the timing is still running, and whether this wait alone
// has set the call's pace.
func (p *pace) resume() (running, slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits--; p.waits == 0 && !p.stopped {
		now := p.now()
		p.waited += now - p.since
		slow = p.dominates(now-p.since, now)
	}
	return !p.stopped, slow
}

func (p *pace) dominates(waited, now time.Duration) bool {
	return waited > max(callerNoise, (now-p.start)/callerShare)
}

// arm makes sure of a check no later than patience could run out.
func (p *pace) arm(now time.Duration) {
	if p.alarm == nil {
		p.alarm = p.alarms.Get().(*alarm)
		p.alarm.pace.Store(p)
	}
	p.alarm.ringWithin(p.patienceLeft(now))
}

func (p *pace) check() {
	p.mu.Lock()
	now := p.now()
	overdue := p.patienceLeft(now) <= 0
	if !overdue && !p.stopped && p.waits > 0 {
		p.arm(now)
	}
	p.mu.Unlock()
	if overdue {
		p.giveUp()
	}
}

func (p *pace) patienceLeft(now time.Duration) time.Duration {
	return p.patience - p.waitedBy(now)
}

func (p *pace) waitedBy(now time.Duration) time.Duration {
	if p.waits > 0 {
		return p.waited + now - p.since
	}
	return p.waited
}

// giveUp frees the slot of a call that is upgraded, or goes at its caller's pace.
func (p *pace) giveUp() {
	if running, _ := p.stop(); running {
		p.call.Done(weir.Ignore)
	}
}

// stop ends the timing. It reports whether that was still running, and whether
// the caller set the call's pace.
func (p *pace) stop() (running, slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return false, false
	}
	p.stopped = true
	if p.alarm != nil {
		p.alarm.pace.Store(nil)
		p.alarms.Put(p.alarm)
	}
	if p.waits <= 0 && p.waited <= callerNoise {
		return true, false
	}
	now := p.now()
	return true, p.dominates(p.waitedBy(now), now)
}

// excuse keeps from the gate what a slow caller may have caused: the duration of
// a success, and an interruption. An error status is the backend's own.
func excuse(o weir.Outcome, interruption error, slow bool) weir.Outcome {
	if slow && (o == weir.Success || interruption != nil) {
		return weir.Ignore
	}
	return o
}

// An upload is a request's body, whose reads wait for the caller.
type upload struct {
	io.ReadCloser
	pace *pace
}

func (u *upload) Read(p []byte) (int, error) {
	defer u.pace.wait().resume()
	return u.ReadCloser.Read(p)
}
