package runq

import (
	"math"
	"time"

	"github.com/weir/weir"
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
	// A crowd is more than calls that came all at once if the queue has lasted for standing.
	standing = 10 * time.Millisecond

	// A stall is a time in which calls were waiting and none started or ended:
	// another goroutine, the collector or the host had the core. It is from half a
	// time slice, and counts up to maxStall. Shedding does not help with that, so for
	// stallMemory times its length the queue may hold as much more work.
	minStall    = 5 * time.Millisecond
	maxStall    = 50 * time.Millisecond
	stallMemory = 3

	// Handlers quicker than cheap are left alone. Reading a call and refusing it
	// costs about as much as serving it, so shedding would only lower goodput.
	cheap = 150 * time.Microsecond
	// Those slower than preempted lose their core to the calls behind them, which
	// then reach the gate unaided.
	preempted = 20 * time.Millisecond
	// Their time is a geometric mean, which one preempted call hardly moves, over
	// about costMemory calls. It is trusted after firstCalls, and those give a limiter
	// that starts under overload a baseline with no queue in it.
	costMemory, firstCalls = 32, 16
)

// A verdict is what to do about the run queue.
type verdict struct {
	cpu   weir.CPU
	yield bool
}

// A queue judges the run queue. It has no lock or clock.
type queue struct {
	stall, stallEnds time.Duration
	// Until these, the gate counts as shedding, and the cores as busy and as swamped.
	shedEnds, busyEnds, swampEnds time.Duration
	emptyAt                       time.Duration // when the queue last was, or may have been unseen
	cost                          time.Duration
	timed                         int // the calls in cost
}

// took notes how long a handler ran.
func (q *queue) took(d time.Duration) {
	q.timed = min(q.timed+1, costMemory)
	cost := float64(max(q.cost, 1))
	q.cost = time.Duration(cost * math.Pow(float64(max(d, time.Microsecond))/cost, 1/float64(q.timed)))
}

// refused notes that the gate has lately refused a call.
func (q *queue) refused(now time.Duration) { q.shedEnds = now + shedMemory }

// judge takes in the length for each core, seen gap after a call last started or ended.
func (q *queue) judge(length int, now, gap time.Duration) (v verdict) {
	if now >= q.stallEnds {
		q.stall = 0
	}
	if gap >= minStall && length > 1 {
		gap = min(gap, maxStall)
		q.stall, q.stallEnds = max(q.stall, gap), max(q.stallEnds, now+stallMemory*gap)
	}
	if length == 0 || gap > 2*q.cost {
		q.emptyAt = now
	}
	shedding := now < q.shedEnds
	if shedding && length > 0 {
		q.busyEnds = now + shedMemory
	}
	if now < q.busyEnds {
		v.cpu = weir.CPUBusy
	}
	if q.timed < firstCalls || q.cost <= cheap {
		return v
	}

	excess := length - int(q.stall/q.cost)
	if excess > crowd && (shedding || now-q.emptyAt >= standing) {
		q.swampEnds = now + min(q.cost, maxStall) // refusals shorten the queue, but not the work in it
	}
	if now < q.swampEnds {
		v.cpu = weir.CPUSwamped
	}
	v.yield = q.cost < preempted && (excess > crowd || shedding && excess > shedCrowd)
	return v
}
