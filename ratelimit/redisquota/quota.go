package redisquota

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tally"
)

// maxKeyBytes is that of weir.Keyed.
const maxKeyBytes = 1024

// A Quota is one node's view of a rate that a fleet shares. It refuses with
// [weir.OverQuota], and is safe for concurrent use.
type Quota struct {
	link
	settings atomic.Pointer[settings]
	leases   weir.Gate // a *lease, or a Keyed of them

	shardsMu sync.Mutex
	shards   map[*redis.Client]*shard // by Cluster master, or one under nil

	crowdedUntil  atomic.Int64 // a new key has lately found no room
	auditedAt     atomic.Int64 // when Redis was last asked whether it evicts keys
	evictingUntil atomic.Int64
}

// New returns a Quota, or an error that names the bad field. It does not contact
// Redis, so a service can start while Redis is down.
func New(client redis.UniversalClient, c Config) (*Quota, error) {
	if client == nil {
		return nil, errNoClient
	}
	s, err := c.settings()
	if err != nil {
		return nil, err
	}
	q := &Quota{shards: map[*redis.Client]*shard{}}
	q.auditedAt.Store(int64(-auditEvery))
	q.open(client)
	q.settings.Store(s)
	key := keyPrefix + "quota:" + c.Name
	if !c.PerKey {
		q.leases = q.newLease(key)
		return q, nil
	}
	q.leases, err = weir.NewKeyed(weir.KeyedConfig{
		New:     func(user string) (weir.Gate, error) { return q.newLease(key + ":" + user), nil },
		MaxKeys: c.MaxKeys,
	})
	return q, err
}

// Acquire charges the call its cost. It waits for Redis, up to Timeout, only in
// exact mode or when the node has no tokens and Redis may have some. NoWait has
// no effect in exact mode.
func (q *Quota) Acquire(ctx context.Context, r weir.Request) (permit weir.Permit, err error) {
	switch {
	case q.settings.Load().Disabled:
		permit = weir.NewPermit(leaseTickets.Issue(leaseCall{quota: q}))
	case q.ctx.Err() != nil:
		err = weir.Reject(weir.Unavailable, 0)
	default:
		if permit, err = q.leases.Acquire(ctx, r); err != nil && q.makeRoom(r.Key, err) {
			permit, err = q.leases.Acquire(ctx, r)
		}
	}
	q.count(r, err)
	return permit, err
}

// makeRoom reports whether err refuses a key for want of room. If so, keys on the
// fallback may be dropped for a while. That gives one that returns a call too many,
// and keeps an outage of Redis from shutting out every new key.
func (q *Quota) makeRoom(key string, err error) bool {
	rejection, ok := errors.AsType[*weir.Rejection](err)
	if !ok || rejection.Reason() != weir.KeyLimit || len(key) > maxKeyBytes {
		return false
	}
	q.crowdedUntil.Store(int64(q.now() + time.Second))
	return true
}

// Err is why the latest request to Redis failed, if it did. Otherwise it is
// [ErrEvicting] or nil.
func (q *Quota) Err() error {
	if err := q.link.Err(); err != nil || !q.evicting() {
		return err
	}
	return ErrEvicting
}

// Config returns the settings as they were given.
func (q *Quota) Config() Config { return q.settings.Load().Config }

// Update changes this node's settings.
func (q *Quota) Update(c Config) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	if old := q.Config(); c.Name != old.Name || c.PerKey != old.PerKey || c.MaxKeys != old.MaxKeys || c.Exact != old.Exact {
		return errors.New("redisquota: Name, PerKey, MaxKeys and Exact cannot change while the quota runs")
	}
	q.settings.Store(s)
	return nil
}

// Idle reports whether the node holds nothing that Redis does not know of.
func (q *Quota) Idle() bool { return q.leases.(weir.Idler).Idle() }

// Stats gives this node's counts and the state of its link to Redis. Unless the
// quota is per key, Capacity is the node's share of the rate.
func (q *Quota) Stats() weir.Stats {
	l, single := q.leases.(*lease)
	if !single {
		s := q.quotaStats(0)
		s.Readings = append(s.Readings, q.leases.(weir.Reporter).Stats().Readings...)
		return s
	}
	settings := q.settings.Load()
	l.mu.Lock()
	l.advance(settings, q.now())
	share, queued, utilisation := settings.fallback*settings.Rate, len(l.waiting), 0.0
	if l.claimed {
		share = max(l.last.claim, l.share(settings)) * settings.Rate
	}
	if l.last.leased && l.at < l.expiry() && !settings.Disabled {
		utilisation = l.demand.rate() / max(share, minRate)
	}
	l.mu.Unlock()
	s := q.quotaStats(utilisation)
	s.Capacity, s.Queued = share, queued
	return s
}

func (q *Quota) quotaStats(utilisation float64) weir.Stats {
	s := q.stats(utilisation)
	s.Readings = append(s.Readings,
		weir.Reading{Name: "redis_evicting", Help: "1 if Redis evicts keys, which can refill a quota early.", Value: tally.OneIf(q.evicting())})
	return s
}

// Close stops the use of Redis, and leaves the client open. The node's share
// lapses, and later calls are refused with [weir.Unavailable].
func (q *Quota) Close() error {
	q.cancel()
	return nil
}
