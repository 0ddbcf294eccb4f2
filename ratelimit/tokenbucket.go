package ratelimit

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// TokenBucketConfig configures a [TokenBucket].
type TokenBucketConfig struct {
	// Rate is the units allowed a second, from 1e-9 to 1e12. It is required.
	Rate float64
	// Burst is the most units that pass at once, and so the highest cost, up to
	// 1e12. The default is one second of Rate, rounded up.
	Burst int
	// WarmUp, up to a day, makes a new or idle bucket start at a third of Rate
	// and reach all of it after this long under load. The default is none.
	WarmUp time.Duration
	// MaxWait is how long a call may wait, up to a day. The default is not at all.
	MaxWait time.Duration
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c TokenBucketConfig) plan() (plan, error) {
	size := cmp.Or(int64(c.Burst), int64(math.Ceil(c.Rate)))
	p := plan{reason: weir.OverRate, rate: c.Rate, size: size, maxCost: size, warmUp: c.WarmUp, maxWait: c.MaxWait}
	p.given.burst = c.Burst
	return p, check.First("ratelimit",
		check.Range("Rate", c.Rate, minRate, maxRate),
		check.Range("Burst", int64(c.Burst), 0, maxUnits),
		check.Range("WarmUp", c.WarmUp, 0, longestWait),
		checkWait(c.MaxWait),
	)
}

// A TokenBucket admits a steady rate, and saves up what goes unused for a burst.
// It starts full. It is safe for concurrent use.
type TokenBucket struct{ gate[bucket, *bucket] }

// NewTokenBucket returns a TokenBucket, or an error that names the bad field.
func NewTokenBucket(c TokenBucketConfig) (*TokenBucket, error) {
	return start(&TokenBucket{}, c, c.Clock)
}

// Acquire takes the call's cost in tokens, waiting up to MaxWait for them.
func (b *TokenBucket) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	return b.acquire(ctx, &r)
}

// Config returns the settings as they were given.
func (b *TokenBucket) Config() TokenBucketConfig {
	p := b.plan.Load()
	return TokenBucketConfig{Rate: p.rate, Burst: p.given.burst, WarmUp: p.warmUp, MaxWait: p.maxWait, Clock: p.given.clock}
}

// Update changes the settings, for waiting calls too. It adds no tokens.
func (b *TokenBucket) Update(c TokenBucketConfig) error { return b.update(c) }
