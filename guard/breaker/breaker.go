// Package breaker stops calls to a dependency that keeps failing.
//
// A [Breaker] is closed while calls succeed. Once enough of the recent ones
// have failed it opens, and refuses everything for a while. Then it is
// half-open: a few probes pass, and their outcomes close it or open it again.
//
// The window of failures and the state machine are sony/gobreaker's. It hears of
// a call only when the call ends, so a timeout longer than the window still
// counts, and a probe that never ends cannot hold it half-open.
package breaker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/ticket"
	"github.com/weir/weir/internal/water"
)

// forgetAfter lets a Keyed drop the breaker of a dead host that nobody calls any
// more. Such breakers never close, and would fill it for good.
const forgetAfter = 5 * time.Minute

// A Breaker is a [weir.Gate] that refuses calls with [weir.BreakerOpen] while
// their dependency is failing. Failure and Overload count against it, Success
// for it. Ignore ends a run of failures, and counts as a probe's success once a
// Window has passed half-open. It has no goroutine, and always runs on the system
// clock, as gobreaker does.
type Breaker struct {
	clock weir.Clock
	spell atomic.Pointer[spell] // replaced under mu
	calls tally.Calls

	mu       sync.Mutex
	onChange func(from, to State)
	changes  map[weir.Cause]uint64
	mark     water.Mark
}

// A spell is a stretch of time in one state. An outcome counts only in the
// spell that admitted its call: a straggler says nothing about the present.
type spell struct {
	config  *Config
	circuit *gobreaker.CircuitBreaker[struct{}]
	state   State
	until   time.Duration   // when the breaker stops, or stopped, being open
	leases  []time.Duration // when each probe's place falls free; guarded by Breaker.mu
	// successes are a closed spell's. They cannot change the state, so they are
	// spared the circuit's two locks and two readings of the wall clock.
	successes rolling
	// streak is the failures in a row since success number streakAfter. Breaker.mu guards both.
	streak      int
	streakAfter uint64
}

// trips is told of each failure in a closed spell, with how many the window now
// holds, and reports whether the breaker must open.
func (s *spell) trips(now time.Duration, failures uint32) bool {
	recent, ever := s.successes.count(now)
	if ever != s.streakAfter {
		s.streak, s.streakAfter = 0, ever
	}
	s.streak++
	// Where there is a share, it alone decides: among many calls, streaks come by chance.
	if calls := float64(recent) + float64(failures); calls >= float64(s.config.MinCalls) {
		return float64(failures)/calls >= s.config.FailureShare
	}
	return s.streak >= s.config.MinCalls
}

// New returns a breaker, or an error that names the bad field.
func New(c Config) (*Breaker, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	b := &Breaker{clock: clock.Or(nil), onChange: c.OnChange}
	b.restart(&c, Closed)
	return b, nil
}

// Acquire admits a call unless the breaker is open. It never waits.
func (b *Breaker) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	c := call{breaker: b, spell: b.spell.Load()}
	if c.spell.state != Closed || c.spell.config.SlowCall > 0 {
		c.start = b.clock.Now()
	}
	if c.spell.state != Closed {
		wait := c.spell.until - c.start
		if wait > 0 || c.spell.config.Force == ForceOpen || !b.admitProbe(&c) {
			b.calls.Rejected.Add(weir.BreakerOpen, r.Priority)
			return weir.Permit{}, weir.Reject(weir.BreakerOpen, wait)
		}
	}
	b.calls.Admitted.Add(1)
	return weir.NewPermit(tickets.Issue(c)), nil
}

// admitProbe leases c a probe's place, if the breaker has one or has just closed.
func (b *Breaker) admitProbe(c *call) bool {
	defer b.unlock(b.lock())
	c.spell, c.start = b.spell.Load(), b.clock.Now()
	place := slices.IndexFunc(c.spell.leases, func(end time.Duration) bool { return end <= c.start })
	if place < 0 {
		return c.spell.state == Closed
	}
	c.lease = &c.spell.leases[place]
	*c.lease = c.start + c.spell.config.OpenFor
	return true
}

