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
	// Handlers are computing if each then takes a core for this share of its time.
	// A crowd of those that mostly wait passes quickly, and is never swamping.
	computeShare = 0.25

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
	judgedAt                      time.Duration

	// When the queue last was empty, or may have been unseen, and the calls begun by then.
	emptyAt   time.Duration
	begunThen float64
	computing bool

	cost  time.Duration
	timed int // the calls in cost
}

// took notes how long a handler ran.
func (q *queue) took(d time.Duration) {
	q.timed = min(q.timed+1, costMemory)
	cost := float64(max(q.cost, 1))
	q.cost = time.Duration(cost * math.Pow(float64(max(d, time.Microsecond))/cost, 1/float64(q.timed)))
}

// refused notes that the gate has lately refused a call.
func (q *queue) refused(now time.Duration) { q.shedEnds = now + shedMemory }

// judge takes in the length of the queue and the calls begun so far, both for each
// core. It is told them as calls start and end.
func (q *queue) judge(now time.Duration, length int, begun float64) (v verdict) {
	gap := now - q.judgedAt
	q.judgedAt = now
	if now >= q.stallEnds {
		q.stall = 0
	}
	if gap >= minStall && length > 1 {
		gap = min(gap, maxStall)
		q.stall, q.stallEnds = max(q.stall, gap), max(q.stallEnds, now+stallMemory*gap)
	}
	if length == 0 || gap > min(2*q.cost, maxStall) {
		q.emptyAt, q.begunThen = now, begun
	}
	lasted := now - q.emptyAt
	if calls := begun - q.begunThen; lasted >= standing && calls > shedCrowd {
		q.computing = float64(lasted) > computeShare*float64(q.cost)*calls
	}
	shedding := now < q.shedEnds
	if shedding && (length > shedCrowd || lasted >= standing && q.computing) {
		q.busyEnds = now + shedMemory
	}
	if now < q.busyEnds {
		v.cpu = weir.CPUBusy
	}
	if q.timed < firstCalls || q.cost <= cheap {
		return v
	}

	excess := length - int(q.stall/q.cost)
	if excess > crowd && q.computing && (shedding || lasted >= standing) {
		q.swampEnds = now + min(q.cost, maxStall) // refusals shorten the queue, but not the work in it
	}
	if now < q.swampEnds {
		v.cpu = weir.CPUSwamped
	}
	v.yield = q.cost < preempted && (excess > crowd || shedding && excess > shedCrowd)
	return v
}
