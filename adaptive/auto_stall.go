package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// This file has the evidence that is left when few calls end, or none.

const (
	// Calls have stopped succeeding if fewer than one does for every failuresPerSuccess.
	failuresPerSuccess = 8
	// That must have gone on for longer than all but the share rareRun of runs of the usual failures.
	rareRun = 1e-6
	// So they have if none has for silentFor baselines, and at least leastSilence.
	silentFor, leastSilence = 20, 2 * time.Second
	// Arrivals are a flood from floodFactor times their usual rate, and its calls overdue after floodFor baselines.
	floodFactor, floodFor = 2.5, 4
	// A call that seems to be the first of a pile-up came before it with a chance of about misdated.
	// Chance seldom orders calls orderSigmas standard errors better than at random.
	misdated, orderSigmas = 0.1, 1.7
)

// inOrder reports whether the slow calls that have ended were the first to be admitted.
// In a queue they are, and on cores that thrash no later ones will ever end. Calls that
// are merely slower end in any order. It ranks each among all that have lasted as long,
// and sums the surprise of those ranks, as in Fisher's method.
func inOrder(set []*signal) bool {
	if s := set[0]; s == s.route.gaps || s.route.now-s.since < s.typical+leastWait || !couldQueue(math.Log(float64(s.route.now-s.since)/float64(s.typical)), inFlight(set)) {
		return false
	}
	var surprise, ended float64
	for _, s := range set {
		calls, piled, longest := span{s.since - s.typical, s.route.now}.of(s.Recent), 0, s.longest()
		for i, c := range calls {
			if !s.crowded(c) {
				piled = i + 1
			}
		}
		for i, c := range calls {
			// A call from before the pile counts only if the baseline cannot account for it.
			if c.Outcome == weir.Success && c.Took >= scale(s.typical, ripeFactor) && (i >= piled || s.trusted && c.Took >= longest) {
				before, after := lasted(calls[:i], c.Took, s.route.now), lasted(calls[i:], c.Took, s.route.now)
				surprise, ended = surprise-math.Log(misdated+(1-misdated)*(before+0.5)/(before+after)), ended+1
			}
		}
	}
	atRandom := 1 + misdated*math.Log(misdated)/(1-misdated)
	sigmas := orderSigmas
	if set[0].calls() < recentCalls { // the first calls of all are often quicker, for reasons of their own
		sigmas *= 1.5
	}
	return surprise > ended*atRandom+sigmas*math.Sqrt(ended)
}

// lasted counts the calls that took at least d, or have by now.
func lasted(calls []Call, d, now time.Duration) (n float64) {
	for _, c := range calls {
		if cmp.Or(c.Took, now-c.Start) >= d {
			n++
		}
	}
	return n
}

// flooded reports whether calls stopped ending just as far more of them began to come.
func flooded(set []*signal) bool {
	var offered, usual, overdue, ended float64
	for _, s := range set {
		r := s.route
		for _, c := range (span{s.since, r.now - floodFor*s.mean}).of(s.Recent) {
			if s.crowded(c) {
				overdue, ended = overdue+1, ended+float64(min(c.Took, 1))
			}
		}
		offered, usual = offered+float64(r.InFlight)*float64(s.mean)/float64(r.now-s.since), usual+s.usual
	}
	return set[0].trusted && !set[0].route.streamed && offered > floodFactor*usual && overdue >= firstSlack && ended*(failuresPerSuccess+1) < overdue
}

// timingOut reports whether r's calls have piled up and stopped succeeding, and the
// latest all took longer to fail than one should take to succeed.
func (r *watched) timingOut() bool {
	if r.timeouts < max(recentCalls, r.longestRun()) || r.excess() < 2*r.swing() || r.bottleneck != nil {
		return false
	}
	late := 0
	for i, c := range slices.Backward(r.Calls.Recent) {
		switch {
		case c.Outcome == weir.Success && c.Took > 0 && c.Took < r.calls.mean: // the others hang for reasons of their own
			return false
		case c.Outcome != weir.Overload:
		case r.calls.known() && c.Took <= max(r.calls.mean, min(firstCalls*r.calls.mean, 2*leastWait)),
			!r.calls.known() && (c.Took <= 2*leastWait || r.impatient(i)):
			return false
		default:
			if late++; late == roundCalls {
				return true
			}
		}
	}
	return false
}

// impatient reports whether the i'th recent call may have timed out only because its caller allowed
// too little. A timeout that all callers share would have struck the earlier calls first.
func (r *watched) impatient(i int) bool {
	calls := r.Calls.Recent
	took := calls[i].Took
	return r.now-calls[0].Start < took+min(2*took, leastSilence/2) || lasted(calls[:i], 2*took, r.now) > 0
}

// misjudged reports whether the timeouts that were cut before any call had succeeded
// have turned out to be callers who give up sooner than a call takes with no queue.
func (b *bottleneck) misjudged() bool {
	return b.usual() == 0 && sum(b.members, func(r *watched) float64 { return r.calls.here.failed - 2*r.calls.here.n }) > 0
}

// hung reports whether a pile-up that has stopped draining was no queue. Those of its
// calls that have ended were not much slower than usual, so the rest hang for reasons of their own.
func (b *bottleneck) hung() bool {
	if b.probe == nil || b.cause != CauseOverdue {
		return false
	}
	for s := range b.signals {
		if !s.collect(0, b.probe.pile.of(s.Recent)).unharmed(&s.profile, max(farRise, s.drift.reach())) {
			return false
		}
	}
	return true
}

// longestRun is more of r's calls than fail in a row by chance, given how many always do.
func (r *watched) longestRun() int {
	return int(math.Log(rareRun) / math.Log(min(r.calls.failedShare(), 0.9)))
}

// silent reports whether r's calls have kept coming as before, and long since stopped
// ending. A stream may have nothing to say, so streams never count as silent.
func (r *watched) silent() bool {
	silence, unanswered := r.now-r.answeredAt, float64(r.Admitted-r.Ended-r.waiting)
	return r.calls.trusted && !r.streamed && silence > max(silentFor*r.calls.mean, leastSilence) &&
		unanswered > mostSlack && unanswered*float64(r.calls.mean)/float64(silence) < 2*(r.calls.usual-1)
}

// abandoned reports whether most calls of a probe's step before timed out. The backend may still be working on them.
func (b *bottleneck) abandoned() bool {
	return sum(b.members, func(r *watched) float64 { return r.calls.above.timedOut - r.calls.above.served }) > 0
}
