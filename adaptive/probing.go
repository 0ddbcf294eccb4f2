package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// drainTo is the share of throughput × baseline that a pile-up is cut to:
	// by Little's law, just under what keeps the backend full.
	drainTo = 0.9
	// unsureCut is the deepest first cut while the baseline may be far too low.
	unsureCut = 1.0 / 16
	// drainSamples is enough calls to say how fast a pile-up drains.
	drainSamples = 8
	// Each step down keeps this share of the calls in flight.
	step = 2.0 / 3
	// A level is measured until its standard error is one part in resolution of
	// the rise that is to be explained, or finestError.
	resolution, finestError = 4, 0.07
	// So many calls and cohorts must agree before the baseline rises. By then the rest of a
	// fleet has cut too, and a shared queue would be falling.
	raiseSamples, raiseCohorts = 40, 3
	// If more than one call in fewAbandoned times out, their work may hide a queue.
	fewAbandoned = 100
	// Far below what kept the backend full, there can be no queue.
	farBelow = 0.3
	// probeMemory is how many probes the baseline averages over.
	probeMemory = 8
	// mostJump bounds the limit after a probe, as a multiple of the probe's. The
	// throughput of a fleet's member can be far more than its share.
	mostJump = 3.5
)

// A probeKind is why a probe began.
type probeKind uint8

const (
	pileUp  probeKind = iota // calls piled up or timed out, or cuts did not help
	doubt                    // calls were slow, but nothing was being refused
	routine                  // it was time
)

// probing steps the limit down until latency is explained: either it is back at
// the baseline, or it has stopped falling and is the new baseline.
type probing struct {
	kind probeKind
	// here is the latency at this step, and above that at the one before, which is
	// almost always the higher.
	here, above estimate
	// doubted is the latency that began a probe of that kind.
	doubted estimate
	// throughput is what the backend managed while it was full.
	throughput float64
	// resume is the limit to go back to after a routine probe, which may raise
	// the baseline only if mayRaise, and passes on steering's peak if it does not.
	resume, peak float64
	mayRaise     bool
	// blind means that timeouts have hidden what the backend can do.
	blind bool
	// rose means that a step up has been tried.
	rose bool

	// Of a pile-up, from when its calls began to end until one more is admitted:
	draining  bool
	drained   int
	drainFor  time.Duration
	usualRate float64 // of arrivals before it
}

func (a *auto) probe(p *probing, limit float64, cause weir.Cause) {
	a.enter(p, max(limit, min(a.limit, 1)), cause)
}

func (a *auto) probeAfterPileUp(al alarm, usualRate float64, cause weir.Cause) {
	limit := drainTo * al.throughput * a.baseline.latency().Seconds()
	if !a.baseline.trusted() {
		limit = max(limit, unsureCut*al.inFlight)
	}
	a.confirmed = 0
	a.probe(&probing{throughput: al.throughput, draining: true, usualRate: usualRate}, limit, cause)
}

func (a *auto) probeAfterTimeouts(inFlight, throughput float64) {
	a.confirmed = 0
	a.probe(&probing{throughput: throughput, blind: true}, inFlight/2, CauseOverload)
}

// dip is the share of the calls in flight to keep, so that a queue at the given
// slowdown would empty by a margin that cohorts like the last can show.
func (a *auto) dip(slowdown float64) float64 {
	return max(math.Exp(-2*tolerance-suddenSigmas*a.baseline.error(a.baseline.lastSize))/slowdown, step)
}

func (*probing) wake(*auto) {}

func (p *probing) judge(a *auto, w Window) {
	if p.draining && w.Admitted == 0 {
		p.drain(a, w)
		return
	}
	if p.draining && p.drained == 0 { // it has shown nothing, and the backend used to keep up
		p.throughput = max(p.throughput, p.usualRate)
	}
	p.draining = false
	if timedOut(w) { // abandoned work may still be running, so nothing is learned
		p.above, p.blind = estimate{}, true
		p.stepTo(a, w.Limit/2, CauseOverload)
		return
	}
	if w.Samples == 0 {
		return
	}
	b, first := &a.baseline, p.above.n == 0
	p.here = p.here.extended(estimateOf(w))
	up, worthTrying := p.higherStep(b, w.Limit)
	switch {
	case worthTrying && !haunted(a, w) && (first || p.above.agrees(p.here) && !p.deepEnough(w.Limit)):
		p.above, p.rose = p.above.merged(p.here), true
		p.stepTo(a, up, CauseProbe)
	case first && p.kind == routine, // it only joins an average, so it need not be precise
		first && a.farBelowSafe() && b.trusted() && p.here.agrees(b.estimate) && !p.risen(b), // an outage has ended
		b.error(p.here.n) <= max(min(p.rise(b), math.Ln2)/resolution, finestError):
		p.explain(a, w)
	}
}

// haunted reports whether work that callers have abandoned may be hiding a queue.
func haunted(a *auto, w Window) bool { return w.abandoned > w.Served/fewAbandoned && w.Limit > a.safe }

// rise is the change in log latency that is to be explained.
func (p *probing) rise(b *baseline) float64 {
	if p.above.n == 0 || !b.trusted() {
		return math.Ln2
	}
	return math.Abs(p.above.log - b.log)
}

