package adaptive

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
	"github.com/weir/weir/internal/tally"
)

const (
	// A pile-up is cut to firstCut times the work being done: just under what keeps the backend full.
	firstCut = 0.85
	// Each further step keeps this share of the calls in flight.
	step = 2.0 / 3
	// With no baseline to go by, timeouts cut to blindCut of the calls in flight.
	blindCut = 1.0 / 16
	// Latency is back at the baseline only if it is known to this standard error.
	probeError = 0.1
	// probeMemory is how many probes the baseline averages over.
	probeMemory = 6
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
	routine, flat, gradual, taken bool

	kept, work float64
	// resume is the limit to go back to, as a multiple of the work, and least its floor.
	resume, least float64
}

// afterPileUp makes the first cut for the signals that have shown a queue.
func (b *bottleneck) afterPileUp(set []*signal, stalled bool) {
	if b.startFrom(set); stalled {
		b.probe.least = b.sum(func(r *watched) float64 { return r.calls.usual })
	}
	if aim := b.aim(b.work()); aim > 1+nestedQueue {
		b.limit = aim * b.work()
		b.resume()
		return
	}
	b.setLimit(min(max(firstCut*b.work(), min(roundCalls, b.probe.load/3)), step*b.probe.load), CauseOverdue)
}

// inDoubt tries whether signals that have long been slow get quicker with fewer in flight.
func (b *bottleneck) inDoubt(set []*signal) {
	b.startFrom(set)
	var served float64
	for _, s := range set { // a call that is pushed back counts for a whole latency
		if p := s.above; p.failed > 0 {
			b.probe.load += p.failed * s.mean.Seconds() / (s.before.to - s.before.from).Seconds() * (1 + float64(s.route.InFlight/sampledInFlight))
			served += s.usual
		}
	}
	b.setLimit(min(step*b.probe.load, cmp.Or(tally.OneIf(served > 0)*max(served, 2*b.work()), math.Inf(1))), CauseProbe)
}

// startFrom begins a probe, with the latest slow calls for the step before.
func (b *bottleneck) startFrom(set []*signal) {
	b.probe = &probe{work: max(b.work(), leastLimit), resume: b.aim(b.work())}
	for s := range b.signals {
		s.retest = false
		for _, calls := range s.thirds(0.3, b.now) {
			if len(calls) > 0 && s.slow {
				s.collect(s.here, calls, b.now)
				s.from, s.before = calls[0].Start, span{calls[0].Start, calls[len(calls)-1].Start + 1}
			}
		}
		if *s.above = *s.here; s.here.calls() > 0 && slices.Contains(set, s) {
			b.probe.load += math.Exp(s.here.meanLoad())
		}
	}
	b.probe.load = max(b.probe.load, 1)
	b.queue = span{set[0].since, b.now}
	b.evidence, b.capacity = evidenceOf(b, set[0]), b.work()
}

// afterTimeouts halves the limit while calls only time out. Nothing is learned from
// them, as they are all alike, and the work that they left may still be running.
func (b *bottleneck) afterTimeouts() {
	usual := b.sum(func(r *watched) float64 { return r.calls.usual })
	limit := b.limit / 2
	if b.evidence == nil {
		limit = max(usual, blindCut*b.inFlight())
		b.evidence = &evidence{signal: b.members[0].calls, inFlight: b.inFlight()}
	}
	b.probe = &probe{work: max(b.work(), leastLimit), queued: true, resume: b.aim(usual), least: usual}
	b.setLimit(max(limit, 1), CauseOverload)
}

// check begins a routine probe.
func (b *bottleneck) check() {
	b.peak = max(b.peak, b.limit*step)
	b.major = b.probeAt%roundPeriod(b.period()) == 0
	if b.confirmed < deepUntil {
		b.dip(max(deepDip/math.Exp(max(b.rise, 0)), 0.3), true)
	} else {
		b.dip(firstCut/b.aim(b.limit), true)
	}
}

// dip begins a probe from steering.
func (b *bottleneck) dip(keep float64, routine bool) {
	b.probe = &probe{work: max(b.work(), leastLimit), queued: true, routine: routine, kept: keep, resume: b.limit / max(b.work(), leastLimit)}
	if !routine {
		b.probe.resume = b.aim(b.limit)
	}
	b.stepDown(keep, CauseProbe)
}

