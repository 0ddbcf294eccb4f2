package sim

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// maxRecordedRoutes get a result each, and the rest share otherRoutes.
	maxRecordedRoutes = 500
	otherRoutes       = "(other)"
	// roundsShared is how many mean service times of recorded calls are shared out
	// together: enough for a steady mix, and too few to span a change of load.
	roundsShared = 50
)

// A Call is a recorded call.
type Call struct {
	// At is when it arrives, from the start of the run.
	At time.Duration
	// Work is its service time at the last tier.
	Work time.Duration
	// Route is the Route of its request. Beyond 500 names, the rest share one result.
	Route string
	// Outcome is how it ends once its work is done. A Failure or Overload counts as
	// failed, and is no part of the ideal.
	Outcome weir.Outcome
	// NoWorker makes it take its time without a worker.
	NoWorker bool
	// Events makes it a stream. FirstEvent is the part of Work that comes before the
	// first of them, and the others follow evenly.
	Events     int
	FirstEvent time.Duration
}

// A recording is where the run has got to in Options.Calls.
//
// There is no rate to compare with capacity. So a call fits if a backend that
// took only calls that fit would have started it within one mean service time.
// The work that fits is then shared fairly among the routes, round by round.
type recording struct {
	read       func() (Call, bool)
	next       Call
	named      map[string]*account
	mostRoutes int
	onWorker   average
	drainsAt   time.Duration // when that backend would have served the calls so far

	roundEnds time.Duration
	round     []*account // those with calls in it
	fitted    float64    // work
}

type average struct {
	count int
	mean  float64
}

func (a *average) add(d time.Duration) {
	a.count++
	a.mean += (float64(d) - a.mean) / float64(a.count)
}

// asked is a route's recorded calls in one round.
type asked struct {
	calls, fitted int
	work          float64
}

// pull is [iter.Pull] in batches, which spares a change of coroutine for each call.
func pull(calls iter.Seq[Call]) (next func() (Call, bool), stop func()) {
	nextBatch, stop := iter.Pull(func(yield func([]Call) bool) {
		batch := make([]Call, 0, 256)
		for c := range calls {
			if batch = append(batch, c); len(batch) == cap(batch) {
				if !yield(batch) {
					return
				}
				batch = batch[:0]
			}
		}
		yield(batch)
	})
	var left []Call
	return func() (c Call, ok bool) {
		if len(left) == 0 {
			if left, _ = nextBatch(); len(left) == 0 {
				return Call{}, false
			}
		}
		c, left = left[0], left[1:]
		return c, true
	}, stop
}

func (e *engine) scheduleRecorded() {
	var more bool
	switch e.next, more = e.read(); {
	case !more:
	case e.next.At > maxLength:
		e.err = errors.New("sim: the calls span more than the limit of a year")
	case e.pending.Len()+len(e.timers) > maxRecorded:
		e.err = fmt.Errorf("sim: the calls in flight are over the limit of %.0f: lower the speed or the timeout", maxRecorded)
	default:
		e.arrivesAt = max(e.next.At, e.now)
		return
	}
	e.stop()
}

func (e *engine) arriveRecorded() {
	c, recorded := e.newCall(), e.next
	e.scheduleRecorded()
	idle := e.draw(c, e.routes[0])
	c.request.Route, c.account = recorded.Route, e.recordedAccount(recorded.Route)
	if c.ending.outcome = recorded.Outcome; recorded.Outcome == weir.Failure || recorded.Outcome == weir.Overload {
		c.ending.fate, c.doomed = failed, true
	}

	last := &c.root
	for len(last.calls) > 0 {
		last = last.calls[0]
	}
	t, work := &last.tasks[0], min(max(recorded.Work, 0), maxLength)
	t.work, t.events, t.lead = work, int32(min(max(recorded.Events, 0), maxEvents)), min(max(recorded.FirstEvent, 0), work)
	if t.events == 1 {
		t.lead = work
	}
	c.account.usual.add(work)
	if recorded.NoWorker {
		t.resource = e.delay
	}
	e.credit(c, t)
	c.allow(idle+work, time.Duration(e.routes[0].idle.mean+max(e.onWorker.mean, c.account.usual.mean)))
	e.begin(&c.root)
}

func (e *engine) recordedAccount(route string) *account {
	if route == "" {
		return e.routes[0].account
	}
	a := e.named[route]
	if a == nil && len(e.named) >= e.mostRoutes {
		route = otherRoutes
		a = e.named[route]
	}
	if a == nil {
		a = e.openAccount(route, e.tiers[0])
		e.named[route] = a
	}
	return a
}

// credit counts a recorded call, whose work is t, towards the ideal.
func (e *engine) credit(c *call, t *task) {
	a := c.account
	if !t.resource.bounded() {
		if !c.doomed {
			a.ideal++
		}
		return
	}
	e.onWorker.add(t.work)
	if e.now >= e.roundEnds {
		e.shareRound()
	}
	workers := float64(t.resource.Workers)
	e.capacity, e.knee = workers/time.Duration(max(e.onWorker.mean, 1)).Seconds(), workers
	fits := float64(e.drainsAt-e.now) <= e.onWorker.mean*(2-1/workers) // work in progress, and one more round
	if fits {
		e.drainsAt = max(e.drainsAt, e.now) + time.Duration(float64(t.work)/workers)
	}
	if c.doomed {
		return
	}
	if a.asked.calls == 0 {
		e.round = append(e.round, a)
	}
	a.asked.calls++
	if a.asked.work += float64(t.work); fits {
		a.asked.fitted++
		e.fitted += float64(t.work)
	}
}

// shareRound gives each route an equal part of the work that fitted, or what it
// asked if that is less.
func (e *engine) shareRound() {
	slices.SortStableFunc(e.round, func(a, b *account) int { return cmp.Compare(a.asked.work, b.asked.work) })
	for i, a := range e.round {
		gets := min(a.asked.work, e.fitted/float64(len(e.round)-i))
		switch e.fitted -= gets; {
		case len(e.round) == 1:
			a.ideal += float64(a.asked.fitted)
		case gets >= a.asked.work:
			a.ideal += float64(a.asked.calls)
		default:
			a.ideal += float64(a.asked.calls) * gets / a.asked.work
		}
		a.asked = asked{}
	}
	e.round, e.fitted = e.round[:0], 0
	e.roundEnds = e.now + scale(roundsShared, e.onWorker.mean)
}
