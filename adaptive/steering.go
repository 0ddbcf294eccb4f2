package adaptive

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// The slowdown to aim for is a queue just long enough that no worker idles.
	// A heavy tail needs a longer one, and so does a backend with few workers. The
	// part that shrinks with the limit also evens out the members of a fleet.
	aimQueue, aimSkew    = 0.12, 0.05
	aimSmall, aimCoupled = 0.45, 0.55
	// A window with this standard error moves the limit halfway.
	halfGainError = 0.07
	// leastLimit lets a fleet have more members than its backend has workers.
	leastLimit = 0.2
	// safeJump is how fast the limit returns to a level that lately met no queue.
	safeJump = 4

	// Cuts have not helped once the limit is down to squeezed times its recent
	// best and latency is still high. Unless it is also clearly above the aim,
	// that may be a fleet's queue, and only a routine probe can tell.
	squeezed, clearly = step, 0.3
	// Once the limit has sagged to this share of its peak, that probe may raise the baseline.
	sagged = 0.85

	// Routine probes cost about probeCost of throughput, and come at least every
	// longestPeriod baselines, which keeps a fleet in step: sooner after the
	// baseline has changed, and less often at a small backend that is plainly its own.
	probeCost, longestPeriod = 0.004, 256
	// leastRounds of steering come between them, however scarce calls are.
	leastRounds = 4

	// A probe comes within joltPeriod baselines if the spread of latencies grows
	// by joltSpread, beyond noise, while their mean stays under joltMean times the usual.
	joltPeriod, joltSpread, joltMean = 4, 1.2, 1.15

	// The load fits if, over fitsCalls calls and fitsRounds latencies, the share
	// refused is under strayRefusals over the limit. Load just above capacity has
	// shorter lulls. A backend with few workers refuses up to chanceRefusals at 80%
	// load, so there it fits if it would fill less than fitsBelow of the limit, and
	// is idle for leastIdle of the time.
	fitsCalls, fitsRounds, fitsBelow = 60, 32, 0.55
	strayRefusals, chanceRefusals    = 0.1, 0.3
	leastIdle                        = 0.02
	// It must do so for fitsFor, which outlasts the stalls of a real machine.
	fitsFor = 250 * time.Millisecond
)

// boosts multiply the limit after one, two, three... windows with no queue.
var boosts = [...]float64{1, 1, 1.25, 1.5, 1.75}

// steering holds latency a little above the baseline.
type steering struct {
	recent estimate
	best   float64 // follows what is used of the limit up, but not down
	peak   float64 // the best before any probes that found latency above the baseline
	roomy  int     // windows in a row with no queue
	deep   bool    // the next probe must be, as the queue may be far longer than it seems

	// Since the load was last compared with the limit:
	offered, refused int
	length, idle     time.Duration
}

func (a *auto) steer(limit float64) *steering {
	s := &steering{best: limit}
	a.enter(s, max(limit, leastLimit), CauseRoom)
	return s
}

// aim is the slowdown to hold at the given limit.
func (a *auto) aim(limit float64) float64 {
	b := &a.baseline
	small := aimSmall + (aimCoupled-aimSmall)*b.coupling.strength()
	queue := aimQueue + aimSkew*math.Sqrt(b.skew()-1) + small/math.Sqrt(max(limit, 1))
	if b.coupling.lumpy() {
		queue = max(queue, min(float64(lumpyWait)/float64(b.latency()), 1))
	}
	return 1 + queue
}

func (s *steering) judge(a *auto, w Window) {
	if timedOut(w) {
		a.safe = w.InFlight
		a.probeAfterTimeouts(min(w.Limit, w.Peak), 0)
		return
	}
	if w.Samples == 0 {
		return
	}
	b, e := &a.baseline, estimateOf(w)
	if s.jolted(e) {
		s.deep, a.confirmed, a.wakeAt = true, 0, boundary(w.End, joltPeriod*b.latency())
	}
	if s.recent = s.recent.weighing(max(e.n, b.samplesFor(finestError))).extended(e); s.recent != e {
		b.noteSteady(w)
	}
	if s.fits(a, w) {
		a.safe = w.InFlight
		a.reopen(w, guardFactor*max(s.best, w.Limit)+slack+coupledSlack*b.coupling.strength())
		return
	}
	if b.suddenlyAbove(s.recent) {
		b.estimate, a.confirmed, a.wakeAt, a.capacity = s.recent, 0, 0, 0
	}

	limit, cause := s.next(a, w, e)
	if w.Rejected == 0 { // a limit that goes unused has no reason to grow
		limit, s.best = min(limit, w.Limit), min(s.best, max(w.Peak+1, 0.9*s.best))
	}
	s.best += max(min(limit, w.Peak+1)-s.best, 0) / 8
	if a.wakeAt == 0 {
		s.schedule(a, w)
	}

	aim, slowdown := a.aim(w.Limit), b.slowdown(s.recent)
	if (limit < squeezed*s.best || limit <= leastLimit) && slowdown > aim && s.recent.log-b.log > sigmas*b.noise(s.recent) &&
		(a.rule == nil || w.Limit < squeezed*s.best) {
		if slowdown > aim*(1+clearly+suddenSigmas*b.error(e.n)) {
			a.probe(&probing{above: s.recent, throughput: w.throughput()}, min(limit/aim, step*w.InFlight), CauseLatency)
			return
		}
		limit = max(limit, min(w.Limit, squeezed*s.best)) // until the routine probe
	}
	a.limit, a.cause = max(limit, leastLimit), cause
}

