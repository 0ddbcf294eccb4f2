package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir/internal/compare"
)

const (
	// Slow calls stand once they have lasted for standingFor latencies and standingCalls calls.
	// Only after chanceCalls is a queue that does not grow more than a run of bad luck.
	standingFor, standingCalls, chanceCalls = 16, 48, 250
	// Under random arrivals the log of the number in flight swings by about 1.6 over
	// its square root. Under leastSwing, something holds it.
	leastSwing = 0.6
	// With mostFailing more of the calls failing, there are too few others to tell anything.
	mostFailing = 0.3
	// A queue drains if one call in drainShare finds it empty.
	drainShare = 40
)

// settle decides about calls that are slow without piling up.
func (s *signal) settle() {
	r, length := s.route, s.route.now-s.since
	calls := s.stretch().of(s.Recent)
	switch {
	case s.cutAt != never && r.now < s.cutAt:
	case s.cutAt != never:
		if s.cutAt = never; r.excess() > r.chance/2 {
			r.cut(r.slowLike(s), pileUp{})
		}
	case len(calls) < 2*recentCalls:
	case r.excess() > r.chance/2 && r.now < r.overloadedUntil && s.Mean-s.mean > leastWait && !s.drains(calls) && !s.drifted():
		s.cutAt = boundary(r.now, 2*s.mean)
	case length < scale(standingFor*max(s.mean, leastWait), 1+2*r.nested()):
	case r.now > r.restUntil && r.excess() > r.chance && len(calls) >= chanceCalls/2 && !s.drains(calls) && growing([]*signal{s}) && !s.drifted():
		s.cutAt = boundary(r.now, standingFor*s.mean)
	case len(calls) >= standingCalls && length >= s.standingTime():
		s.stand(calls)
	}
}

// standingTime is how long s must have been slow for a queue to have shown by now.
func (s *signal) standingTime() time.Duration {
	if r := s.route; r.completed()-s.completed < 4*r.Streams { // the number of streams is slow to change
		return memory * s.ripe()
	}
	if s.trusted && s.rise.Log < farRise { // it may be a queue that the rest of a fleet is holding
		return 4 * standingFor * s.ripe()
	}
	return standingFor * s.ripe()
}

// stand decides about calls that have long been slow. The number in flight swings by
// chance, which is an experiment too. If that shows no queue, this latency is the
// new baseline. If it cannot tell, as when a fixed number of callers each wait for
// their answer, a probe must.
func (s *signal) stand(calls []Call) {
	r, thirds := s.route, s.thirds()
	early, late := s.collect(0, thirds[0]), s.collect(1, thirds[2])
	failing, middle, wait := late.failing(&s.profile), math.Exp(late.meanLoad()), s.wait(late)
	if moved := late.slower(early); failing < mostFailing && (len(calls) < chanceCalls && differs(moved) ||
		r.now-s.since < standingFor*early.median() || late.served*endedShare < late.n) {
		return
	}

	few, many := s.split(calls[len(calls)/3:], middle)
	swing := math.Abs(many.meanLoad() - few.meanLoad())
	verdict := compare.Judge(many.worse(few), swing)
	pinned := middle > 2 && (few.calls()*many.calls() == 0 || swing*math.Sqrt(middle) < leastSwing) && float64(r.completed()-s.completed) > standingFor*middle
	switch {
	case failing > mostFailing, failing > tolerance && verdict != compare.NoQueue:
		r.holdSlow(r.slowLike(s)).inDoubt()
	case wait < leastWait, len(calls) >= chanceCalls && s.drains(calls), verdict != compare.Queue && !pinned:
		lately := s.stretch()
		lately.from += (lately.to - lately.from) / 2
		s.acceptTrouble(s.collect(0, lately.of(s.Recent)), lately)
	case len(calls) < chanceCalls:
	case pinned:
		r.holdSlow(r.slowLike(s)).inDoubt()
	case r.now > r.restUntil && r.excess() > r.chance:
		s.cutAt = boundary(r.now, standingFor*s.mean)
	}
}

// drains reports whether the later calls still often found no other in flight, and were
// the quicker for it. Such a queue comes and goes at a small backend, and is no overload.
func (s *signal) drains(calls []Call) bool {
	alone, others := s.split(calls[len(calls)/2:], 1)
	return alone.calls()*drainShare > others.calls() && others.slower(alone).Above(memberRise)
}

func differs(r compare.Rise) bool { return r.Above(2*tolerance) || r.Below(-2*tolerance) }
