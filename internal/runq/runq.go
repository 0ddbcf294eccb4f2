// Package runq shows a gate the calls that are queued in the Go scheduler.
//
// A CPU-bound handler shorter than the scheduler's time slice runs to its end,
// so the calls behind it wait where no middleware sees them: one call is in
// flight and its latency is normal, however long the queue. If each admitted
// call first goes to the back of the run queue, those calls reach the gate, and
// their wait is counted as in flight and timed as latency.
package runq

import (
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

const (
	crowd     = 10
	lookEvery = 16
)

// A Watch follows the length of the run queue. The zero Watch is ready.
type Watch struct {
	crowded atomic.Bool

	mu     sync.Mutex
	sample [1]metrics.Sample
}

// Yield is called with a new permit in hand.
func (w *Watch) Yield() {
	if !w.crowded.Load() && rand.Uint32()%lookEvery != 0 {
		return
	}
	if w.mu.TryLock() {
		w.sample[0].Name = "/sched/goroutines/runnable:goroutines"
		metrics.Read(w.sample[:])
		if crowded := w.sample[0].Value.Uint64() > crowd; crowded != w.crowded.Load() {
			w.crowded.Store(crowded)
		}
		w.mu.Unlock()
	}
	if w.crowded.Load() {
		runtime.Gosched()
	}
}
