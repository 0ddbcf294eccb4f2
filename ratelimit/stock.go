package ratelimit

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// StockConfig configures a [Stock].
type StockConfig struct {
	// Count is the units there are to sell, sold ones included, up to 1e12.
	// The default is none: the sale has not begun.
	Count int
	// MaxWait is how long a call may wait for a refund or a higher Count, up to
	// a day. The default is not at all.
	MaxWait time.Duration
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c StockConfig) plan() (plan, error) {
	n := int64(c.Count)
	return plan{reason: weir.SoldOut, size: n, maxCost: n, maxWait: c.MaxWait},
		check.First("ratelimit", check.Range("Count", n, 0, maxUnits), checkWait(c.MaxWait))
}

// A Stock admits a finite number of units, and then refuses with [weir.SoldOut].
// Only a call that ends as [weir.Unused] puts its units back. It is safe for
// concurrent use.
type Stock struct{ gate[count, *count] }

// NewStock returns a Stock, or an error that names the bad field.
func NewStock(c StockConfig) (*Stock, error) { return start(&Stock{}, c, c.Clock) }

// Left is the number of units unsold.
func (s *Stock) Left() int {
	p := s.lock()
	defer s.mu.Unlock()
	return int(max(p.size-s.meter.taken, 0))
}

// Acquire takes the call's cost from the stock, waiting up to MaxWait for a refund.
func (s *Stock) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	return s.acquire(ctx, &r)
}

// Config returns the settings.
func (s *Stock) Config() StockConfig {
	p := s.plan.Load()
	return StockConfig{Count: int(p.size), MaxWait: p.maxWait, Clock: p.given.clock}
}

// Update changes the settings. What is sold stays sold, so raising Count by ten
// adds ten units, and repeating an update adds none.
func (s *Stock) Update(c StockConfig) error { return s.update(c) }
