package adaptive

import (
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/compare"
)

const (
	// A pile-up is cut to firstCut times the work being done: just under what keeps the backend full.
	firstCut      = 0.85
	nearRise      = 0.25
	helpSigmas    = 2.0
	lowestOn      = 0
	raiseTogether = 1
	calmSteps     = 0
	timeoutKeep   = 0.5
	timeoutMost   = 8
	stalledRoomy  = 0
	fellSigmas    = 2.0
	fullShare2    = 0.7
	// Each further step keeps this share of the calls in flight.
	step = 2.0 / 3
	// With no baseline to go by, timeouts cut to blindCut of the calls in flight.
	blindCut = 1.0 / 16
	// A step is measured until it has this standard error, if nothing is clear before that.
	probeError = 0.1
	// The baseline is never raised on a step with a standard error over raiseError.
	raiseError = 0.17
	// The baseline averages over probeMemory probes.
	probeMemory = 12
	// mostJump bounds the limit after a probe, as a multiple of the probe's. The
	// throughput of a fleet's member can be far more than its share.
	mostJump = 3.0
	// Routine probes come probePeriod latencies apart. After the baseline has changed
	// they come sooner, and the time doubles periodSteps times.
	probePeriod, periodSteps = 150, 2
	// Once the limit has sagged to this share of its best, a routine probe may raise the baseline.
	sagged = 0.85
)

// A probe steps the limit down until latency is explained: either it is back at the
// baseline, or it has stopped falling and is the new baseline.
type probe struct {
	// load is the number in flight at the step before, or zero if there was none.
	load float64
	// queued reports that a queue has been seen to shorten.
	queued bool
	// routine reports that nothing was wrong. It may then lower the baseline but not
	// raise it, since the rest of a fleet may be holding the queue.
	routine bool
	// sagging lifts that rule, if the limit has sunk in vain and all of a fleet are dipping now.
	together, first bool
	// patient asks for latency to stay level for one more round, by when the rest of a
	// fleet will have cut too. It is level once it has been so for the first.
	patient, level bool
	// lowest is the least that the rise has surely been at any step.
	lowest float64
	// resume is the limit to go back to if the work is still the same, and least its floor.
	resume, work, least float64
}

func (b *bottleneck) startProbe(p probe) {
	if p.work, p.lowest = b.work(), unknown; !p.routine {
		p.resume = b.aim(p.work) * p.work
	}
	b.probe = &p
}

// holdSlow begins a probe of slow signals' routes, with their latest calls for the step before.
func (a *auto) holdSlow(set []*signal) *bottleneck {
	b := a.hold(nil)
	for _, s := range set {
		b.add(s.route)
	}
	b.startProbe(probe{first: true})
	for s := range b.signals {

		if late := s.thirds(slowRise)[2]; len(late) > 0 && s.slow {
			s.before = span{late[0].Start, b.now + 1}
			s.pile = s.before
			s.above.fill(s.before.of(s.Recent), b.now, s.prompt)
		}
		if slices.Contains(set, s) {
			b.probe.load += math.Exp(s.above.meanLoad())
		}
	}
	b.evidence, b.capacity, b.queue = evidenceOf(b, set), b.work(), span{set[0].since, b.now}
	return b
}

// afterPileUp makes the first cut. It leaves enough in flight to learn from quickly.
func (b *bottleneck) afterPileUp(found pileUp) {
	p := b.probe
	if p.patient = found.grew; found.stalled {
		p.least = b.usual()
	}
	if b.aim(p.work) > 1+nestedQueue { // a deep cut would fail requests that have begun
		b.limit = p.resume
		b.resume()
		return
	}
	b.setLimit(min(max(firstCut*p.work, min(roundCalls, p.load/3)), step*p.load), CauseOverdue)
}

// inDoubt tries whether calls that have long been slow or failing do better with fewer in flight.
func (b *bottleneck) inDoubt() {
	p, most := b.probe, math.Inf(1)
	p.first = false
	for s := range b.signals {
		if s.above.failed > 0 { // under a limit, a call that is pushed back counts for a whole latency
			p.load += s.above.failed * float64(1+s.route.InFlight/sampledInFlight) * float64(s.mean) / float64(s.before.to-s.before.from)
			most = max(b.usual(), 2*p.work)
		}
	}
	b.setLimit(min(step*p.load, most), CauseProbe)
}

