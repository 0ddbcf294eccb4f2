package sim

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// maxRecordedRoutes get a result each, and the rest share otherRoutes.
	maxRecordedRoutes = 500
	otherRoutes       = "(other)"
)

// A Call is a recorded call.
type Call struct {
	// At is when it arrives, from the start of the run.
	At time.Duration
	// Work is its service time at the last tier. In a scenario with Routes, the steps
	// of its route are stretched to take this long, and an unknown route takes no worker.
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
type recording struct {
	read       func() (Call, bool)
	next       Call
	named      map[string]*account
	mostRoutes int
	unlisted   *route // plays the calls of any route that the scenario does not have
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

// startRecorded takes the place of the first phase's traffic, and of the other phases.
func (e *engine) startRecorded() {
	e.phase, e.ends, e.variesAt = &Phase{}, never, never
	e.named, e.unlisted = map[string]*account{}, e.routes[0]
	for name, r := range e.byName {
		e.named[name] = r.account
	}
	e.mostRoutes += len(e.named)
	if len(e.Routes) > 0 {
		wait := Step{Service: []Class{{Share: 1, Mean: time.Second}}} // to be stretched like any other
		e.unlisted = &route{name: otherRoutes, tier: e.tiers[0], steps: []step{{Step: wait, resource: e.delay}}}
	} else {
		e.routes[len(e.routes)-1].steps[0].Service = nil // the calls bring their own
	}
	e.listSources()
	e.reckon()
	e.capacity = math.Inf(1) // until the calls show it
	e.scheduleRecorded()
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
	a := e.recordedAccount(recorded.Route)
	r, work := a.route, min(max(recorded.Work, 0), maxLength)
	if recorded.NoWorker && len(e.Routes) > 0 {
		r = e.unlisted
	}
	idle := e.draw(c, r)
	c.request.Route, c.account = recorded.Route, a
	if c.ending.outcome = recorded.Outcome; recorded.Outcome == weir.Failure || recorded.Outcome == weir.Overload {
		c.ending.fate, c.doomed = failed, true
	}
	a.usual.add(work)

	t, usual := c.root.lastTask(), a.usual.mean
	var takes need // the most of any resource
	if len(e.Routes) == 0 {
		if t.work, idle = work, idle+work; recorded.NoWorker {
			t.resource = e.delay
		}
		takes = need{t.resource, float64(work)}
	} else {
		c.root.stretch(float64(work) / float64(max(idle, 1)))
		idle, takes = work, e.heaviestNeed(r, work)
	}
	if recorded.Events > 0 {
		t.events, t.lead = int32(min(recorded.Events, maxEvents)), min(max(recorded.FirstEvent-(work-t.work), 0), t.work)
	}
	if t.events == 1 {
		t.lead = t.work
	}
	e.credit(c, takes)
	if len(e.Routes) == 0 {
		usual = r.idle.mean + max(usual, e.resources[len(e.resources)-1].ledger.onWorker.mean)
	}
	c.allow(idle, time.Duration(usual))
	e.begin(&c.root)
}

func (e *engine) recordedAccount(name string) *account {
	a := e.named[name]
	if a == nil && len(e.named) >= e.mostRoutes {
		name = otherRoutes
		a = e.named[name]
	}
	if a == nil {
		a = e.openAccount(name, e.unlisted)
		e.named[name] = a
	}
	return a
}

// lastTask returns the last work of v and the calls that it makes.
func (v *visit) lastTask() *task {
	for v.tasks[len(v.tasks)-1].resource == nil {
		v = v.calls[len(v.calls)-1]
	}
	return &v.tasks[len(v.tasks)-1]
}

// stretch multiplies the work of v and the calls that it makes.
func (v *visit) stretch(by float64) {
	for i := range v.tasks {
		t := &v.tasks[i]
		t.work, t.lead = scale(t.work, by), scale(t.lead, by)
	}
	for _, callee := range v.calls {
		callee.stretch(by)
	}
}

// heaviestNeed returns what a call of r that takes so long needs of the resource
// that such calls would fill first.
func (e *engine) heaviestNeed(r *route, takes time.Duration) need {
	o := e.foresee(r)
	if len(o.needs) == 0 {
		return need{resource: e.delay}
	}
	n := slices.MaxFunc(o.needs, func(a, b need) int { return cmp.Compare(a.part(), b.part()) })
	return need{n.resource, n.time * float64(takes) / o.idle.mean}
}
