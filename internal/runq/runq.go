// Package runq shows a gate the calls that are queued in the Go scheduler.
//
// A CPU-bound handler shorter than the scheduler's time slice runs to its end,
// so the calls behind it wait where no middleware sees them: one call is in
// flight and its latency is normal, however long the queue. If each admitted
// call first goes to the back of the run queue, those calls reach the gate, and
// their wait is counted as in flight and timed as latency.
package runq

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// crowd is the longest queue, for each core, that is left alone. Random
	// arrivals at 80% load seldom pass it, and a served call waits for at most
	// about twice as many others.
	crowd = 12
	// stall is half a time slice. When no call has started for that long, the
	// calls that arrived meanwhile do not count: they were held up by another
	// goroutine, the collector or the host, and shedding would not have helped.
	stall = 5 * time.Millisecond
	// lookEvery bounds how often the scheduler's lock is taken.
	lookEvery = 100 * time.Microsecond
)

// A Watch follows the length of the run queue. It has no goroutine.
type Watch struct {
	// Epoch is what the watch's times count from.
	Epoch time.Time

	lookedAt  atomic.Int64
	resumedAt atomic.Int64 // when a call last came back from the queue
	crowded   atomic.Bool

	mu      sync.Mutex
	samples [2]metrics.Sample
	queue   queue
}

// New returns a Watch.
func New() *Watch {
	return &Watch{Epoch: time.Now(), samples: [2]metrics.Sample{
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}}
}

// Yield goes to the back of the run queue if that is crowded. Call it with a new
// permit in hand. It returns the time at which it was called.
func (w *Watch) Yield() time.Duration {
	now := time.Since(w.Epoch)
	if (now-time.Duration(w.lookedAt.Load())).Abs() >= lookEvery && w.mu.TryLock() {
		metrics.Read(w.samples[:])
		gap := now - time.Duration(max(w.lookedAt.Swap(int64(now)), w.resumedAt.Load()))
		w.crowded.Store(w.queue.crowded(int(w.samples[0].Value.Uint64()), int(w.samples[1].Value.Uint64()), gap))
		w.mu.Unlock()
	}
	if w.crowded.Load() {
		runtime.Gosched()
		w.resumedAt.Store(int64(time.Since(w.Epoch)))
	}
	return now
}

type queue struct {
	length  int
	excused int // the part of it that built up in the last stall
}

// crowded takes the queue's length, seen gap after the last call started.
func (q *queue) crowded(length, cores int, gap time.Duration) bool {
	if gap >= stall {
		q.excused = max(0, length-q.length)
	}
	q.length, q.excused = length, min(q.excused, length)
	return length-q.excused > crowd*cores
}