func (b *bottleneck) load() float64 {
	if b.pressed() {
		return b.limit
	}
	return min(b.limit, max(b.peak, 1))
}

func (b *bottleneck) admitted() float64 {
	return b.sum(func(r *watched) float64 { return float64(r.Admitted) })
}

func (b *bottleneck) rejected() float64 {
	return b.sum(func(r *watched) float64 { return float64(r.Rejected) })
}

// pressed reports whether the present limit has refused any call.
func (b *bottleneck) pressed() bool { return b.rejected() > b.rejectedBefore }

func (b *bottleneck) stepDown(keep float64, cause weir.Cause) {
	for s := range b.signals {
		*s.above, s.before = *s.here, span{s.from, b.now - s.ripe()}
	}
	b.probe.load = b.load()
	b.setLimit(keep*b.probe.load, cause)
}

// explain ends the probe if this step accounts for the latency, or else takes another.
func (b *bottleneck) explain() {
	p := b.probe
	rise := b.against(func(s *signal) *profile { return &s.baseline })
	precise := b.noise() < probeError || b.now-b.start > fitsFor*b.byLoad(func(r *watched) time.Duration { return r.calls.ripe() })
	switch {
	case rise.Error == unknown && !b.known(), rise.Log < -lower-lowerSigmas*b.noise() && b.limit > 1:
		p.queued = true
		b.adopt(0)
		b.stepDown(lowStep, CauseProbe)
		return
	case !rise.Above(tolerance) && !precise && b.trusted(), p.routine && b.now-b.start < dipFor*b.latency():
		return
	case p.routine:
		best, high := b.best, rise.Log > max(2*tolerance, rise.Error)
		switch {
		case b.major && b.limit < sagged*b.best*p.kept && rise.Log > tolerance:
			b.adopt(1)
			b.confirmed, best = 1, max(best*sagged, b.limit/p.kept)
		case high:
			b.confirmed++
		default:
			b.adopt(probeMemory)
			b.raised, best = false, 0
			if rise.Log < -2*tolerance {
				b.confirmed = 0
			}
		}
		b.resume()
		b.best = max(best, b.best)
		return
	case rise.Log < max(2*tolerance, rise.Error) && b.trusted():
		b.splitSlow()
		if rise.Log > 2*tolerance {
			b.adopt(1)
		} else {
			b.adopt(probeMemory)
		}
		b.confirmed = firstConfirmed
		b.resume()
		return
	}

	if rise.Above(slowRise) {
		b.noteQueue(span{b.queue.to, b.now})
	}
	hidden := false
	for s := range b.signals {
		if len(s.Recent) > 0 && s.Recent[0].Start <= s.before.from && s.above.calls() > 0 { // more of them have ended by now
			s.collect(s.above, s.before.of(s.Recent), b.now)
		}
		hidden = hidden || s.above.timedOut*timeoutsPerSuccess > s.above.n && float64(s.here.typical()) > math.Exp(slowRise)*float64(s.typical)
	}
	fall := higher(b.compare(func(s *signal) compare.Rise { return s.above.worse(s.here) }))
	verdict := compare.Judge(fall, math.Log(p.load/b.load()))
	full := (b.served()-b.servedBefore)/(b.now-b.start).Seconds() > stillFull*b.throughput() && b.work() > 0
	if verdict == compare.Unsure && precise {
		verdict = compare.Judge(compare.Rise{Log: fall.Log}, math.Log(p.load/b.load()))
	}
	switch {
	case p.load == 0, hidden, fall.Error == unknown, verdict == compare.NoQueue && (full && fall.Log > 0 || fall.Below(0)):
		verdict = compare.Queue
	case verdict == compare.Queue, verdict == compare.NoQueue && fall.Log > fellSigmas*fall.Error+tolerance:
		p.queued, verdict = true, compare.Queue
	}
	if b.awaited() {
		b.restart()
		return
	}

	p.queued = p.queued || p.taken
	switch {
	case verdict != compare.Queue && p.queued && b.limit < smallLimit && b.now-b.heldAt < smallPatience*b.latency():
	case verdict == compare.Unsure && !precise, verdict != compare.Queue && p.queued && !precise && b.noise() > raiseError:
	case verdict == compare.Queue && b.limit > leastLimit:
		keep := step
		if fall.Log > math.Log(p.load/b.load())*fullFall && p.load > 0 {
			keep = clamp(math.Exp(-rise.Log), max(step*step, min(1/b.limit, step)), step)
		}
		b.stepDown(keep, CauseProbe)
	case p.queued:
		p.flat = true
		b.splitSlow()
		for s := range b.signals {
			if s.above.calls() > 0 && fall.Log < fall.Error {
				s.here.merge(s.above, s.here.calls()*tally.OneIf(fall.Log > -fall.Error))
				s.from = s.before.from
			}
		}
		b.adopt(0)
		b.raised = true
		b.resume()
	default:
		for s := range b.signals {
			s.route.queuedUntil = 0
			if s.retest = p.gradual; s.retest {
				s.route.harmless, s.route.harmlessUntil = 2*math.Exp(s.above.meanLoad()), b.now+2*standingPeriod*s.mean
				continue
			}
			s.route.harmless = 2 * max(math.Exp(s.above.meanLoad()), s.route.harmless)
			s.route.noteTrouble(s, b.now)
			if s.here.calls() < firstCalls {
				s.forget(s.from)
			} else {
				s.learn(s.here, 0)
			}
			s.route.harmlessUntil = b.now + harmlessFor*s.mean
		}
		b.lift()
	}
}

