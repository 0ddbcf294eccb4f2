package ratelimit

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// FixedWindowConfig configures a [FixedWindow].
type FixedWindowConfig struct {
	// Limit is the units allowed in a window, from 1 to 1e12. It is required.
	Limit int
	// Window is its length, from a millisecond to 366 days. It is required.
	Window time.Duration
	// MaxWait is how long a call may wait, up to a day. The default is not at all.
	MaxWait time.Duration
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c FixedWindowConfig) plan() (plan, error) {
	limit := int64(c.Limit)
	p := plan{
		reason: weir.OverRate, rate: float64(limit) / c.Window.Seconds(),
		size: limit, maxCost: limit, window: c.Window, maxWait: c.MaxWait,
	}
	return p, check.First("ratelimit",
		check.Range("Limit", limit, 1, maxUnits),
		check.Range("Window", c.Window, time.Millisecond, longestWindow),
		checkWait(c.MaxWait),
	)
}

func windowConfig(p *plan) FixedWindowConfig {
	return FixedWindowConfig{Limit: int(p.size), Window: p.window, MaxWait: p.maxWait, Clock: p.given.clock}
}

// A FixedWindow admits a limit in each window. Windows are counted from the Unix
// epoch, so those of a day begin at midnight UTC. Twice the limit can pass around
// a boundary. It is safe for concurrent use.
type FixedWindow struct{ gate[count, *count] }

// NewFixedWindow returns a FixedWindow, or an error that names the bad field.
func NewFixedWindow(c FixedWindowConfig) (*FixedWindow, error) {
	return start(&FixedWindow{}, c, c.Clock)
}

// Acquire charges the call's cost to this window, or to one that begins within MaxWait.
func (w *FixedWindow) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	return w.acquire(ctx, &r)
}

// Config returns the settings.
func (w *FixedWindow) Config() FixedWindowConfig { return windowConfig(w.plan.Load()) }

// Update changes the settings. What the current window has admitted still counts.
func (w *FixedWindow) Update(c FixedWindowConfig) error { return w.update(c) }

// A count is the meter of a fixed window, and of a stock, whose window never ends.
type count struct {
	taken int64
	ends  time.Duration
}

func (c *count) advance(p *plan, _, to time.Duration) {
	if p.window > 0 && to >= c.ends {
		c.taken, c.ends = 0, windowEnd(p, to)
	}
}

// windowEnd is when the window that holds now ends.
func windowEnd(p *plan, now time.Duration) time.Duration {
	return now + p.window - (now%p.window+p.window)%p.window
}

func (c *count) take(p *plan, _ time.Duration, cost int64) bool {
	if c.taken+cost > p.size {
		return false
	}
	c.taken += cost
	return true
}

func (c *count) delay(p *plan, now time.Duration, queued, cost int64) time.Duration {
	total := min(c.taken, p.size) + queued + cost
	switch {
	case total <= p.size:
		return 0
	case p.window == 0:
		return never
	}
	return c.ends - now + windows(p, (total-1)/p.size-1)
}

// windows is the length of n windows, up to a century or so.
func windows(p *plan, n int64) time.Duration {
	return min(time.Duration(n), never/2/p.window) * p.window
}

func (c *count) refund(p *plan, _, takenAt time.Duration, cost int64) {
	if p.window == 0 || takenAt >= c.ends-p.window {
		c.taken = max(c.taken-cost, 0)
	}
}

func (c *count) replan(_, p *plan, now time.Duration) {
	if p.window > 0 {
		c.ends = windowEnd(p, now)
	}
}

func (c *count) used() float64 { return float64(c.taken) }
