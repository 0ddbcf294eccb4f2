package redisquota

import (
	"sync/atomic"
	"time"
)

// recheckPause is the time between attempts on a failed Redis when no calls come.
const recheckPause = 250 * time.Millisecond

// A shard is a quota's way to one Redis server. Each has its own couriers, so a
// server that hangs does not hold up the keys of the others.
type shard struct {
	couriers   couriers
	away       atomic.Bool  // the latest request was late, or got no reply
	triedAt    atomic.Int64 // when one was last sent while away
	rechecking atomic.Bool  // a request is planned
}

func (q *Quota) shardOf(key string) *shard {
	master := q.router.Master(key)
	q.shardsMu.Lock()
	defer q.shardsMu.Unlock()
	s := q.shards[master]
	if s == nil {
		s = &shard{}
		s.couriers.open(q.ctx)
		q.shards[master] = s
	}
	return s
}

func (s *shard) isAway() bool { return s.away.Load() }

func (s *shard) setAway(away bool) {
	if s.away.Load() != away {
		s.away.Store(away)
	}
}

// send has a courier do job, and reports true. While the server is away it does so
// only now and then, to learn when it is back.
func (s *shard) send(now time.Duration, job func()) bool {
	if s.isAway() {
		last := s.triedAt.Load()
		if now-time.Duration(last) < retryPause || s.couriers.allBusy() || !s.triedAt.CompareAndSwap(last, int64(now)) {
			return false
		}
	}
	s.couriers.send(job)
	return true
}
