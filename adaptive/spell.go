package adaptive

import (
	"cmp"
	"math"
)

const (
	// A spell is in doubt after two windows and enough calls. At up to fewWorkers
	// and 80% load, hundreds in a row are slow by chance.
	standingCalls, coupledStandingCalls, fewWorkers = 16, 600, 4
	// A harmless queue that has not grown in so many windows is the normal state.
	harmlessWindows = 8
	// Latency that is level for so many windows is the new baseline. A queue that
	// is fed as fast as it drains wanders off well before then.
	levelWindows = 24
	// Whether it is level is judged to one part in levelResolution of its rise.
	levelResolution = 6
	// The number in flight swings by well over its square root in so many windows.
	swingWindows = 8
	// Load is unchanged while it is within sameLoad of the usual, noise aside.
	sameLoad = 0.15
	// Latency rose at a step if no more than creep of the rise came before the spell.
	creep = 0.125
)

// calm is what the windows with no queue have lately been like.
type calm struct {
	rate average // of arrivals
	// The last window is kept apart, as it may hold the start of a spell.
	before, last estimate
}

func (c *calm) add(w Window) {
	c.rate.add(w.offered(), w.Admitted, 100)
	if c.last.n > 0 {
		c.before = c.before.weighing(4 * c.last.n).merged(c.last)
	}
	c.last = estimateOf(w)
}

// A verdict says what lies behind a slow spell.
type verdict uint8

const (
	undecided verdict = iota
	normal            // waits that are too short to matter
	level             // no queue, so far: it would grow or shrink
	slower            // a longer path or dearer calls, for good
	surging           // more calls than the backend can serve
	doubtful          // only a probe can tell
)

// A spell is the slow windows in a row while every call is admitted.
type spell struct {
	latency        estimate
	windows, calls int
	throughput     float64

	// Latency at the start and lately.
	early, late  estimate
	fewest, most float64 // in flight, once that has had time to rise
	moved        bool    // or only a probe can tell
}

func (s *spell) add(w Window, c *calm, b *baseline) verdict {
	e := estimateOf(w)
	s.latency, s.throughput = s.latency.extended(e), w.throughput()
	s.latency.inFlight = w.InFlight // it has been rising to this
	s.windows, s.calls = s.windows+1, s.calls+w.Samples

	noise := sigmas / math.Sqrt(float64(w.Admitted))
	switch {
	case w.Mean < b.latency()+harmless && w.Rejected == 0:
		if s.windows >= harmlessWindows {
			return normal
		}
		return undecided
	case b.trusted() && w.offered() > (surgeRise+noise)*max(c.rate.value, w.throughput()):
		return surging
	case s.windows == 1: // some of its calls came before the change
		return undecided
	}

	s.follow(e, b)
	if s.windows > 2 {
		s.fewest, s.most = min(cmp.Or(s.fewest, w.InFlight), w.InFlight), max(s.most, w.Peak)
	}
	s.moved = s.moved || !s.keptUp(w, c.rate.value, sameLoad+noise) || s.crept(c, b) || s.wandered() || s.pinned()
	small := b.coupling.strength() * math.Pow(min(1, fewWorkers/(s.throughput*b.latency().Seconds())), 2)
	if b.coupling.lumpy() {
		small = 1
	}
	switch {
	case s.moved && float64(s.calls) > standingCalls+coupledStandingCalls*small:
		return doubtful
	case s.moved || s.late.n == 0:
		return undecided
	case s.windows < levelWindows:
		return level
	}
	return slower
}

// keptUp reports whether calls came at the usual rate, and ended at it once they had had time to.
func (s *spell) keptUp(w Window, usual, margin float64) bool {
	return w.Overloads == 0 && w.Rejected == 0 && math.Abs(w.offered()-usual) < margin*usual &&
		(s.windows <= 2 || w.throughput() > (1-margin)*usual)
}

// crept reports whether all calls became slower little by little, as they do when load nears capacity.
func (s *spell) crept(c *calm, b *baseline) bool {
	return !b.remixed(s.latency) && !(c.before.log-b.log < creep*(s.latency.log-b.log)+b.noise(c.before))
}

// follow adds e to the early latency until that is known well enough, and then to the late.
func (s *spell) follow(e estimate, b *baseline) {
	if s.early.n == 0 || math.Sqrt(s.early.variance/s.early.n) > max(s.early.log-b.log, math.Log(standing))/levelResolution {
		s.early = s.early.merged(e)
	} else {
		s.late = s.late.weighing(s.early.n).merged(e)
	}
}

// wandered reports whether latency has left where it was at the start.
func (s *spell) wandered() bool {
	return s.late.n > 0 && (s.late.suddenlyAbove(s.early) || s.early.suddenlyAbove(s.late))
}

// pinned reports whether the number in flight is too steady for calls that come at
// random. Callers that each wait for an answer hold even a queue level.
func (s *spell) pinned() bool {
	return s.windows >= swingWindows && s.most-s.fewest < math.Sqrt(s.most)
}
