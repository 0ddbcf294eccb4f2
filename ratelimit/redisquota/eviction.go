package redisquota

import (
	"errors"
	"time"
)

const (
	// slowRefill is the time to refill from which an evicted bucket is worth a warning.
	slowRefill = 10 * time.Second
	// auditEvery bounds how often a node asks whether Redis evicts keys, which costs
	// Redis as much as a request.
	auditEvery = 100 * time.Millisecond
)

// ErrEvicting is the warning from [Quota.Err] that Redis evicts keys. A node that
// has not used a key lately cannot tell an evicted quota from a new one.
var ErrEvicting = errors.New("redisquota: Redis evicts keys, so a quota that is used up may be refilled early: " +
	"set its maxmemory-policy to noeviction, or give quotas a Redis of their own")

func (s *settings) refillTime() time.Duration { return seconds(s.burst / s.Rate) }

// auditDue reports whether a request should ask if Redis evicts keys. It matters
// only for a key that is new to the node, which remembers what the others held.
func (q *Quota) auditDue(s *settings, now time.Duration, newKey bool) bool {
	last := q.auditedAt.Load()
	return newKey && s.refillTime() >= slowRefill && now-time.Duration(last) >= auditEvery && q.auditedAt.CompareAndSwap(last, int64(now))
}

// noteEvicting keeps the warning up for as long as an early refill would count.
func (q *Quota) noteEvicting(s *settings, now time.Duration) {
	q.evictingUntil.Store(int64(now + s.refillTime()))
}

func (q *Quota) evicting() bool { return q.now() < time.Duration(q.evictingUntil.Load()) }