// jolted reports whether some of e's calls were far quicker than usual. That is
// the only trace that a shorter path leaves, as the queue at once takes up the slack.
func (s *steering) jolted(e estimate) bool {
	usual := math.Sqrt(s.recent.variance) * (joltSpread + 2*sigmas/math.Sqrt(e.n))
	return math.Sqrt(e.variance) > usual+tolerance && e.mean < joltMean*s.recent.mean
}

// next returns the limit for the round after w, whose latency was e.
func (s *steering) next(a *auto, w Window, e estimate) (float64, weir.Cause) {
	b := &a.baseline
	aim, slowdown := a.aim(w.Limit), b.slowdown(e)
	if slowdown < aim && b.slowdown(s.recent)-1 < (aim-1)/3 {
		s.roomy++
	} else {
		s.roomy = 0
		a.capacity = (3*cmp.Or(a.capacity, w.throughput()) + w.throughput()) / 4
	}

	limit, cause := w.Limit, CauseRoom
	if slowdown > aim {
		limit, cause = min(limit, w.Peak), CauseLatency // cut what is really admitted
	}
	if a.rule != nil {
		limit, cause = a.rule(Round{Limit: limit, Slowdown: max(slowdown, 1), Overloads: w.Overloads})
		limit = max(limit, 1)
	} else {
		// A noisy window moves the limit less, unless it is far off.
		off, err := math.Log(aim/slowdown), b.error(e.n)
		gain := max(1/(1+err*err/(halfGainError*halfGainError)), 1-suddenSigmas*err/math.Abs(off))
		limit *= math.Exp(gain * off)
		if s.roomy > 0 {
			limit *= boosts[min(s.roomy, len(boosts))-1]
		}
	}

	if w.busy {
		limit = max(limit, busyFloor(w.throughput(), b.latency()))
	}
	switch {
	case cause != CauseRoom:
		a.safe = min(a.safe, limit)
	case s.roomy > 0:
		limit = max(limit, min(safeJump*w.Limit, a.safe))
	}
	return limit, cause
}

// fits reports whether the load would need no limit.
func (s *steering) fits(a *auto, w Window) bool {
	s.offered, s.refused = s.offered+w.Admitted+w.Rejected, s.refused+w.Rejected
	s.length, s.idle = s.length+w.Length, s.idle+w.idle
	if s.length < fitsFor {
		return false
	}
	idled := s.idle > scale(s.length, leastIdle)
	b, n := &a.baseline, float64(s.offered)
	refused, load := float64(s.refused)/n, n*float64(b.latency())/float64(s.length)
	enough := n >= max(fitsCalls, fitsRounds*w.InFlight)
	if enough || refused > chanceRefusals {
		s.offered, s.refused, s.length, s.idle = 0, 0, 0, 0
	}
	if !enough {
		load *= 1 + sigmas/math.Sqrt(n)
	}
	unpressed, quick := enough && refused*w.Limit < strayRefusals, b.slowdown(s.recent)-1 < (a.aim(w.Limit)-1)/2
	switch {
	case load < fitsBelow/2*min(w.Limit, w.InFlight+1): // calls come in bunches
		return true
	case b.coupling.lumpy() && enough && refused < strayRefusals && quick:
		return true
	case b.coupling.strength() > 0.5:
		return unpressed || idled && refused < chanceRefusals && load < fitsBelow*w.Limit && n >= fitsCalls/4
	}
	// A member of a fleet may be unpressed only because the others make room for it.
	return unpressed && quick
}

func (s *steering) schedule(a *auto, w Window) {
	aim := a.aim(w.Limit)
	cost := scale(w.Length, max(1-s.depth(a)*aim, tolerance))
	longest := scale(a.baseline.latency(), longestPeriod*(1+3*a.baseline.coupling.strength()))
	period := min(scale(cost, 1/probeCost), longest>>max(2-a.confirmed, 0))
	period = max(period, leastRounds*w.Length)
	a.wakeAt = boundary(w.End+max(period/3, fitsFor), period)
}

// depth is the share of the limit that a routine probe keeps.
func (s *steering) depth(a *auto) float64 {
	switch {
	case s.deep:
		return step * step
	case a.confirmed < 2:
		return step
	}
	return a.dip(max(a.aim(a.limit), a.baseline.slowdown(s.recent)))
}

func (s *steering) wake(a *auto) {
	peak := max(s.peak, s.best)
	p := &probing{kind: routine, resume: a.limit, peak: peak, mayRaise: a.limit < sagged*peak && a.confirmed >= 2}
	a.enter(p, max(min(a.limit, 1.2*s.recent.inFlight)*s.depth(a), leastLimit), CauseProbe)
}