// adopt takes the round's calls to have met no queue.
func (b *bottleneck) adopt(memory float64) {
	far := math.Abs(b.against(baselineOf).Log) > farRise
	if b.confirmed++; memory == 0 {
		b.confirmed = 0
	}
	for _, r := range b.members {
		for s := range b.allSignals(r) {
			switch n := s.here.calls(); {
			case n < firstCalls && memory == 0 && far:
				s.forget(s.from)
			case n > 0:
				keep := memory * max(n, roundCalls)
				if memory == 0 && n < roundCalls && !far {
					keep = 2 * roundCalls
				}
				replaced := s.learn(s.here, keep)
				s.learnedTo, s.draftTo, s.draft = s.from, b.now-s.ripe(), replaced || keep == 0
				s.restart(b.now, b.now)
				s.trusted = s.trusted || memory == 0 && b.probe != nil && b.probe.flat
				if replaced && n >= roundCalls {
					b.confirmed, r.capacity = 0, 0
				}
			}
		}
	}
}

// resume goes back to steering.
func (b *bottleneck) resume() {
	p := b.probe
	limit := max(min(p.resume*b.work(), mostJump*b.limit*max(b.work()/p.work, 1)), p.least, b.limit)
	if p.routine {
		limit = max(min(limit, routineJump*p.resume*p.work), b.limit)
		b.capacity *= b.work() / p.work
	}
	b.setLimit(limit, CauseRoom)
	b.probe, b.best, b.probeAt = nil, limit, b.nextProbe()
	if !p.routine {
		b.recent = 1 + (b.aim(limit)-1)/2
		b.capacity = b.work()
	}
}

// nextProbe returns the time for a routine probe. It is a round time, a multiple of
// a power of two, so the members of a fleet pick the same ones without talking. Only
// a dip that they make together drains a queue that they share.
func (b *bottleneck) nextProbe() time.Duration {
	return boundary(b.now, max(b.period()>>max(periodSteps-b.confirmed, 0), 10*leastWait))
}

// period goes by the latency that the calls have now, on which a fleet agrees
// even if its baselines do not.
func (b *bottleneck) period() time.Duration {
	return max(scale(b.lag(), longestPeriod*clamp(b.recent, 1, 4)), 10*leastWait)
}

func roundPeriod(d time.Duration) time.Duration { return 1 << int(math.Log2(float64(d))+0.5) }

func boundary(now, period time.Duration) time.Duration {
	period = roundPeriod(period)
	return ((now+period/4)/period + 1) * period
}