type call struct {
	breaker *Breaker
	spell   *spell
	start   time.Duration
	lease   *time.Duration // nil unless the call is a probe
}

var (
	tickets   ticket.Pool[call, weir.Outcome]
	errFailed = errors.New("failed")
)

func succeed() (struct{}, error) { return struct{}{}, nil }
func fail() (struct{}, error)    { return struct{}{}, errFailed }

func (c call) End(o weir.Outcome) {
	b, config := c.breaker, c.spell.config
	b.calls.Completed[o].Add(1)
	if o == weir.Success {
		if now := b.clock.Now(); config.SlowCall > 0 && now-c.start > config.SlowCall {
			o = weir.Failure
		} else if c.lease == nil {
			c.spell.successes.add(now)
			return
		}
	}

	defer b.unlock(b.lock())
	if b.spell.Load() != c.spell || config.Force != Auto {
		return
	}
	if c.lease != nil && *c.lease == c.start+config.OpenFor { // or else it has passed to another probe
		*c.lease = c.start
	}
	switch o {
	case weir.Success:
		_, _ = c.spell.circuit.Execute(succeed)
	case weir.Failure, weir.Overload:
		_, _ = c.spell.circuit.Execute(fail)
	case weir.Ignore:
		// It may be a stream or a 4xx. Where all good calls are, stray failures must not
		// add up, and the breaker must still close.
		c.spell.streak = 0
		if c.lease != nil && c.start >= c.spell.until+config.Window {
			_, _ = c.spell.circuit.Execute(succeed)
		}
	}
}

// lock takes b.mu, ends an open spell whose time is up, and returns the state
// that it found, to pass to unlock.
func (b *Breaker) lock() State {
	b.mu.Lock()
	s := b.spell.Load()
	if s.state == Open && s.config.Force == Auto && b.clock.Now() >= s.until {
		b.begin(s.config, s.circuit, HalfOpen)
	}
	return s.state
}

func (b *Breaker) unlock(from State) {
	s, onChange := b.spell.Load(), b.onChange
	if s.state != from {
		if b.changes == nil {
			b.changes = map[weir.Cause]uint64{}
		}
		b.changes[weir.Cause(s.state)]++
	}
	b.mu.Unlock()
	if s.state != from && onChange != nil {
		onChange(from, s.state)
	}
}

func (b *Breaker) begin(c *Config, circuit *gobreaker.CircuitBreaker[struct{}], state State) {
	s := &spell{config: c, circuit: circuit, state: state}
	switch {
	case state == Closed:
		s.successes.start(b.clock.Now(), c.Window/windowBuckets)
	case state == HalfOpen:
		s.until, s.leases = b.spell.Load().until, make([]time.Duration, c.Probes)
	case state == Open && c.Force == Auto:
		s.until = b.clock.Now() + c.OpenFor
		b.mark.Observe(s.until, 0, 1)
	}
	b.spell.Store(s)
}

// restart begins a spell, open or closed, on a new circuit.
func (b *Breaker) restart(c *Config, state State) {
	switch c.Force {
	case ForceOpen:
		state = Open
	case ForceClosed:
		state = Closed
	}
	b.mark = water.Mark{}
	var circuit *gobreaker.CircuitBreaker[struct{}]
	tripNow := state == Open
	circuit = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Interval:     c.Window / windowBuckets * windowBuckets,
		BucketPeriod: c.Window / windowBuckets,
		Timeout:      c.OpenFor - 1, // gobreaker stays open through the last instant
		MaxRequests:  uint32(c.Probes),
		ReadyToTrip: func(n gobreaker.Counts) bool {
			return tripNow || b.spell.Load().trips(b.clock.Now(), n.TotalFailures)
		},
		OnStateChange: func(_ string, _, to gobreaker.State) {
			switch to {
			case gobreaker.StateOpen:
				b.begin(c, circuit, Open)
			case gobreaker.StateClosed:
				b.begin(c, circuit, Closed)
			}
		},
	})
	b.begin(c, circuit, state)
	if tripNow {
		_, _ = circuit.Execute(fail)
		tripNow = false
	}
}
