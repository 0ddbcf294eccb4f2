package sim

import (
	"math"
	"time"
)

const (
	never = time.Duration(math.MaxInt64)
	// maxBacklog is a backend's listen queue. A call that finds it full is never
	// answered, so memory is bounded however long an overload lasts.
	maxBacklog = 200_000
)

// A job is work for one step of a visit.
type job struct {
	try  try
	work time.Duration
}

// A resource runs jobs. All that are running advance at one speed, so one
// progress counter orders their ends.
type resource struct {
	nextEnd time.Duration
	Condition
	spec    Resource
	index   int
	drift   wander
	stretch float64 // multiplies the work of new calls: Slower, and the drift

	waiting  []job // from index head
	head     int
	running  heap[float64, try] // by the progress at which they end
	held     int                // workers waiting for a later step
	progress float64            // nanoseconds of work done on a job that has always run
	speed    float64
	updated  time.Duration

	inUse   int
	busy    float64 // nanoseconds of workers in use so far
	paid    float64 // and of workers provided, up to resized
	resized time.Duration

	ledger ledger // of recorded calls
}

// bounded reports whether the resource can fill.
func (r *resource) bounded() bool { return r.Workers > 0 }

func (r *resource) jobs() int { return len(r.waiting) - r.head + len(r.running) }

// hasRoom reports whether one more job could run.
func (r *resource) hasRoom() bool {
	return len(r.running)+r.held < r.Workers || r.spec.Sharing || !r.bounded()
}

// submit reports whether the job was taken.
func (r *resource) submit(now time.Duration, j job) bool {
	if r.jobs() >= maxBacklog+r.Workers && (r.bounded() || r.jobs() >= maxInFlight) {
		return false
	}
	if !r.hasRoom() {
		r.waiting = append(r.waiting, j)
		return true
	}
	r.start(now, j)
	r.schedule()
	return true
}

// start gives a job to a free worker.
func (r *resource) start(now time.Duration, j job) {
	r.catchUp(now)
	r.running.push(r.progress+float64(j.work), j.try)
}

// catchUp accounts for the work done up to now.
func (r *resource) catchUp(now time.Duration) {
	passed := float64(now - r.updated)
	r.progress += passed * r.speed
	r.busy += passed * float64(r.inUse)
	if r.updated = now; len(r.running) == 0 {
		r.progress = 0 // keeps its precision
	}
}

// provided is the nanoseconds of workers that there have been up to now.
func (r *resource) provided(now time.Duration) float64 {
	return r.paid + float64(now-r.resized)*float64(r.Workers)
}

// change puts the resource in another condition.
func (r *resource) change(now time.Duration, c Condition) {
	r.paid, r.resized, r.Condition = r.provided(now), now, c
	r.update(now)
}

// update starts what waiting jobs it can.
func (r *resource) update(now time.Duration) {
	if r.catchUp(now); len(r.waiting) > 0 {
		for ; r.head < len(r.waiting) && r.hasRoom(); r.head++ {
			r.start(now, r.waiting[r.head])
		}
		if r.head > len(r.waiting)/2 {
			r.waiting, r.head = r.waiting[:copy(r.waiting, r.waiting[r.head:])], 0
		}
	}
	r.schedule()
}

// schedule works out when the next job ends.
func (r *resource) schedule() {
	r.speed, r.nextEnd, r.inUse = 1, never, len(r.running)+r.held
	if r.inUse > r.Workers && r.bounded() {
		if r.inUse = r.Workers; r.spec.Sharing {
			crowding := float64(len(r.running)) / float64(r.Workers)
			r.speed = 1 / (crowding * (1 + r.spec.Contention*(crowding-1)))
		}
	}
	if r.Stalled {
		r.speed = 0
	} else if len(r.running) > 0 {
		left := r.running[0].key - r.progress
		if r.speed != 1 { // division is slow
			left = min(left/r.speed, float64(4*maxLength))
		}
		r.nextEnd = r.updated + max(time.Duration(left+0.5), 0)
	}
}
