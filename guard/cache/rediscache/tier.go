// Package rediscache shares a cache's values and loads across a fleet, through
// Redis, standalone or Cluster.
//
// A node that misses a key looks in Redis. If the key is not there, or is due
// for a refresh, one node takes its lock and loads it, while the others use the
// old value or wait for the new one. When Redis fails, each node loads for
// itself, through its own gate.
package rediscache

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/internal/redisroute"
)

const (
	// A node that waits for another's load looks again after firstPoll, and then
	// ever more rarely: it is late by about half the load's time, or lastPoll.
	firstPoll = 2 * time.Millisecond
	lastPoll  = 100 * time.Millisecond
	// renewalsPerLock lets a lock survive one lost renewal.
	renewalsPerLock = 3
)

// A Tier is a [cache.Shared] on Redis, for one cache. It needs no closing.
type Tier[K comparable, V any] struct {
	router      *redisroute.Router
	config      Config[K, V]
	breaker     *breaker.Breaker
	invalidated invalidations
	// missed is when an Invalidate last failed. Any record from before then may be
	// the one that should have gone, so this node believes none of them.
	missed       atomic.Pointer[time.Time]
	hits, errors atomic.Uint64
}

// New returns a tier, or an error that names the bad field. It does not contact Redis.
func New[K comparable, V any](client redis.UniversalClient, c Config[K, V]) (*Tier[K, V], error) {
	if client == nil {
		return nil, errors.New("rediscache: the client is required")
	}
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	b, err := breaker.New(c.Breaker)
	if err != nil {
		return nil, err
	}
	return &Tier[K, V]{router: redisroute.New(client), config: c, breaker: b}, nil
}

// Fetch implements [cache.Shared].
func (t *Tier[K, V]) Fetch(ctx context.Context, key K, load func() (cache.Record[V], error)) (cache.Record[V], error) {
	l := lock{t.redisKey(key), rand.Text()}
	for poll := firstPoll; ; poll = min(poll*3/2, lastPoll) {
		trusted := -time.Millisecond
		if missed := t.missed.Load(); missed != nil {
			trusted = time.Since(*missed)
		}
		old, locked, err := t.claim(l, trusted)
		switch {
		case err != nil:
			return load()
		case locked:
			return t.loadLocked(ctx, l, old, load)
		case old.Age < old.StaleAge:
			t.hits.Add(1)
			return old, nil
		}
		select {
		case <-time.After(poll):
		case <-ctx.Done():
			return old, ctx.Err()
		}
	}
}

// loadLocked loads for the fleet, keeping the lock until it is done or ctx ends.
func (t *Tier[K, V]) loadLocked(ctx context.Context, l lock, old cache.Record[V], load func() (cache.Record[V], error)) (cache.Record[V], error) {
	start := time.Now()
	ctx, stop := context.WithCancel(ctx)
	published := false
	defer func() {
		stop()
		if !published {
			t.renew(l, 0)
		}
	}()
	go func() {
		for tick := time.Tick(t.config.LockTTL / renewalsPerLock); ; {
			select {
			case <-tick:
				t.renew(l, t.config.LockTTL)
			case <-ctx.Done():
				return
			}
		}
	}()

	r, err := load()
	took := time.Since(start)
	if err != nil {
		old.Age += took
		return old, err
	}
	r.Invalidated, err = t.publish(l, r, took)
	r.Age, published = time.Since(start)-took, err == nil
	return r, nil
}

// Invalidate implements [cache.Shared]. It passes by the breaker, which may still
// be open when Redis is back: a lost invalidation costs more than a wait.
func (t *Tier[K, V]) Invalidate(key K) error {
	name := t.redisKey(key)
	reply, err := t.call(name, func(ctx context.Context, client redis.UniversalClient) *redis.Cmd {
		return client.Do(ctx, "eval", prelude+invalidateSource, 1, name)
	})
	if err != nil {
		t.missed.Store(new(time.Now()))
		return err
	}
	at, err := reply.Int64()
	t.invalidated.add(name, at)
	return err
}

// Stats is the breaker's, which sees the calls to Redis, with the tier's own readings.
func (t *Tier[K, V]) Stats() weir.Stats {
	s := t.breaker.Stats()
	for i := range s.Readings {
		s.Readings[i].Name = "cache_shared_" + s.Readings[i].Name // apart from a breaker in the cache's gate
	}
	s.Readings = append(s.Readings,
		weir.Reading{Name: "cache_shared_hits", Help: "Loads that Redis answered.", Value: float64(t.hits.Load()), Counter: true},
		weir.Reading{Name: "cache_shared_errors", Help: "Failed calls to Redis, and values that could not be encoded or decoded.",
			Value: float64(t.errors.Load()), Counter: true},
	)
	return s
}
