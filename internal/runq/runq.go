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

// lookEvery bounds how often the scheduler's lock is taken.
const lookEvery = 100 * time.Microsecond

// A Watch follows the length of the run queue. It has no goroutine.
type Watch struct {
	// Epoch is what the watch's times count from.
	Epoch time.Time

	lookedAt  atomic.Int64
	resumedAt atomic.Int64 // when a call last came back from the queue
	crowded   atomic.Bool
	refused   atomic.Bool // since the last look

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

// A Turn is one call's passage through a Watch.
type Turn struct {
	// Arrived is when the call came to the watch.
	Arrived time.Duration
	started time.Duration
	timed   bool
}

// Begin goes to the back of the run queue if that is crowded. Call it with a new
// permit in hand, and [Watch.End] after the handler.
func (w *Watch) Begin() Turn {
	now := time.Since(w.Epoch)
	turn := Turn{Arrived: now, started: now}
	if (now-time.Duration(w.lookedAt.Load())).Abs() >= lookEvery && w.mu.TryLock() {
		w.look(now)
		w.mu.Unlock()
		turn.timed = true
	}
	if w.crowded.Load() {
		runtime.Gosched()
		turn.started = time.Since(w.Epoch)
		w.resumedAt.Store(int64(turn.started))
	}
	return turn
}

func (w *Watch) look(now time.Duration) {
	if w.refused.Swap(false) {
		w.queue.refused(now)
	}
	metrics.Read(w.samples[:])
	gap := now - time.Duration(max(w.lookedAt.Swap(int64(now)), w.resumedAt.Load()))
	perCore := w.samples[0].Value.Uint64() / w.samples[1].Value.Uint64()
	w.crowded.Store(w.queue.crowded(int(perCore), now, gap))
}

// End notes that a handler has returned.
func (w *Watch) End(turn Turn) {
	if turn.timed && w.mu.TryLock() {
		w.queue.took(time.Since(w.Epoch) - turn.started)
		w.mu.Unlock()
	}
}

// Refused notes that the gate has refused a call.
func (w *Watch) Refused() {
	if !w.refused.Load() {
		w.refused.Store(true)
	}
}
