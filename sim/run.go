package sim

import (
	"cmp"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/list"
)

// Options adjust a run. The zero Options are fine.
type Options struct {
	// Seed picks the calls. With open-loop traffic, one seed gives every gate the same ones.
	Seed uint64
	// Points asks for a time series of at most that many points, from 2 to 100,000.
	Points int
	// Calls replaces the scenario's traffic with recorded calls, in order of time.
	// The first phase's backends then last until the calls run out.
	Calls iter.Seq[Call]
	// Sleep makes the run sleep until each event. Inside a testing/synctest bubble
	// that takes no time, and gates that only read the system clock follow it.
	Sleep bool
}

// A Call is a recorded call.
type Call struct {
	// At is when it arrives, from the start of the run.
	At time.Duration
	// Work is its service time at the last tier.
	Work time.Duration
}

// engine is one run.
type engine struct {
	Scenario
	traffic
	tally
	sleep bool
	rng   *rand.Rand
	tiers []tier

	epoch, now time.Duration
	over       bool
	pending    list.List[call] // the tries under way, which share one timeout and so expire in order
	timers     heap[time.Duration, step]
	spare      []*call

	thread   *thread   // the one that is running
	ready    []*thread // those that could, next last
	alarms   heap[time.Duration, *sleeper]
	sleeping int
}

// Run plays s against the gates that gate makes.
func Run(s Scenario, gate NewGate, o Options) (Result, error) {
	if err := cmp.Or(s.Validate(), check.First("sim", check.Optional("Options.Points", o.Points, 2, 100_000))); err != nil {
		return Result{}, err
	}
	e := &engine{Scenario: s, sleep: o.Sleep, rng: rand.New(rand.NewPCG(o.Seed, 0x77656972))}
	e.Backoff = cmp.Or(s.Backoff, defaultBackoff)
	// Gates act on the clock's round numbers, so each seed starts at its own time.
	e.epoch = time.Duration(1e18 + e.rng.Int64N(1e17))
	for _, spec := range s.tiers() {
		t, newGate := tier{Tier: spec}, spec.Gate
		if newGate == nil {
			newGate = gate
		}
		for range max(spec.Fleet, 1) {
			g, err := newGate(e)
			if err != nil {
				return Result{}, fmt.Errorf("sim: making a gate: %w", err)
			}
			t.gates = append(t.gates, g)
		}
		e.tiers = append(e.tiers, t)
	}
	e.series.start(o.Points, s.Length())
	if o.Calls != nil {
		var stop func()
		e.read, stop = iter.Pull(o.Calls)
		defer stop()
		e.series.start(o.Points, 0)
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
	t := &e.tiers[0]
	for i := 1; i < len(e.tiers); i++ {
		if e.tiers[i].nextEnd < t.nextEnd {
			t = &e.tiers[i]
		}
	}
	next = min(next, t.nextEnd, e.series.due)
	e.advance(next)

	switch next {
	case alarm: // first, so that a sleeper wakes to the call that it left
		e.alarms.pop().ring()
	case t.nextEnd:
		if done := t.finish(e.now); done.live() {
			done.call.legs[done.call.depth].blocking = t.Blocking
			e.proceed(done.call)
		}
	case e.arrivesAt:
		e.arrive()
	case expires:
		e.end(e.pending.Oldest(), timedOut)
	case timer:
		if s := e.timers.pop(); s.live() {
			s.do(e, s.call)
		}
	case e.series.due:
		e.addPoint()
	default:
		e.nextPhase()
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

// stats returns the Stats of those of the tier's gates that report them.
func (t *tier) stats() (all []weir.Stats) {
	for _, g := range t.gates {
		if r, ok := g.(weir.Reporter); ok {
			all = append(all, r.Stats())
		}
	}
	return all
}
