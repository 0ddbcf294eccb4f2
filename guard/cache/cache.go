// Package cache is a read-through cache that keeps its origin alive.
//
// However many callers miss a key, it is loaded once, and every load passes
// through a [weir.Gate]. Lifetimes are jittered, a key in use is reloaded before
// it expires, and a key that does not exist is remembered as such. Optionally a
// [Filter] turns unknown keys away, stale values ride out an outage, and package
// rediscache shares values and loads across a fleet.
//
// Storage and eviction are maypok86/otter's. Loading is not, because otter runs
// a load on its first caller's context, and drops what is not found.
package cache

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

// stalePatience is how long into a load a caller with a stale value to fall back
// on still waits: time for a healthy origin, but not for a hung one.
const stalePatience = 250 * time.Millisecond

// minLoads is the default gate's floor, so that one slow key cannot hold up all others.
const minLoads = 4

// ErrNotFound is the answer for a key that does not exist.
var ErrNotFound = errors.New("cache: not found")

// A Cache is safe for concurrent use. It has no goroutines but those of loads
// in flight, and needs no closing. Callers share the values that it returns,
// and must not modify them.
type Cache[K comparable, V any] struct {
	config  Config[K, V]
	clock   uptime
	entries *otter.Cache[K, slot[V]]
	hits    counter
	counts  struct{ misses, stale, filtered, loads, failed atomic.Uint64 }
	demand  demand

	mu      sync.Mutex // held to write entries, so that a write cannot pass an Invalidate
	flights map[K]*flight[V]
}

// An entry is a Record in memory. It is immutable, and its times are on the cache's clock.
type entry[V any] struct {
	value  V
	absent bool
	// Until refreshAt the entry is served with no load. After a failure that can
	// be later than staleAt, but never than dropAt.
	loadedAt, refreshAt, staleAt, dropAt time.Duration
}

// A slot is what otter holds. It repeats the part of an entry that an ordinary hit
// needs, to save following the pointer.
type slot[V any] struct {
	value      V
	plainUntil time.Duration // until then the value exists, is fresh and needs no refresh
	entry      *entry[V]
}

// uptime is the monotonic time since a cache was made. To otter, which only has
// to sweep entries out, it shows the time of the last write, so that a hit reads
// the real clock just once.
type uptime struct {
	start     time.Time
	lastWrite atomic.Int64
}

func (u *uptime) now() time.Duration                { return time.Since(u.start) }
func (u *uptime) NowNano() int64                    { return u.lastWrite.Load() }
func (*uptime) Tick(time.Duration) <-chan time.Time { return nil }

// An Item is a value with what is known of its freshness.
type Item[V any] struct {
	Value V
	// Age is the time since the origin gave the value.
	Age time.Duration
	// Stale reports that the value has outlived its TTL, and could not be reloaded.
	Stale bool
}

// New returns an empty cache, or an error that names the bad field.
func New[K comparable, V any](config Config[K, V]) (*Cache[K, V], error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	if config.Gate == nil {
		config.Gate, err = adaptive.New(adaptive.Config{MinLimit: minLoads, Queue: adaptive.Queue{Backpressure: true}})
		if err != nil {
			return nil, err
		}
	}
	c := &Cache[K, V]{config: config, clock: uptime{start: time.Now()}, flights: map[K]*flight[V]{}}
	c.entries, err = otter.New(&otter.Options[K, slot[V]]{
		MaximumSize: config.MaxEntries,
		Clock:       &c.clock,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[K, slot[V]]) time.Duration {
			return max(e.Value.entry.dropAt-time.Duration(e.SnapshotAtNano), 1) // otter reads 0 as "no change"
		}),
	})
	if err != nil {
		return nil, err
	}
	c.entries.StopAllGoroutines() // expired entries are swept in the course of writes
	return c, nil
}

// Get returns the key's value, loading it if need be. The error is
// [ErrNotFound], the context's, the gate's refusal or the load's own.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	now := c.clock.now()
	s, _ := c.entries.GetIfPresent(key)
	if now < s.plainUntil {
		c.hits.add()
		return s.value, nil
	}
	item, err := c.lookup(ctx, key, s.entry, now)
	return item.Value, err
}

// Lookup is Get for a caller that needs to tell a stale value from a fresh one.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (Item[V], error) {
	s, _ := c.entries.GetIfPresent(key)
	return c.lookup(ctx, key, s.entry, c.clock.now())
}

