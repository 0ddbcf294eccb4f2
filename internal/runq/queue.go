package runq

import "time"

const (
	// crowd is the longest queue, for each core, that is left alone. Random
	// arrivals at 80% load seldom pass it, and a served call waits for at most
	// about twice as many others.
	crowd = 12
	// For shedMemory after a refusal only shedCrowd is. Otherwise the gate would see
	// a calm server each time the queue got short, and lift its limit.
	shedCrowd  = 3
	shedMemory = 200 * time.Millisecond

	// A stall is a time in which calls were waiting and none started: another
	// goroutine, the collector or the host had the core. It is from half a time
	// slice, and counts up to maxStall. Shedding does not help with that, so for
	// stallMemory times its length the queue may hold as much more work.
	minStall    = 5 * time.Millisecond
	maxStall    = 50 * time.Millisecond
	stallMemory = 3

	// Handlers quicker than cheap are left alone. Reading a call and refusing it
	// costs about as much as serving it, so shedding would only lower goodput.
	cheap = 150 * time.Microsecond
	// Their time is a mean over about costMemory calls, none of which counts for
	// more than maxCost, so that one preempted call cannot lift it past cheap.
	costMemory = 32
	maxCost    = 4 * time.Millisecond
)

// A queue judges the run queue. It has no lock or clock.
type queue struct {
	stall, stallEnds time.Duration
	shedEnds         time.Duration
	cost             time.Duration
	timed            int // the calls in cost
}

// took notes how long a handler ran.
func (q *queue) took(d time.Duration) {
	q.timed = min(q.timed+1, costMemory)
	q.cost += (min(d, maxCost) - q.cost) / time.Duration(q.timed)
}

// refused notes that the gate has lately refused a call.
func (q *queue) refused(now time.Duration) { q.shedEnds = now + shedMemory }

// crowded judges the length for each core, seen gap after the last call started.
func (q *queue) crowded(length int, now, gap time.Duration) bool {
	if now >= q.stallEnds {
		q.stall = 0
	}
	if gap >= minStall && length > 1 {
		gap = min(gap, maxStall)
		q.stall, q.stallEnds = max(q.stall, gap), max(q.stallEnds, now+stallMemory*gap)
	}
	allowed := crowd
	if now < q.shedEnds {
		allowed = shedCrowd
	}
	// Leaving the first calls alone also gives a limiter that starts under overload
	// a baseline with no queue in it.
	return q.timed == costMemory && q.cost > cheap && length > allowed+int(q.stall/q.cost)
}
