package cache

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// Config configures a [Cache]. TTL and Load are required.
type Config[K comparable, V any] struct {
	// Load reads a key from the origin. For a key that does not exist it returns
	// an error that matches [ErrNotFound]. Its context has the values of the first
	// caller's, but ends only at LoadTimeout: others may be waiting too.
	Load func(ctx context.Context, key K) (V, error)
	// TTL is the longest that a value is fresh: 1 ms to 10 years. A read in the
	// last fifth of a value's life reloads it in the background.
	TTL time.Duration
	// Jitter shortens each value's life by a random share of up to this much, so
	// that values loaded together do not expire together: above 0, up to 0.9.
	// The default is 0.1.
	Jitter float64
	// NegativeTTL is the longest that ErrNotFound is remembered: 1 ms to 10 years.
	// The default is 5 s, or TTL if that is shorter.
	NegativeTTL time.Duration
	// MaxStale is how long past its life a value is still served if reloading it
	// fails, is refused or takes over 250 ms: up to 10 years. The default is never.
	MaxStale time.Duration
	// MaxEntries bounds the keys held in memory. The default is 100,000.
	MaxEntries int

	// Gate admits loads. The default is an adaptive limiter at which they wait
	// their turn. A Request has the caller's priority, from [weir.PriorityFrom].
	Gate weir.Gate
	// LoadTimeout bounds a load, with its waits for the gate and for other nodes:
	// 1 ms to an hour. The default is 10 s.
	LoadTimeout time.Duration
	// WarmLoads is how many loads [Cache.Warm] runs at once: 1 to 1,000. Keep it
	// well under the gate's limit. The default is 1.
	WarmLoads int

	// Filter keeps keys that do not exist from being loaded. The default is none.
	Filter *Filter[K]
	// Shared is a tier between the fleet's caches and the origin, such as package
	// rediscache's. The default is none.
	Shared Shared[K, V]
	// LocalTTL is the longest that a value is fresh in memory before Shared is asked
	// again, and so how soon another node's Invalidate is seen: 1 ms to TTL, which
	// is the default. It has no effect without Shared.
	LocalTTL time.Duration

	// OnError is told of each load that fails, since no caller may see the error
	// of one that ran in the background or was hidden by a stale value.
	OnError func(key K, err error)
}

func (c Config[K, V]) withDefaults() (Config[K, V], error) {
	const decade = 10 * 365 * 24 * time.Hour
	if c.Load == nil {
		return c, errors.New("cache: Load is required")
	}
	c.Jitter = cmp.Or(c.Jitter, 0.1)
	c.NegativeTTL = cmp.Or(c.NegativeTTL, min(5*time.Second, c.TTL))
	c.MaxEntries = cmp.Or(c.MaxEntries, 100_000)
	c.LoadTimeout = cmp.Or(c.LoadTimeout, 10*time.Second)
	c.WarmLoads = cmp.Or(c.WarmLoads, 1)
	return c, check.First("cache",
		check.Range("TTL", c.TTL, time.Millisecond, decade),
		check.Range("Jitter", c.Jitter, 0, 0.9),
		check.Range("NegativeTTL", c.NegativeTTL, time.Millisecond, decade),
		check.Range("MaxStale", c.MaxStale, 0, decade),
		check.Range("MaxEntries", c.MaxEntries, 1, math.MaxInt32),
		check.Range("LoadTimeout", c.LoadTimeout, time.Millisecond, time.Hour),
		check.Range("WarmLoads", c.WarmLoads, 1, 1000),
		check.Optional("LocalTTL", c.LocalTTL, time.Millisecond, c.TTL),
	)
}
