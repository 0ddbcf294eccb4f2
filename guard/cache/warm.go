package cache

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

const (
	// warmPause is how long warm-up waits before it looks again for room at the gate.
	warmPause = 50 * time.Millisecond
	// warmTruce is how long warm-up stays away after a caller's load was refused:
	// time for a rate limit to save up tokens.
	warmTruce = time.Second
)

// demand is what callers' loads have lately met at the gate. It lets warm-up
// give way to them at any gate, including one that ignores priorities.
type demand struct {
	waiting    atomic.Int64
	truceUntil atomic.Int64
}

func (c *Cache[K, V]) admit(ctx context.Context, background bool) (weir.Permit, error) {
	if background {
		return c.config.Gate.Acquire(ctx, weir.Request{Priority: weir.Sheddable, NoWait: true})
	}
	c.demand.waiting.Add(1)
	defer c.demand.waiting.Add(-1)
	permit, err := c.config.Gate.Acquire(ctx, weir.Request{Priority: weir.PriorityFrom(ctx)})
	if err != nil {
		c.demand.truceUntil.Store(int64(c.clock.now() + warmTruce))
	}
	return permit, err
}

// Warm loads those of keys that are missing or due for a refresh. It goes at the
// lowest priority, pauses while callers' loads wait at the gate or are refused,
// and waits out its own refusals for as long as ctx lasts. A key that fails does
// not stop the rest: the first such error is returned at the end.
func (c *Cache[K, V]) Warm(ctx context.Context, keys iter.Seq[K]) error {
	var group errgroup.Group
	group.SetLimit(c.config.WarmLoads)
	for key := range keys {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { return c.warm(ctx, key) })
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("cache: warming: %w", err)
	}
	return ctx.Err()
}

func (c *Cache[K, V]) warm(ctx context.Context, key K) error {
	for {
		pause := warmPause
		if c.demand.waiting.Load() == 0 && int64(c.clock.now()) >= c.demand.truceUntil.Load() {
			f := c.join(ctx, key, true)
			select {
			case <-f.done:
			case <-ctx.Done():
				return ctx.Err()
			}
			var refusal *weir.Rejection
			if !errors.As(f.err, &refusal) {
				return f.err
			}
			pause = max(pause, refusal.RetryAfter())
		}
		if !sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// KeepWarm runs Warm now, and again whenever a pause of every has passed, until
// ctx ends. It ranges over keys afresh each time. Failed loads go to OnError.
// Keys stay in the cache without a gap if every is under a tenth of TTL.
func (c *Cache[K, V]) KeepWarm(ctx context.Context, every time.Duration, keys iter.Seq[K]) error {
	if err := check.First("cache", check.Range("every", every, time.Millisecond, 365*24*time.Hour)); err != nil {
		return err
	}
	for {
		_ = c.Warm(ctx, keys)
		if !sleep(ctx, every) {
			return ctx.Err()
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
