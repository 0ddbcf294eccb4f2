package httplimit

import (
	"io"
	"math"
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
	// forever is a length of call beside which no wait matters.
	forever time.Duration = math.MaxInt64
)

// A pace times a call's waits for its caller to send or take bytes. It gives the
// slot back once they add up to patience, or a flushed response has gone on for
// that long. Waits may overlap.
type pace struct {
	call     interface{ Done(weir.Outcome) }
	patience time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	waits   int           // under way
	since   time.Time     // when the first of them began
	waited  time.Duration // before since
	flushed time.Time
	stopped bool
}

// wait notes the start of a wait, and resume its end.
func (p *pace) wait() *pace {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits++; p.waits == 1 && !p.stopped {
		p.since = time.Now()
		p.arm()
	}
	return p
}

func (p *pace) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits--; p.waits == 0 && !p.stopped {
		p.waited += time.Since(p.since)
	}
}

// flush notes that the response is on its way with no end in sight, and reports
// whether that is news.
func (p *pace) flush() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped || !p.flushed.IsZero() {
		return false
	}
	p.flushed = time.Now()
	p.arm()
	return true
}

// arm starts the timer unless it is running. It may fire early but never late,
// so a busy call need not touch it.
func (p *pace) arm() {
	if p.timer == nil {
		p.timer = time.AfterFunc(p.patienceLeft(), p.check)
	}
}

func (p *pace) check() {
	p.mu.Lock()
	p.timer = nil
	overdue := p.patienceLeft() <= 0
	if !overdue && !p.stopped && (p.waits > 0 || !p.flushed.IsZero()) {
		p.arm()
	}
	p.mu.Unlock()
	if overdue {
		p.giveUp()
	}
}

func (p *pace) patienceLeft() time.Duration {
	if p.flushed.IsZero() {
		return p.patience - p.waitedSoFar()
	}
	return p.patience - max(p.waitedSoFar(), time.Since(p.flushed))
}

func (p *pace) waitedSoFar() time.Duration {
	if p.waits <= 0 {
		return p.waited
	}
	return p.waited + time.Since(p.since)
}

// giveUp frees the slot of a call that has turned out to be a stream.
func (p *pace) giveUp() {
	if running, _ := p.stop(forever); running {
		p.call.Done(weir.Ignore)
	}
}

// stop ends the timing of a call that took so long. It reports whether the
// timing was still running, and whether the caller set the call's pace.
func (p *pace) stop(took time.Duration) (running, slow bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return false, false
	}
	p.stopped = true
	if p.timer != nil {
		p.timer.Stop()
	}
	return true, p.waitedSoFar() > max(callerNoise, took/callerShare)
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
