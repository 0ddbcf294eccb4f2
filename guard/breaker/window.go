package breaker

import (
	"sync/atomic"
	"time"
)

// windowBuckets makes the window forget a tenth of its calls at a time.
const windowBuckets = 10

// A window counts a closed breaker's recent calls. Only tryAdd may be used without
// the breaker's lock.
type window struct {
	fresh atomic.Int64 // successes that have yet to join the newest bucket
	ends  atomic.Int64 // when that bucket does

	period  time.Duration
	buckets [windowBuckets]counts // newest first
	streak  int                   // failures in a row, however old
}

type counts struct{ successes, failures int64 }

func (w *window) start(now, length time.Duration) {
	w.period = length / windowBuckets
	w.ends.Store(int64(now + w.period))
}

// tryAdd counts a success, unless the window must be rolled on first.
func (w *window) tryAdd(now time.Duration) bool {
	if now >= time.Duration(w.ends.Load()) {
		return false
	}
	w.fresh.Add(1)
	return true
}

// roll brings the window up to now.
func (w *window) roll(now time.Duration) {
	if n := w.fresh.Swap(0); n > 0 {
		w.buckets[0].successes += n
		w.streak = 0
	}
	if late := now - time.Duration(w.ends.Load()); late >= 0 {
		passed := late/w.period + 1
		empty := min(passed, windowBuckets)
		copy(w.buckets[empty:], w.buckets[:])
		clear(w.buckets[:empty])
		w.ends.Add(int64(passed * w.period))
	}
}

func (w *window) succeed(now time.Duration) {
	w.roll(now)
	w.fresh.Add(1)
}

func (w *window) fail(now time.Duration) {
	w.roll(now)
	w.buckets[0].failures++
	w.streak++
}

// retract takes back a success that was counted at the given time, and reports
// whether it was still in the window.
func (w *window) retract(now, at time.Duration) bool {
	w.roll(now)
	age := (time.Duration(w.ends.Load()) - 1 - at) / w.period
	if age >= windowBuckets {
		return false
	}
	w.buckets[max(age, 0)].successes--
	return true
}

func (w *window) total() (sum counts) {
	for _, b := range w.buckets {
		sum.successes += b.successes
		sum.failures += b.failures
	}
	return sum
}

// trips reports whether the breaker must open.
func (w *window) trips(c *Config) bool {
	n := w.total()
	// Where there is a share, it alone decides: among many calls, streaks come by chance.
	if calls := n.successes + n.failures; calls >= int64(c.MinCalls) {
		return float64(n.failures)/float64(calls) >= c.FailureShare
	}
	return w.streak >= c.MinCalls
}
