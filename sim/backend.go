package sim

import (
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	never = time.Duration(math.MaxInt64)
	// maxBacklog is a backend's listen queue. A call that finds it full is never
	// answered, so memory is bounded however long an overload lasts.
	maxBacklog = 200_000
)

// A job is one try's work at one tier.
type job struct {
	try  try
	work time.Duration
}

// A tier runs jobs. All that are running advance at one speed, so one progress
// counter orders their ends.
type tier struct {
	Tier
	Backend
	gates []weir.Gate

	waiting  []job // from index head
	head     int
	running  heap[float64, try] // by the progress at which they end
	blocked  int                // workers waiting for a later tier
	progress float64            // nanoseconds of work done on a job that has always run
	speed    float64
	updated  time.Duration
	nextEnd  time.Duration

	offered, refused int
}

func (t *tier) submit(now time.Duration, j job) {
	if len(t.waiting)-t.head+len(t.running) >= maxBacklog+t.Workers {
		return
	}
	t.waiting = append(t.waiting, j)
	t.update(now)
}

// finish removes the job that ends now.
func (t *tier) finish(now time.Duration) try {
	done := t.running.pop()
	if t.Blocking && done.live() {
		t.blocked++
	}
	t.update(now)
	return done
}

// update accounts for the work done up to now, starts what jobs it can, and
// works out when the next one ends.
func (t *tier) update(now time.Duration) {
	t.progress += float64(now-t.updated) * t.speed
	t.updated = now
	if len(t.running) == 0 {
		t.progress = 0 // keeps its precision
	}
	for ; t.head < len(t.waiting) && (t.Sharing || len(t.running)+t.blocked < t.Workers); t.head++ {
		j := t.waiting[t.head]
		t.running.push(t.progress+float64(j.work), j.try)
	}
	if t.head > len(t.waiting)/2 {
		t.waiting, t.head = t.waiting[:copy(t.waiting, t.waiting[t.head:])], 0
	}

	t.speed, t.nextEnd = 1, never
	if t.Stalled {
		t.speed = 0
		return
	}
	if t.Sharing && len(t.running) > t.Workers {
		crowding := float64(len(t.running)) / float64(max(t.Workers, 1))
		t.speed = 1 / (crowding * (1 + t.Contention*(crowding-1)))
	}
	if len(t.running) > 0 {
		t.nextEnd = now + time.Duration(min(max(t.running[0].key-t.progress, 0)/t.speed+0.5, float64(4*maxLength)))
	}
}