// explain ends the probe if this step accounts for the latency, or else takes another.
func (p *probing) explain(a *auto, w Window) {
	b, first := &a.baseline, p.above.n == 0
	before, excess := b.mean, p.here.log-b.log
	lower := b.slowerThan(p.here)
	// A member of a fleet that is down to one call still meets the queue that the rest aim for.
	higher := p.risen(b) && (b.slowdown(p.here) > a.aim(w.Limit) || !first && excess > p.rise(b)/2 && w.Limit > 1)
	switch {
	case p.dearer(b):
		a.rebase(p.here)
	case b.trusted() && !lower && !higher:
		p.confirm(a)
	case higher && p.kind == routine && (!p.mayRaise || !first && p.above.log < b.log): // the queue is a fleet's, and the rest did not dip
		a.confirmed++
	case w.Limit <= 1 && lower, !b.trusted() && p.emptied(w): // no lower step would show more
		a.rebase(p.here)
	case p.rose && !first && p.above.inFlight < p.here.inFlight && p.here.slowerThan(p.above): // the step up met a queue
		p.throughput = w.throughput()
		p.stepTo(a, step*p.above.inFlight, CauseProbe)
		return
	case !p.above.agrees(p.here), haunted(a, w):
		p.above = p.here
		p.stepTo(a, step*min(w.Limit, w.InFlight), CauseProbe)
		return
	case !p.provenFlat(b, w.Limit):
		if !p.deepEnough(w.Limit) && p.above.inFlight < math.E*p.here.inFlight {
			p.above = p.above.merged(p.here)
			p.stepTo(a, step*min(w.Limit, w.InFlight), CauseProbe)
		}
		return
	default:
		a.rebase(p.above.merged(p.here))
		a.capacity = 0
		if p.kind == doubt && b.slowdown(p.doubted) < (1+standing)/2 {
			a.safe = p.doubted.inFlight
			a.reopen(w, math.Inf(1))
			return
		}
	}
	p.finish(a, w, b.mean/before)
}

// rebase installs a baseline that a probe has found, and that later ones have yet to confirm.
func (a *auto) rebase(e estimate) {
	a.baseline.replace(e)
	a.confirmed = 0
}

// risen reports whether latency at this step is above the baseline, beyond noise.
func (p *probing) risen(b *baseline) bool { return p.here.log-b.log > sigmas*b.noise(p.here) }

// dearer reports whether this step shows that a new mix of calls has raised the
// baseline. The one step of a routine probe must leave no doubt, as there are many.
func (p *probing) dearer(b *baseline) bool {
	plain := p.kind == routine && (p.here.log-b.log)-(p.here.quick-b.quick) > suddenSigmas*b.noise(p.here)
	return b.trusted() && p.risen(b) && p.here.mean > b.mean && b.remixed(p.here) && (p.above.n > 0 || plain)
}

// higherStep returns a step to try next if the first cut was far too deep, because
// calls have become much slower. Latency is then just as flat above as below, and
// fewer calls are lost in finding that out.
func (p *probing) higherStep(b *baseline, limit float64) (float64, bool) {
	up := min(2*farBelow*p.full(), safeJump*limit)
	return up, p.kind == pileUp && !p.rose && b.trusted() && up > 2*limit &&
		b.error(p.here.n) < math.Log(up/limit)/resolution && p.here.suddenlyAbove(b.estimate)
}

// drain follows the throughput of a pile-up, which shows what the backend can do.
func (p *probing) drain(a *auto, w Window) {
	if p.drained += w.Served; p.drained > 0 {
		p.drainFor += w.Length
	}
	if p.drained >= drainSamples {
		p.throughput = max(p.throughput, float64(p.drained)/p.drainFor.Seconds())
		a.limit = max(a.limit, drainTo*p.throughput*a.baseline.latency().Seconds())
	}
}

// confirm averages in a measurement that agrees with the baseline. Only a routine
// probe may push it up, as only then does a whole fleet dip.
func (p *probing) confirm(a *auto) {
	a.confirmed++
	if b := &a.baseline; p.here.log < b.log || p.kind == routine && !p.here.slowerThan(b.estimate) {
		b.estimate = b.weighing(probeMemory * p.here.n).merged(p.here)
	}
}

func (p *probing) stepTo(a *auto, limit float64, cause weir.Cause) {
	p.here = estimate{}
	a.probe(p, limit, cause)
}

// emptied reports whether this step admits too little to cause a queue.
func (p *probing) emptied(w Window) bool {
	return w.Limit <= 1 || p.here.cohorts > 1 && w.Limit < farBelow*p.full()
}

// full is the number in flight that would fill the backend at this step's latency.
func (p *probing) full() float64 { return p.throughput * p.here.mean / float64(time.Second) }

// deepEnough reports whether a queue would surely have shown between the two
// steps, whose latencies agree.
func (p *probing) deepEnough(limit float64) bool {
	unexplained := math.Abs(math.Log(p.above.inFlight/p.here.inFlight)) - math.Abs(p.above.log-p.here.log)
	return unexplained > suddenSigmas*p.above.noise(p.here) || limit <= 1
}

// provenFlat reports whether two steps that agree are enough to move the baseline.
func (p *probing) provenFlat(b *baseline, limit float64) bool {
	return p.deepEnough(limit) &&
		(p.above.n+p.here.n >= raiseSamples && p.above.cohorts+p.here.cohorts >= raiseCohorts || p.here.log < b.log)
}

// finish hands over to steering, now that the baseline has changed by a factor.
func (p *probing) finish(a *auto, w Window, change float64) {
	limit := p.resume * change
	if p.kind != routine {
		full := p.throughput * a.baseline.latency().Seconds()
		limit = clamp(full*a.aim(full), w.Limit, mostJump*w.Limit*max(change, 1))
	}
	switch {
	case p.blind: // only half, so that if timeouts come back the next try is lower
		a.steer(max(limit, a.safe/2)).roomy = len(boosts)
	case p.risen(&a.baseline):
		a.steer(limit).peak = p.peak
	default:
		a.steer(limit)
	}
}
