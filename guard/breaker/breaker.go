// Package breaker stops calls to a dependency that keeps failing.
//
// A [Breaker] is closed while calls succeed. Once enough of the recent ones
// have failed it opens, and refuses everything for a while. Then it is
// half-open: a few probes pass, and their outcomes close it or open it again.
package breaker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/water"
)

// forgetAfter lets a Keyed drop the breaker of a dead host that nobody calls any
// more. Such breakers never close, and would fill it for good.
const forgetAfter = 5 * time.Minute

// A Breaker is a [weir.Gate] that refuses calls with [weir.BreakerOpen] while
// their dependency is failing. Failure and Overload count against it, Success
// for it. Ignore ends a run of failures, and counts as a probe's success once a
// Window has passed half-open. A stream counts as a success at its first event.
// A Breaker has no goroutine, and is safe for concurrent use.
type Breaker struct {
	clock weir.Clock
	phase atomic.Pointer[phase] // replaced under mu
	calls tally.Calls

	mu       sync.Mutex
	onChange func(from, to State)
	changes  map[weir.Cause]uint64
	mark     water.Mark
}

// A phase is a stretch of time in one state. An outcome counts only in the phase
// that admitted its call: a straggler says nothing about the present.
type phase struct {
	config *Config
	state  State
	until  time.Duration // when the breaker stops, or stopped, being open
	window window        // while closed
	// While half-open, under Breaker.mu:
	leases []time.Duration // when each probe's place falls free
	passed int             // probes
}

// New returns a breaker, or an error that names the bad field.
func New(c Config) (*Breaker, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	b := &Breaker{clock: clock.Or(c.Clock), onChange: c.OnChange}
	b.restart(&c, Closed)
	return b, nil
}

// Acquire admits a call unless the breaker is open. It never waits.
func (b *Breaker) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	c := call{breaker: b, phase: b.phase.Load()}
	if c.phase.state != Closed || c.phase.config.SlowCall > 0 {
		c.start = b.clock.Now()
	}
	if c.phase.state != Closed {
		wait := c.phase.until - c.start
		if wait > 0 || c.phase.config.Force == ForceOpen || !b.admitProbe(&c) {
			b.calls.Rejected.Add(weir.BreakerOpen, r.Priority)
			return weir.Permit{}, weir.Reject(weir.BreakerOpen, wait)
		}
	}
	b.calls.Admitted.Add(1)
	return weir.NewPermit(permits.Issue(c)), nil
}

// admitProbe leases c a probe's place, if the breaker has one or has just closed.
func (b *Breaker) admitProbe(c *call) bool {
	defer b.unlock(b.lock())
	c.phase, c.start = b.phase.Load(), b.clock.Now()
	place := slices.IndexFunc(c.phase.leases, func(end time.Duration) bool { return end <= c.start })
	if place < 0 {
		return c.phase.state == Closed
	}
	c.lease = &c.phase.leases[place]
	*c.lease = c.start + c.phase.config.OpenFor
	return true
}

// lock takes b.mu, ends an open phase whose time is up, and returns the state
// that it found, to pass to unlock.
func (b *Breaker) lock() State {
	b.mu.Lock()
	p := b.phase.Load()
	if p.state == Open && p.config.Force == Auto && b.clock.Now() >= p.until {
		b.begin(p.config, HalfOpen)
	}
	return p.state
}

func (b *Breaker) unlock(from State) {
	p, onChange := b.phase.Load(), b.onChange
	if p.state != from {
		if b.changes == nil {
			b.changes = map[weir.Cause]uint64{}
		}
		b.changes[weir.Cause(p.state)]++
	}
	b.mu.Unlock()
	if p.state != from && onChange != nil {
		onChange(from, p.state)
	}
}

func (b *Breaker) begin(c *Config, state State) {
	p := &phase{config: c, state: state}
	switch {
	case state == Closed:
		p.window.start(b.clock.Now(), c.Window)
	case state == HalfOpen:
		p.until = b.phase.Load().until
		p.leases = slices.Repeat([]time.Duration{p.until}, c.Probes)
	case c.Force == Auto:
		p.until = b.clock.Now() + c.OpenFor
		b.mark.Observe(p.until, 0, 1)
	default:
		p.until = b.clock.Now()
	}
	b.phase.Store(p)
}

// restart begins a phase, open or closed, with new settings.
func (b *Breaker) restart(c *Config, state State) {
	switch c.Force {
	case ForceOpen:
		state = Open
	case ForceClosed:
		state = Closed
	}
	b.mark = water.Mark{}
	b.begin(c, state)
}
