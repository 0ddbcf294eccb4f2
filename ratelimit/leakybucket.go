package ratelimit

import (
	"cmp"
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// defaultLeakyWait absorbs a second's calls arriving together.
const defaultLeakyWait = time.Second

// LeakyBucketConfig configures a [LeakyBucket].
type LeakyBucketConfig struct {
	// Rate is the units let through a second, from 1e-9 to 1e12. It is required.
	Rate float64
	// MaxWait is how long a call may wait, up to a day. The bucket holds that
	// much of Rate and one unit more, which is also the highest cost. The default
	// is one second.
	MaxWait time.Duration
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c LeakyBucketConfig) plan() (plan, error) {
	p := plan{reason: weir.OverRate, rate: c.Rate, size: 1, maxWait: cmp.Or(c.MaxWait, defaultLeakyWait)}
	p.maxCost = 1 + int64(min(c.Rate*p.maxWait.Seconds(), float64(maxUnits)))
	p.given.maxWait = c.MaxWait
	return p, check.First("ratelimit", check.Range("Rate", c.Rate, minRate, maxRate), checkWait(c.MaxWait))
}

// A LeakyBucket paces calls: each waits until the cost of the one before it has
// drained. It is safe for concurrent use.
type LeakyBucket struct{ gate[bucket, *bucket] }

// NewLeakyBucket returns a LeakyBucket, or an error that names the bad field.
func NewLeakyBucket(c LeakyBucketConfig) (*LeakyBucket, error) {
	return start(&LeakyBucket{}, c, c.Clock)
}

// Acquire waits for the call's turn, or refuses at once if that is over MaxWait away.
func (b *LeakyBucket) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	return b.acquire(ctx, &r)
}

// Config returns the settings as they were given.
func (b *LeakyBucket) Config() LeakyBucketConfig {
	p := b.plan.Load()
	return LeakyBucketConfig{Rate: p.rate, MaxWait: p.given.maxWait, Clock: p.given.clock}
}

// Update changes the settings. Waiting calls drain at the new rate.
func (b *LeakyBucket) Update(c LeakyBucketConfig) error { return b.update(c) }
