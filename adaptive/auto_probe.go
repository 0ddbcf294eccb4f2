package adaptive

import (
	"math"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/compare"
)

const (
	// Each step of a probe keeps this share of the calls in flight.
	step = 2.0 / 3
	// A step is measured until it has this standard error, if nothing is clear before that.
	probeError = 0.1
	// The baseline is not raised on a step with a standard error over raiseError.
	raiseError = 0.17
	// A fall in log latency of provenFall is more than latency drifts by during a probe.
	provenFall = 0.5
	// After a probe that bought nothing, a queue that grows slowly gets no other for restFactor times as long.
	restFactor = 30
	// Latency that is left up to fleetRise after a steep pile-up may be a queue that the rest of a fleet has yet to cut.
	fleetRise = 1.2
)

// A probeKind is what a probe began with.
type probeKind uint8

const (
	ofPile    probeKind = iota // calls piled up
	ofDoubt                    // calls have long been slow or failing, and nothing shows why
	ofRelapse                  // calls time out, or steering's cuts have not helped
	ofRoutine                  // nothing was wrong
	ofRoom                     // far less work is getting done than before
)

// A probe steps the limit down until latency is explained: either it is back at the
// baseline, or it has stopped falling and is the new baseline. One ofRoom steps it up instead.
type probe struct {
	kind probeKind
	// pile is when the calls of a pile-up were admitted, and steep reports that it formed
	// within a few latencies. The rest of a fleet is then about to cut too.
	pile  span
	steep bool
	// together reports that all of a fleet are making this routine probe.
	together bool

	// cut is the limit that it began with.
	cut float64
	// load is the number in flight at the step before, or zero if there was none.
	load float64
	// queued reports that a queue has been seen to shorten, and level that this round repeats the last step.
	queued, level bool
	// resume is the limit to go back to if the work is still the same, and least its floor.
	resume, work, least float64
	// full, unless it is zero, is a number in flight at which calls would still queue. The work cannot be more.
	full float64
}

func (b *bottleneck) startProbe(p probe) {
	if p.work = b.work(); p.resume == 0 {
		p.resume = b.aim(p.work) * p.work
	}
	b.probe = &p
}

// startFrom takes the calls admitted in a span for the probe's step before.
func (b *bottleneck) startFrom(before span) {
	for s := range b.signals {
		s.before = before
		s.above.fill(before.of(s.Recent), b.now, s.prompt)
	}
	b.probe.load = b.met(func(s *signal) *profile { return &s.above })
}

// met is the number in flight that some calls of each route met.
func (b *bottleneck) met(calls func(*signal) *profile) float64 {
	load := 1.0
	for s := range b.signals {
		if p := calls(s); s == s.route.calls && p.calls() > 0 {
			load += math.Exp(p.meanLoad()) - 1
		}
	}
	return load
}

// stepBy multiplies the calls in flight by keep.
func (b *bottleneck) stepBy(keep float64) {
	for s := range b.signals {
		s.above, s.before = s.here, s.admitted()
	}
	b.probe.load, b.probe.level = b.load(), keep == 1
	b.setLimit(keep*b.probe.load, CauseProbe)
}

// explain ends the probe if this step accounts for the latency, or else takes another.
func (b *bottleneck) explain() {
	p, rise, noise := b.probe, b.rise(), b.noise()
	precise := noise < probeError || b.now-b.start > standingFor*b.ripe() ||
		sum(b.members, func(r *watched) float64 { return r.calls.here.calls() }) > chanceCalls // rare routes would never be
	trusted := p.kind == ofRoutine || b.trusted()
	switch {
	case p.kind == ofRoom:
		b.explainRoom(precise)
	case b.misjudged():
		b.giveUp()
	case rise.Error == unknown && !slices.ContainsFunc(b.members, func(r *watched) bool { return r.calls.known() }),
		compare.Rise{Log: rise.Log, Error: noise}.Below(-tolerance) && b.limit > 1: // the baseline held a queue
		b.fall()
		p.queued = true
		b.adopt(1)
		b.confirmed = 0
		b.stepBy(step * firstCut)
	case trusted && p.kind == ofPile && rise.Log < slowRise-tolerance && rise.Below(farRise): // steering will do the rest
		b.fall()
		b.splitSlow()
		b.confirmed = 1
		b.resume()
	case p.kind == ofDoubt && !p.queued:
		b.compareSteps(rise, precise)
	case trusted && !precise && !rise.Above(tolerance), p.kind == ofRoutine && (b.now-b.start < 2*b.latency() || !precise):
	case p.kind == ofRoutine:
		b.endCheck(rise)
	case trusted && atBaseline(rise):
		b.confirm(rise)
	case rise.Error != unknown && !couldQueue(rise.Log, max(sum(b.members, func(r *watched) float64 { return float64(r.found) }), mostSlack)):
		b.giveUp()
	case b.awaited():
		b.restart()
	default:
		b.compareSteps(rise, precise)
	}
}

func atBaseline(rise compare.Rise) bool { return rise.Log < clamp(rise.Error, 2*tolerance, slowRise) }

