package runq

import (
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/tally"
)

const (
	// crowd is the longest queue, for each core, that is left alone. Random
	// arrivals at 80% load seldom pass it, and a served call waits for at most
	// about twice as many others.
	crowd = 12
	// For shedMemory after a refusal only shedCrowd is. Otherwise the gate would see
	// a calm server each time the queue got short, and lift its limit.
	shedCrowd  = 3
	shedMemory = 200 * time.Millisecond

	// The cores are busy if busyShare of about lookMemory looks find more than
	// shedCrowd. The collector's goroutines alone make a shorter queue.
	busyShare, lookMemory = 0.25, 32

	// timeSlice is how long the scheduler lets a goroutine run, and how often a
	// busy one looks for new calls.
	timeSlice = 10 * time.Millisecond
	// Handlers are computing if, while calls wait, each takes a core for this share
	// of its time. A crowd of those that mostly wait passes quickly.
	computeShare = 0.25

	// A stall is a time in which calls were waiting and none started or ended:
	// another goroutine, the collector or the host had the core. It counts from
	// minStall up to maxStall. Shedding does not help with that, so for stallMemory
	// times its length the queue may hold as much more work.
	minStall, maxStall = timeSlice / 2, 5 * timeSlice
	stallMemory        = 3

	// Handlers quicker than cheap are left alone. Reading a call and refusing it
	// costs about as much as serving it, so shedding would only lower goodput.
	cheap = 150 * time.Microsecond
	// Their time is a geometric mean, which one preempted call hardly moves, over
	// about costMemory calls. It is trusted after firstCalls, and those give a limiter
	// that starts under overload a baseline with no queue in it.
	costMemory, firstCalls = 32, 16
)

// advice is what to do about the run queue.
type advice struct {
	cpu   weir.CPU
	yield bool
}

// A queue judges the run queue. It has no lock or clock. Lengths and counts of
// calls are for each core.
type queue struct {
	judgedAt time.Duration
	cost     time.Duration
	timed    int // the calls in cost

	found     float64 // the share of recent looks that found such a queue
	stall     time.Duration
	stretch   stretch
	computing bool

	// Until these times, each state holds.
	stalled, shedding, busy, growing, swamped time.Duration
}

// A stretch is a time in which the queue has not been empty.
type stretch struct {
	since time.Duration
	begun float64 // calls before it
	// bunch is the longest that the queue was at first. Calls that come all at
	// once never make it longer than that.
	bunch int
}

// took notes how long a handler ran.
func (q *queue) took(d time.Duration) {
	q.timed = min(q.timed+1, costMemory)
	cost := float64(max(q.cost, 1))
	q.cost = time.Duration(cost * math.Pow(float64(max(d, time.Microsecond))/cost, 1/float64(q.timed)))
}

// costly reports whether handlers are known to cost more than refusals.
func (q *queue) costly() bool { return q.timed >= firstCalls && q.cost > cheap }

// refused notes that the gate has lately refused a call.
func (q *queue) refused(now time.Duration) { q.shedding = now + shedMemory }

// judge takes in the length of the queue and the calls begun so far, as seen when
// a call starts or ends.
func (q *queue) judge(now time.Duration, length int, begun float64) (a advice) {
	gap := now - q.judgedAt
	q.judgedAt = now
	q.found += (tally.OneIf(length > shedCrowd) - q.found) / lookMemory
	q.noteStall(now, gap, length)
	lasting := q.extend(now, gap, length, begun)

	shedding := now < q.shedding
	slow := lasting && q.computing && q.cost > timeSlice/4 // few such calls make a long wait
	if shedding && (q.found > busyShare || slow) {
		q.busy = now + shedMemory
	}
	if now < q.busy {
		a.cpu = weir.CPUBusy
	}
	if !q.costly() {
		return a
	}

	excess := length - int(q.stall/q.cost)
	if excess > crowd && q.computing && lasting && length > q.stretch.bunch {
		q.growing = now + shedMemory
	}
	if excess > crowd && now < q.growing {
		q.swamped = now + min(q.cost, maxStall) // refusals shorten the queue, but not the work in it
	}
	if now < q.swamped {
		a.cpu = weir.CPUSwamped
	}
	// A handler that is preempted lets the calls behind it reach the gate unaided.
	preempted := q.computing && q.cost >= 2*timeSlice
	a.yield = !preempted && (excess > crowd || shedding && excess > shedCrowd)
	return a
}

func (q *queue) noteStall(now, gap time.Duration, length int) {
	if now >= q.stalled {
		q.stall = 0
	}
	if gap >= minStall && length > 1 {
		gap = min(gap, maxStall)
		q.stall, q.stalled = max(q.stall, gap), max(q.stalled, now+stallMemory*gap)
	}
}

// extend follows the stretch, and reports whether it has lasted for longer than a
// bunch of calls takes to be seen.
func (q *queue) extend(now, gap time.Duration, length int, begun float64) bool {
	// In a gap that is longer than a few handlers take, it may have emptied unseen.
	few := min(3*q.cost, maxStall)
	if length == 0 || gap > few {
		q.stretch = stretch{since: now, begun: begun}
	}
	lasted := now - q.stretch.since
	if lasted < max(timeSlice, few) {
		q.stretch.bunch = max(q.stretch.bunch, length)
		return false
	}
	if calls := begun - q.stretch.begun; calls > shedCrowd {
		q.computing = float64(lasted) > computeShare*float64(q.cost)*calls
	}
	return true
}
