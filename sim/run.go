package sim

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/internal/list"
)

// Options adjust a run. The zero Options are fine.
type Options struct {
	// Seed picks the calls. With open-loop traffic, one seed gives every gate the same ones.
	Seed uint64
	// Points asks for a time series, from 2 to 100,000. At most that many cover the
	// time in which calls arrive. One more has the ends of those then under way.
	Points int
	// Calls replaces the scenario's traffic with recorded calls, in order of time.
	// The service then stays as in the first phase until the calls run out.
	Calls iter.Seq[Call]
	// Sleep makes the run sleep until each event. Inside a testing/synctest bubble
	// that takes no time, and gates that only read the system clock follow it.
	Sleep bool
}

// engine is one run.
type engine struct {
	Scenario
	service
	traffic
	recording
	tally
	sleep bool
	rng   *rand.Rand
	err   error

	epoch, now time.Duration
	over       bool
	pending    list.List[call] // the tries under way, which share one timeout and so expire in order
	timers     heap[time.Duration, timer]

	spare       []*call
	spareVisits []*visit

	thread   *thread   // the one that is running
	ready    []*thread // those that could, next last
	alarms   heap[time.Duration, *sleeper]
	sleeping int
}

// Run plays s against the gates that gate makes.
func Run(s Scenario, gate NewGate, o Options) (Result, error) {
	if err := cmp.Or(s.Validate(), o.check(s)); err != nil {
		return Result{}, err
	}
	e := &engine{Scenario: s, sleep: o.Sleep, rng: rand.New(rand.NewPCG(o.Seed, 0x77656972))}
	e.Backoff = cmp.Or(s.Backoff, defaultBackoff)
	// Gates act on the clock's round numbers, so each seed starts at its own time.
	e.epoch = time.Duration(1e18 + e.rng.Int64N(1e17))
	if err := e.build(gate); err != nil {
		return Result{}, err
	}
	e.bursts, e.variesAt = newWander(s.Bursts), s.varyEvery()
	e.series.start(o.Points, s.Length())
	if o.Calls != nil {
		var stop func()
		e.read, stop = pull(o.Calls)
		defer stop()
		e.series.start(o.Points, 0)
		e.mostRoutes = min(maxRecordedRoutes, maxFigures/max(o.Points, 1))
	}
	e.nextPhase()
	e.drive()
	if e.err != nil {
		return Result{}, e.err
	}
	return e.result(), nil
}

// step plays the next event.
func (e *engine) step() {
	expires, timer, alarm := never, never, never
	if c := e.pending.Oldest(); c != nil {
		expires = c.start + e.Timeout
	}
	if len(e.timers) > 0 {
		timer = e.timers[0].key
	}
	if e.sleeping > 0 {
		alarm = e.alarms[0].key
	}
	next := min(e.ends, e.arrivesAt, expires, timer, alarm)
	if next == never { // whatever work is left has been abandoned
		e.over = true
		return
	}
	r := e.delay
	for _, other := range e.resources {
		if other.nextEnd < r.nextEnd {
			r = other
		}
	}
	next = min(next, r.nextEnd, e.series.due, e.variesAt)
	e.advance(next)

	switch next {
	case alarm: // first, so that a sleeper wakes to the call that it left
		e.alarms.pop().ring()
	case r.nextEnd:
		e.workDone(r)
	case e.arrivesAt:
		e.arrive()
	case expires:
		e.expire(&e.pending.Oldest().root)
	case timer:
		if t := e.timers.pop(); t.live() {
			t.do(e, t.visit)
		}
	case e.series.due:
		e.addPoint()
	case e.ends:
		e.nextPhase()
	default:
		e.vary()
	}
}

func (e *engine) advance(to time.Duration) {
	if to <= e.now {
		return
	}
	if e.sleep {
		time.Sleep(to - e.now)
	}
	e.busy += float64(e.pending.Len()) * float64(to-e.now)
	e.now = to
}
