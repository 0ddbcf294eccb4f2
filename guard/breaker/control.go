package breaker

import (
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tally"
)

// State returns the breaker's state.
func (b *Breaker) State() State {
	defer b.unlock(b.lock())
	return b.phase.Load().state
}

// Config returns the settings in force, with defaults filled in.
func (b *Breaker) Config() Config {
	defer b.unlock(b.lock())
	return b.config()
}

func (b *Breaker) config() Config {
	c := *b.phase.Load().config
	c.OnChange = b.onChange
	return c
}

// Update changes the settings. If any but OnChange differs, the window starts
// empty, and a breaker that was not closed is open for a new OpenFor.
func (b *Breaker) Update(c Config) error { return b.edit(func(old *Config) { *old = c }) }

// Force changes only [Config.Force]. Going back to Auto closes the breaker.
func (b *Breaker) Force(o Override) error { return b.edit(func(c *Config) { c.Force = o }) }

func (b *Breaker) edit(change func(*Config)) error {
	defer b.unlock(b.lock())
	p, c := b.phase.Load(), b.config()
	change(&c)
	c, err := c.withDefaults()
	if err != nil {
		return err
	}
	b.onChange, c.Clock = c.OnChange, p.config.Clock
	switch {
	case c.judgesLike(p.config):
	case p.state == Closed || p.config.Force != Auto:
		b.restart(&c, Closed)
	default:
		b.restart(&c, Open)
	}
	return nil
}

func (c *Config) judgesLike(o *Config) bool {
	return c.FailureShare == o.FailureShare && c.MinCalls == o.MinCalls && c.Window == o.Window &&
		c.OpenFor == o.OpenFor && c.Probes == o.Probes && c.SlowCall == o.SlowCall && c.Force == o.Force
}

// Idle reports whether the breaker holds nothing recent against its dependency: it is
// not forced, and either is closed with no failure in its window, or has been
// left unprobed for five minutes.
func (b *Breaker) Idle() bool {
	b.mu.Lock() // not b.lock: a Keyed asks under its own lock, where OnChange must not run
	defer b.mu.Unlock()
	p := b.phase.Load()
	if p.config.Force != Auto {
		return false
	}
	if p.state == Closed {
		p.window.roll(b.clock.Now())
		return p.window.total().failures == 0
	}
	return b.clock.Now()-slices.Max(append([]time.Duration{p.until}, p.leases...)) >= forgetAfter
}

// Stats counts the calls, and the changes by the state entered. The level is
// Shedding while the breaker is open and for a moment after.
func (b *Breaker) Stats() weir.Stats {
	defer b.unlock(b.lock())
	p := b.phase.Load()
	stats := b.calls.Stats()
	stats.Level = b.mark.Level(b.clock.Now())
	if p.config.Force == ForceOpen {
		stats.Level = weir.Shedding
	}
	stats.Changes = map[weir.Cause]uint64{weir.Cause(Closed): 0, weir.Cause(Open): 0, weir.Cause(HalfOpen): 0}
	if maps.Copy(stats.Changes, b.changes); len(b.changes) > 0 {
		stats.Cause = weir.Cause(p.state)
	}
	stats.Readings = []weir.Reading{
		{Name: "breakers_open", Help: "Breakers that refuse every call.", Value: tally.OneIf(p.state == Open)},
		{Name: "breakers_half_open", Help: "Breakers that admit only probes.", Value: tally.OneIf(p.state == HalfOpen)},
		{Name: "breakers_forced", Help: "Breakers that an operator holds open or closed.", Value: tally.OneIf(p.config.Force != Auto)},
	}
	return stats
}
