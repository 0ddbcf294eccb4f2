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

	"github.com/weir/weir"
)

// lookEvery bounds how often the scheduler's lock is taken.
const lookEvery = 100 * time.Microsecond

// A Watch follows the length of the run queue. It has no goroutine.
type Watch struct {
	// Epoch is what the watch's times count from.
	Epoch time.Time

	lookedAt atomic.Int64
	begun    atomic.Uint64
	cpu      atomic.Uint32
	yield    atomic.Bool
	gather   atomic.Bool
	refused  atomic.Bool // since the last look

	mu      sync.Mutex
	samples [3]metrics.Sample
	queue   queue
}

// New returns a Watch.
func New() *Watch {
	return &Watch{Epoch: time.Now(), samples: [3]metrics.Sample{
		{Name: "/sched/goroutines/runnable:goroutines"},
		{Name: "/sched/goroutines/running:goroutines"},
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

// CPU returns the state of the queue at the last look, for a call's Request.
func (w *Watch) CPU() weir.CPU { return weir.CPU(w.cpu.Load()) }

// Gather lets a connection's other calls join the run queue. Call it before the gate
// for a call that came over net/http's HTTP/2.
//
// There one goroutine reads a frame, and waits while another starts its handler. The
// scheduler runs the newest goroutine first, so on busy cores they fall into step:
// one call is read for each that is served, and the rest wait unseen in the socket.
func (w *Watch) Gather() {
	if w.gather.Load() {
		runtime.Gosched()
	}
}

// Begin goes to the back of the run queue if that is crowded. Call it with a new
// permit in hand, and [Watch.End] after the handler.
func (w *Watch) Begin() Turn {
	w.begun.Add(1)
	now := time.Since(w.Epoch)
	turn := Turn{Arrived: now, started: now, timed: w.look(now)}
	if w.yield.Load() {
		runtime.Gosched()
		turn.started, turn.timed = time.Since(w.Epoch), true
	}
	return turn
}

// Pass stands in for Begin and End around work that only waits for others, as
// forwarding does. The cores can then be busy, but not swamped.
func (w *Watch) Pass() { w.look(time.Since(w.Epoch)) }

// look judges the queue, and reports true, unless that has just been done.
func (w *Watch) look(now time.Duration) bool {
	if (now-time.Duration(w.lookedAt.Load())).Abs() < lookEvery || !w.mu.TryLock() {
		return false
	}
	defer w.mu.Unlock()
	if w.refused.Swap(false) {
		w.queue.refused(now)
	}
	metrics.Read(w.samples[:])
	w.lookedAt.Store(int64(now))
	count := func(i int) int { return int(w.samples[i].Value.Uint64()) }
	cores := min(count(2), runtime.NumCPU())
	waiting := waitingFor(cores, count(0), count(1))
	a := w.queue.judge(now, waiting/cores, float64(w.begun.Load())/float64(cores))
	w.cpu.Store(uint32(a.cpu))
	w.yield.Store(a.yield)
	w.gather.Store(waiting > 0 && w.queue.costly())
	return true
}

// waitingFor counts the goroutines that want a core and have none. Where GOMAXPROCS is
// above the cores, some that Go counts as running wait in the kernel's queue.
func waitingFor(cores, runnable, running int) int { return runnable + max(running-cores, 0) }

// End notes that a handler has returned.
func (w *Watch) End(turn Turn) {
	if !turn.timed {
		return
	}
	now := time.Since(w.Epoch)
	if w.mu.TryLock() {
		w.queue.took(now - turn.started)
		w.mu.Unlock()
	}
	w.look(now)
}

// Refused notes that the gate has refused a call.
func (w *Watch) Refused() {
	if !w.refused.Load() {
		w.refused.Store(true)
	}
	if w.CPU() == weir.CPUSwamped { // no call may be admitted to see that it has passed
		w.look(time.Since(w.Epoch))
	}
}
