package breaker

import (
	"sync"
	"sync/atomic"
	"time"
)

// windowBuckets makes the window forget a tenth of its calls at a time.
const windowBuckets = 10

// A rolling counts the events in a window. Only the first in each bucket locks.
type rolling struct {
	newest atomic.Uint64
	ends   atomic.Int64 // when the newest bucket does

	mu     sync.Mutex
	period time.Duration
	older  [windowBuckets - 1]uint64 // newest first
	rolled uint64                    // all the events that have left newest
}

func (r *rolling) start(now, period time.Duration) {
	r.period = period
	r.ends.Store(int64(now + period))
}

func (r *rolling) add(now time.Duration) {
	if now >= time.Duration(r.ends.Load()) {
		r.count(now)
	}
	r.newest.Add(1)
}

// count rolls the window on to now, and returns the events left in it and all
// that there have been.
func (r *rolling) count(now time.Duration) (recent, ever uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if late := now - time.Duration(r.ends.Load()); late >= 0 {
		buckets := late/r.period + 1
		last := r.newest.Swap(0)
		r.rolled += last
		for range min(buckets, windowBuckets) {
			copy(r.older[1:], r.older[:])
			r.older[0], last = last, 0
		}
		r.ends.Add(int64(buckets * r.period))
	}
	recent = r.newest.Load()
	ever = r.rolled + recent
	for _, n := range r.older {
		recent += n
	}
	return recent, ever
}
