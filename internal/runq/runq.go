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

var (
	crowd      uint64 = 10
	crowdShed  uint64 = 10
	standFor          = time.Duration(0)
	standCalls        = 0
)

const lookEvery = 100 * time.Microsecond

// A Watch follows the length of the run queue.
type Watch struct {
	// Epoch is when the watch was made.
	Epoch time.Time

	nextLook atomic.Int64
	crowded  atomic.Bool
	refused  atomic.Bool

	mu                 sync.Mutex
	samples            [2]metrics.Sample
	shedUntil, shortAt time.Duration
	long               int
}

// New returns a Watch.
func New() *Watch {
	return &Watch{Epoch: time.Now(), samples: [2]metrics.Sample{
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/gomaxprocs:threads"},
	}}
}

// Refused notes that the gate has refused a call.
func (w *Watch) Refused() {
	if !w.refused.Load() {
		w.refused.Store(true)
	}
}

// Yield is called with a new permit in hand. It returns when, since Epoch.
func (w *Watch) Yield() time.Duration {
	now := time.Since(w.Epoch)
	if int64(now) >= w.nextLook.Load() && w.mu.TryLock() {
		w.look(now)
		w.mu.Unlock()
	}
	if w.crowded.Load() {
		runtime.Gosched()
	}
	return now
}

func (w *Watch) look(now time.Duration) {
	w.nextLook.Store(int64(now + lookEvery))
	metrics.Read(w.samples[:])
	runnable, cores := w.samples[0].Value.Uint64(), w.samples[1].Value.Uint64()
	if w.refused.Swap(false) {
		w.shedUntil = now + 200*time.Millisecond
	}
	if now < w.shedUntil {
		w.crowded.Store(runnable > crowdShed*cores)
		return
	}
	if runnable <= crowd*cores {
		w.shortAt, w.long = now, 0
	} else {
		w.long++
	}
	w.crowded.Store(w.long > standCalls && now-w.shortAt >= standFor)
}