// afterTimeouts halves the limit while calls only time out or are pushed back. Nothing is
// learned from them, as they are all alike, and the work that they left may still be running.
func (b *bottleneck) afterTimeouts() {
	limit := b.limit * timeoutKeep
	if b.evidence == nil {
		limit = max(b.usual(), blindCut*b.inFlight())
		b.evidence = &evidence{signal: b.members[0].calls, inFlight: b.inFlight()}
	}
	b.startProbe(probe{queued: true, least: b.usual()})
	b.setLimit(max(min(limit, timeoutMost), 1), CauseOverload)
}

// check begins a probe at its round time. It dips just below what keeps the backend
// full, or well below that if the baseline is new.
func (b *bottleneck) check() {
	keep := firstCut / b.aim(b.limit)
	if b.confirmed == 0 {
		keep = max(step/math.Exp(max(b.recentRise, 0)), step*step*step)
	}
	b.peak = max(b.peak, step*b.limit)
	together := b.probeAt%roundPeriod(b.period()) == 0
	if together && b.raised {
		keep = min(keep, waryKeep)
	}
	b.startProbe(probe{together: together, queued: true, routine: true, resume: b.limit})
	b.stepDown(keep)
}

func (b *bottleneck) stepDown(keep float64) {
	for s := range b.signals {
		s.above, s.before = s.here, s.admitted()
	}
	b.probe.load = b.load()
	b.setLimit(keep*b.probe.load, CauseProbe)
}

// explain ends the probe if this step accounts for the latency, or else takes another.
func (b *bottleneck) explain() {
	p, rise, noise := b.probe, b.rise(), b.noise()
	precise := noise < probeError || b.now-b.start > standingFor*b.ripe()
	trusted := p.routine || sum(b.members, func(r *watched) float64 {
		if r.calls.trusted {
			return float64(r.InFlight + 1)
		}
		return -float64(r.InFlight + 1)
	}) > 0
	switch {
	case rise.Error == unknown && !slices.ContainsFunc(b.members, func(r *watched) bool { return r.calls.known() }),
		compare.Rise{Log: rise.Log, Error: noise}.Below(-tolerance) && b.limit > 1:
		p.queued = true
		b.adopt(1)
		b.confirmed = 0
		b.stepDown(step * firstCut)

	case trusted && p.first && rise.Log < nearRise && rise.Below(farRise):
		b.splitSlow()
		b.confirmed = 1
		b.resume()
	case !p.first && !p.queued && p.load > 0:
		b.compareSteps(rise, precise)
	case trusted && !precise && !rise.Above(tolerance), p.routine && b.now-b.start < 2*b.latency():
	case trusted && rise.Log < max(2*tolerance, rise.Error),
		p.routine && rise.Log < slowRise && b.members[0].calls.calls() < 2*trustedCalls: // a young baseline may be low by chance
		b.splitSlow()
		if b.confirmed++; rise.Log < -2*tolerance {
			b.confirmed = 0
		} else if b.cause == CauseOverdue {
			b.confirmed = 1
		}
		b.adopt(probeMemory)
		b.resume()
	case p.together && (raiseTogether == 1 || raiseTogether == 2 && p.resume < sagged*b.best):
		b.adopt(1)
		b.confirmed = 1
		b.resume()
	case p.routine:
		best := b.best
		b.confirmed++
		b.resume()
		b.best = best
	case rise.Error != unknown && !couldQueue(rise.Log, max(sum(b.members, func(r *watched) float64 { return float64(r.found) }), mostSlack)):
		b.giveUp()
	case b.awaited():
		b.restart()
	default:
		b.compareSteps(rise, precise)
	}
}

