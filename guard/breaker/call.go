package breaker

import (
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
)

// A call is the state behind a permit.
type call struct {
	breaker *Breaker
	phase   *phase
	start   time.Duration  // once it is streaming, the time of its first event
	lease   *time.Duration // nil unless the call holds a probe's place
	stage   stage
}

type stage uint8

const (
	pending   stage = iota
	streaming       // its first event counted as a success
	tooSlow         // its first event counted as a failure
)

var permits ticket.FirstEventPool[call, weir.Outcome]

// FirstEvent judges a stream, which may go on for hours, as if it had ended well.
func (c call) FirstEvent() call {
	now := c.breaker.clock.Now()
	stage := streaming
	if c.slow(now) {
		stage = tooSlow
	}
	c.judge(weir.Success, now)
	c.start, c.lease, c.stage = now, nil, stage
	return c
}

func (c call) End(o weir.Outcome) {
	c.breaker.calls.Completed[o].Add(1)
	if c.stage == pending || c.stage == streaming && (o == weir.Failure || o == weir.Overload) {
		c.judge(o, c.breaker.clock.Now())
	}
}

func (c *call) slow(now time.Duration) bool {
	limit := c.phase.config.SlowCall
	return limit > 0 && now-c.start > limit
}

func (c *call) judge(o weir.Outcome, now time.Duration) {
	b, p := c.breaker, c.phase
	if o == weir.Overload || o == weir.Success && c.slow(now) {
		o = weir.Failure
	}
	if p.config.Force != Auto || o == weir.Success && p.state == Closed && p.window.tryAdd(now) {
		return
	}
	defer b.unlock(b.lock())
	if b.phase.Load() != p {
		return
	}
	var next State
	if p.state == Closed {
		next = c.judgeCall(o, now)
	} else {
		next = c.judgeProbe(o)
	}
	if next != p.state {
		b.begin(p.config, next)
	}
}

// judgeCall counts a call of a closed breaker, and returns the state to be in.
func (c *call) judgeCall(o weir.Outcome, now time.Duration) State {
	w := &c.phase.window
	switch o {
	case weir.Success:
		w.succeed(now)
	case weir.Ignore: // where all good calls end so, stray failures must not add up
		w.streak = 0
	case weir.Failure:
		// A deploy cuts old streams by the thousand, and new calls may still do well.
		if c.stage == streaming && !w.retract(now, c.start) {
			break
		}
		if w.fail(now); w.trips(c.phase.config) {
			return Open
		}
	}
	return Closed
}

// judgeProbe counts a call of a half-open breaker, and returns the state to be in.
func (c *call) judgeProbe(o weir.Outcome) State {
	p := c.phase
	if c.lease != nil && *c.lease == c.start+p.config.OpenFor { // or else it has passed to another probe
		*c.lease = c.start
	}
	// Where all good calls end as Ignore, the breaker must still close.
	if o == weir.Success || o == weir.Ignore && c.start >= p.until+p.config.Window {
		p.passed++
	}
	switch {
	case o == weir.Failure:
		return Open
	case p.passed == p.config.Probes:
		return Closed
	}
	return HalfOpen
}