// trusted reports whether most of the round's calls have a baseline that can be trusted.
func (b *bottleneck) trusted() bool {
	return sum(b.members, func(r *watched) float64 {
		if r.calls.trusted {
			return r.calls.here.calls()
		}
		return -r.calls.here.calls()
	}) > 0
}

// compareSteps tells a queue from slower calls, by whether latency has fallen since the step before.
func (b *bottleneck) compareSteps(rise compare.Rise, precise bool) {
	p, fall := b.probe, b.fall()
	if rise.Above(slowRise) {
		b.noteQueue(span{b.queue.to, b.now})
	}
	// While the backend is full, latency falls in step with the load.
	load := math.Log(p.load / b.load())
	fell, full := clearly(fall), !fall.Below(load-tolerance) || fall.Log > step*load
	switch p.queued = p.queued || fell; {
	case b.limit > leastLimit && (fell && full && load > tolerance || fall.Error == unknown || fall.Below(0)):
		keep := step
		if p.load > 0 && fall.Log > firstCut*load { // the queue is likely to be all of the rise
			keep = clamp(math.Exp(-rise.Log), max(step*step, min(1/b.limit, step)), step)
		}
		b.stepBy(keep)
	case !precise && (full && !p.level || p.queued && b.noise() > raiseError):
	case fell && p.level, !p.level && (p.queued || p.steep || b.abandoned()): // a fleet may still be cutting, or abandoned work draining
		b.stepBy(1)
	case p.kind == ofPile && b.trusted() && (b.proven && rise.Log < provenFall || !b.proven && p.steep && rise.Log < fleetRise):
		b.splitSlow()
		b.resume()
	case p.queued && b.proven:
		b.replaceBaseline(rise, fall)
	default:
		b.giveUp()
	}
}

// fall returns how much better the round's calls fared than those of the step before,
// and notes what that shows of the backend.
func (b *bottleneck) fall() compare.Rise {
	for s := range b.signals {
		if len(s.Recent) > 0 && s.Recent[0].Start <= s.before.from && s.above.calls() > 0 { // more of them have ended by now
			s.above.fill(s.before.of(s.Recent), b.now, s.prompt)
		}
	}
	p, fall := b.probe, b.compare(func(s *signal) compare.Rise { return s.above.worse(&s.here) })
	if clearly(fall) && !p.level && p.kind == ofPile {
		b.proven = b.proven || p.full > 0 // a second fall is no drift either
		p.full = p.load * math.Exp(-fall.Log/2)
	}
	least := fall.Log - 1.5*fall.Error // on cores that thrash, the fall can come a step late
	b.proven = b.proven || !p.level && least > provenFall || least > beyondDrift
	return fall
}

func clearly(fall compare.Rise) bool { return fall.Log > 2*fall.Error+tolerance }

// confirm ends a probe that has found the baseline as it was.
func (b *bottleneck) confirm(rise compare.Rise) {
	b.fall()
	b.splitSlow()
	if b.confirmed++; rise.Log < -2*tolerance {
		b.confirmed = 0
	}
	if b.raised {
		b.adopt(1)
	} else {
		b.adopt(checkMemory)
	}
	b.raised = b.raised && (!b.probe.together || b.confirmed == 0)
	b.resume()
}

// replaceBaseline ends a probe that has drained a queue, and found latency level elsewhere than it was.
func (b *bottleneck) replaceBaseline(rise, fall compare.Rise) {
	b.splitSlow()
	for s := range b.signals {
		if s.trusted = true; s.above.calls() > 0 && !differs(fall) {
			s.here.merge(&s.above, math.Inf(1))
			s.from = s.before.from
		}
	}
	b.adopt(0)
	b.confirmed, b.raised = 0, b.raised || rise.Log > 0
	b.resume()
	if rise.Log > fleetRise { // the throughput was measured before many such slow calls could end
		b.search()
	}
}

// giveUp lifts a limit that has not helped, and takes the round's latency for the baseline.
func (b *bottleneck) giveUp() {
	for s := range b.signals {
		s.acceptTrouble(&s.here, s.admitted())
		s.route.excuse(float64(s.route.found))
		s.route.restUntil = b.now + restFactor*min(b.now-b.heldAt, standingFor*b.latency())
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
	if share := p.full / b.work(); share > 0 && share < 1 { // quick calls end first, and flatter the throughput
		for _, r := range b.members {
			r.throughput, r.open = r.throughput*share, r.open*share
		}
	}
	change := b.work() / p.work
	limit := max(p.resume*change, p.least, b.limit)
	if b.capacity *= change; p.kind != ofRoutine {
		b.capacity, b.recent = b.work(), (1+b.aim(limit))/2
		if p.kind != ofRelapse || b.confirmed == 0 {
			for _, r := range b.members {
				b.forget(r)
			}
		}
		if b.searching = false; limit == p.least {
			b.search()
		}
	}
	b.best = limit
	b.steerFrom(limit, CauseRoom)
}

func (b *bottleneck) steerFrom(limit float64, cause weir.Cause) {
	b.setLimit(limit, cause)
	b.probe, b.rejectedByProbe = nil, b.rejected
	b.scheduleCheck()
}
