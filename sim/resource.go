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

	inUse      int
	busy, paid float64 // nanoseconds of workers in use so far, and of workers provided
}

// bounded reports whether the resource can fill.
func (r *resource) bounded() bool { return r.Workers > 0 }

func (r *resource) jobs() int { return len(r.waiting) - r.head + len(r.running) }

// submit reports whether there was room for the job.
func (r *resource) submit(now time.Duration, j job) bool {
	if r.jobs() >= maxBacklog+r.Workers && (r.bounded() || r.jobs() >= maxInFlight) {
		return false
	}
	r.waiting = append(r.waiting, j)
	r.update(now)
	return true
}

// extend gives more work to the worker whose job has just ended.
func (r *resource) extend(now time.Duration, j job) {
	r.catchUp(now)
	r.running.push(r.progress+float64(j.work), j.try)
}

// catchUp accounts for the work done up to now.
func (r *resource) catchUp(now time.Duration) {
	passed := float64(now - r.updated)
	r.progress += passed * r.speed
	r.busy += passed * float64(r.inUse)
	r.paid += passed * float64(r.Workers)
	r.updated = now
}

// update starts what jobs it can, and works out when the next one ends.
func (r *resource) update(now time.Duration) {
	r.catchUp(now)
	if len(r.running) == 0 {
		r.progress = 0 // keeps its precision
	}
	pool := r.bounded() && !r.spec.Sharing
	for ; r.head < len(r.waiting) && (!pool || len(r.running)+r.held < r.Workers); r.head++ {
		j := r.waiting[r.head]
		r.running.push(r.progress+float64(j.work), j.try)
	}
	if r.head > len(r.waiting)/2 {
		r.waiting, r.head = r.waiting[:copy(r.waiting, r.waiting[r.head:])], 0
	}

	r.speed, r.nextEnd, r.inUse = 1, never, len(r.running)+r.held
	if r.bounded() && r.inUse > r.Workers {
		if r.inUse = r.Workers; !pool {
			crowding := float64(len(r.running)) / float64(r.Workers)
			r.speed = 1 / (crowding * (1 + r.spec.Contention*(crowding-1)))
		}
	}
	if r.Stalled {
		r.speed = 0
	} else if len(r.running) > 0 {
		r.nextEnd = now + time.Duration(min(max(r.running[0].key-r.progress, 0)/r.speed+0.5, float64(4*maxLength)))
	}
}