// compareSteps tells a queue from slower calls, by whether latency has fallen since the step before.
func (b *bottleneck) compareSteps(rise compare.Rise, precise bool) {
	p, hidden := b.probe, false
	if p.lowest = min(p.lowest, rise.Log+rise.Error); rise.Above(slowRise) {
		b.noteQueue(span{b.queue.to, b.now})
	}
	for s := range b.signals {
		if len(s.Recent) > 0 && s.Recent[0].Start <= s.before.from && s.above.calls() > 0 { // more of them have ended by now
			s.above.fill(s.before.of(s.Recent), b.now, s.prompt)
		}
		// Timeouts cut latency short, and the work that they leave may be a queue of its own.
		hidden = hidden || s.above.timedOut*failuresPerSuccess > s.above.n && s.here.median() > scale(s.typical, 1+slowRise)
	}
	fall, load := b.compare(func(s *signal) compare.Rise { return s.above.worse(&s.here) }), math.Log(p.load/b.load())

	fell := fall.Log > fellSigmas*fall.Error+tolerance
	full := !fall.Below(load - tolerance)
	switch p.queued = p.queued || fell; {
	case b.limit > leastLimit && (fell && (full || fall.Log > fullShare2*load) && load > tolerance || hidden || fall.Error == unknown || fall.Below(0)):
		p.level = false
		keep := step
		if p.load > 0 && fall.Log > firstCut*load { // it fell in step, so the queue is likely to be all of the rise
			keep = clamp(math.Exp(-rise.Log), max(step*step, min(1/b.limit, step)), step)
		}
		b.stepDown(keep)
	case !precise && (full && !p.level || p.queued && b.noise() > raiseError):
	case fell && p.level, !p.level && (p.patient || p.queued || rise.Log < 2*farRise && b.cause == CauseOverdue):
		p.level = true
		b.stepDown(1)
	case lowestOn > 0 && p.lowest < slowRise && p.queued && b.members[0].calls.trusted: // others have filled the queue again since
		b.resume()
	case p.queued && b.helped():
		b.splitSlow()
		for s := range b.signals {
			if s.trusted = true; s.above.calls() > 0 && !differs(fall) {
				s.here.merge(&s.above, math.Inf(1))
				s.from = s.before.from
			}
		}
		b.raised = rise.Log > 0
		b.adopt(0)
		b.confirmed = 0
		b.resume()
	default:
		b.giveUp()
	}
}

func (b *bottleneck) helped() bool {
	fall := b.compare(func(s *signal) compare.Rise {
		if len(s.Recent) == 0 || s.Recent[0].Start > s.pile.from {
			return compare.Rise{Error: unknown}
		}
		return s.collect(0, s.pile.of(s.Recent)).worse(s.collect(1, span{s.before.from, s.admitted().to}.of(s.Recent)))
	})
	return !b.probe.first || fall.Error == unknown || fall.Log > helpSigmas*fall.Error+tolerance
}

// giveUp lifts a limit that has not helped, and takes the round's latency for the baseline.
func (b *bottleneck) giveUp() {
	for s := range b.signals {
		s.acceptTrouble(&s.here, s.admitted())
		s.route.excuse(float64(s.route.found))
	}
	b.lift()
}

// adopt takes the round's calls to have met no queue, and weighs them against so many
// rounds of the baseline. A route that had too few to go by starts afresh if the others
// have changed a lot.
func (b *bottleneck) adopt(rounds float64) {
	far := math.Abs(b.rise().Log) > farRise
	for _, r := range b.members {
		for s := range r.signals {
			switch n := s.here.calls(); {
			case n < firstCalls && far:
				s.adopt(new(profile), span{s.from, s.from}, 0)
			case n >= roundCalls:
				if s.adopt(&s.here, s.admitted(), rounds*n) {
					b.confirmed = 0
				}
			case n > 0:
				s.adopt(&s.here, s.admitted(), max(rounds, 2)*roundCalls)
			}
		}
	}
}

// resume goes back to steering.
func (b *bottleneck) resume() {
	p := b.probe
	if p.together {
		b.raised = false
	}
	change := b.work() / p.work
	limit := max(min(p.resume*change, mostJump*b.limit*max(change, 1)), p.least, b.limit)
	if b.capacity *= change; !p.routine {
		b.capacity, b.recent = b.work(), (1+b.aim(limit))/2
		if stalledRoomy > 0 && limit == p.least {
			b.roomy, b.recent = stalledRoomy, 1
		}
	}
	b.setLimit(limit, CauseRoom)
	b.probe, b.best, b.probeAt = nil, limit, boundary(b.now, max(b.period()<<calmSteps>>max(periodSteps+calmSteps-b.confirmed, 0), 10*leastWait))
}

// period is the longest time between routine probes. It goes by the latency that
// calls have now, on which a fleet agrees even if its baselines do not.
func (b *bottleneck) period() time.Duration {
	return max(scale(b.lag(), probePeriod*clamp(b.recent, 1, 4)), 10*leastWait)
}
