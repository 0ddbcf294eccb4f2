package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// Auto is the default algorithm. It has no settings.
//
// It admits all that the cores can take while it learns the baseline. When a queue stands, it
// cuts until latency is explained, and then holds latency a little above the
// baseline, where the backend is full and few calls wait:
//
//	limit ← limit × aim × baseline / latency
//
// It dips now and then to check the baseline, and lifts the limit when the
// overload has gone. A backend that has become slower is told from one that has
// a queue by the same dip: only a queue gets shorter when less is admitted.
type Auto struct{}

// NewController implements [Algorithm].
func (Auto) NewController() (Controller, error) { return Rule(nil).NewController() }

// A state is one of Auto's three, each in the file of its name. They hand over
// to each other like this:
//
//	open     → probing   calls pile up, stay slow or time out
//	probing  → steering  latency is back at the baseline, or has stopped falling
//	probing  → open      it never fell: the backend is slower, not overloaded
//	steering → probing   a routine check, timeouts, or cuts that do not help
//	steering → open      the load fits again
//	either   → open      no calls come for a while
type state interface {
	// judge acts on a window in which calls were admitted or refused.
	judge(a *auto, w Window)
	// wake acts at the time in a.wakeAt.
	wake(a *auto)
}

// auto is what lasts from one state to the next.
type auto struct {
	rule  Rule // nil for Auto's own
	state state
	limit float64
	cause weir.Cause
	// wakeAt is when the state wants to start a probe, or zero.
	wakeAt time.Duration

	baseline baseline
	// safe is a number in flight that lately met no queue.
	safe float64
	// capacity is the throughput while a queue last stood, or zero if unknown.
	capacity float64
	// confirmed counts the probes in a row that found the baseline unchanged.
	confirmed int
}

// Update implements [Controller].
func (a *auto) Update(w Window) Decision {
	if a.state == nil {
		a.start(w)
	} else {
		a.baseline.noteSpread(w)
		a.baseline.coupling.cores.add(w, a.baseline.latency())
		a.state.judge(a, w)
	}
	return a.decision()
}

// alarm implements watcher.
func (a *auto) alarm(al alarm) Decision {
	if o, ok := a.state.(*open); ok {
		o.alarm(a, al)
	}
	return a.decision()
}

// wake implements watcher.
func (a *auto) wake() Decision {
	a.wakeAt = 0
	a.state.wake(a)
	return a.decision()
}

// rest implements watcher. Whatever overload there was has gone with the calls.
func (a *auto) rest(now time.Duration, patient bool) Decision {
	if _, ok := a.state.(*open); !ok {
		a.reopen(Window{End: now, patient: patient}, math.Inf(1))
	}
	return a.decision()
}

func (a *auto) decision() Decision {
	return Decision{
		Limit: a.limit, Cause: a.cause, Baseline: a.baseline.latency(), Capacity: a.capacity,
		samples: a.samplesWanted(), skew: a.baseline.skew(), calm: a.safe, wakeAt: a.wakeAt, unsure: !a.baseline.trusted(),
	}
}

// farBelowSafe reports whether the limit has a long way back, as after an outage.
// Calls are then scarce, and to measure them precisely would lose most of the load.
func (a *auto) farBelowSafe() bool { return safeJump*a.limit < a.safe }

func (a *auto) samplesWanted() int {
	if a.farBelowSafe() {
		return 2 * leastCohort
	}
	return int(clamp(a.baseline.samplesFor(cohortError), leastCohort, largestCohort))
}

func (a *auto) enter(s state, limit float64, cause weir.Cause) {
	a.state, a.wakeAt, a.limit, a.cause = s, 0, limit, cause
}

// timedOut reports whether too many of a cohort's calls met overload for the
// latencies of the rest to mean anything.
func timedOut(w Window) bool { return w.Overloads > w.Samples/4 }

// boundary returns the first round time after now, with round times about period
// apart. They are multiples of a power of two, so the members of a fleet pick the
// same ones without talking. Only a dip that they make together drains a queue
// that they share.
func boundary(now, period time.Duration) time.Duration {
	step := time.Duration(1) << int(math.Log2(float64(max(period, 1)))+0.5)
	return (now/step + 1) * step
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func clamp(x, low, high float64) float64 { return max(min(x, high), low) }