func (c *Cache[K, V]) lookup(ctx context.Context, key K, e *entry[V], now time.Duration) (Item[V], error) {
	if e == nil || now >= e.dropAt {
		return c.miss(ctx, key, false)
	}
	if now >= max(e.refreshAt, e.staleAt) {
		return c.miss(ctx, key, true)
	}
	if now >= e.refreshAt {
		c.join(ctx, key, true)
	}
	c.hits.add()
	return c.serve(e, now)
}

func (c *Cache[K, V]) serve(e *entry[V], now time.Duration) (Item[V], error) {
	if e.absent {
		return Item[V]{}, ErrNotFound
	}
	stale := now >= e.staleAt
	if stale {
		c.counts.stale.Add(1)
	}
	return Item[V]{Value: e.value, Age: now - e.loadedAt, Stale: stale}, nil
}

func (c *Cache[K, V]) miss(ctx context.Context, key K, haveStale bool) (Item[V], error) {
	if c.config.Filter != nil && !c.config.Filter.MayExist(key) {
		c.counts.filtered.Add(1)
		return Item[V]{}, ErrNotFound
	}
	c.counts.misses.Add(1)
	for ctx.Err() == nil {
		f := c.join(ctx, key, false)
		var impatient <-chan time.Time
		if haveStale {
			impatient = time.After(f.start + stalePatience - c.clock.now())
		}
		select {
		case <-f.done:
			if f.err == nil {
				return c.serve(f.entry, f.end)
			}
			if !f.background { // what a background load was denied, a caller's may get
				return c.fallBack(key, f.err)
			}
		case <-impatient:
			if item, err := c.fallBack(key, context.DeadlineExceeded); err == nil {
				return item, nil
			}
			haveStale = false
		case <-ctx.Done():
		}
	}
	return c.fallBack(key, ctx.Err())
}

// fallBack answers from whatever entry the key has by now, or else with err.
func (c *Cache[K, V]) fallBack(key K, err error) (Item[V], error) {
	now := c.clock.now()
	if e := c.peek(key, now); e != nil {
		return c.serve(e, now)
	}
	return Item[V]{}, err
}

// peek returns the key's entry if it may still be served, without counting as a use of it.
func (c *Cache[K, V]) peek(key K, now time.Duration) *entry[V] {
	if found, ok := c.entries.GetEntryQuietly(key); ok && now < found.Value.entry.dropAt {
		return found.Value.entry
	}
	return nil
}

// Invalidate makes this node's next Get of the key load it anew. Call it after
// creating, changing or deleting the key at the origin. A load in flight answers
// those who were waiting for it, and is not stored. The key joins the Filter.
//
// An error means that the shared tier was not told, so other nodes may go on
// reading the old value from it. This node has dropped it all the same.
func (c *Cache[K, V]) Invalidate(key K) (err error) {
	if c.config.Filter != nil {
		c.config.Filter.Add(key)
	}
	if c.config.Shared != nil { // first, or a Get in between would copy the old value back
		err = c.config.Shared.Invalidate(key)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.flights, key)
	c.entries.Invalidate(key)
	return err
}

// Stats is the gate's, with the cache's own figures added to its readings.
func (c *Cache[K, V]) Stats() weir.Stats {
	var s weir.Stats
	if gate, ok := c.config.Gate.(weir.Reporter); ok {
		s = gate.Stats()
	}
	total := func(name, help string, n uint64) weir.Reading {
		return weir.Reading{Name: name, Help: help, Value: float64(n), Counter: true}
	}
	s.Readings = append(s.Readings,
		weir.Reading{Name: "cache_entries", Help: "Keys held in memory.", Value: float64(c.entries.EstimatedSize())},
		total("cache_hits", "Reads answered from memory.", c.hits.total()),
		total("cache_misses", "Reads that started or joined a load.", c.counts.misses.Load()),
		total("cache_filtered", "Reads that the filter answered.", c.counts.filtered.Load()),
		total("cache_stale_reads", "Reads answered with a stale value.", c.counts.stale.Load()),
		total("cache_loads", "Calls to the origin.", c.counts.loads.Load()),
		total("cache_load_errors", "Loads that failed, timed out or were refused.", c.counts.failed.Load()),
	)
	if shared, ok := c.config.Shared.(weir.Reporter); ok {
		s.Readings = append(s.Readings, shared.Stats().Readings...)
	}
	return s
}
