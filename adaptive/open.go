package adaptive

import (
	"math"
	"time"
)

const (
	// Overdue calls are a pile-up once those in flight are so many times the safe
	// number. If more are arriving than before, load is the likely cause. If not,
	// the backend may just be slower. If hardly any end, the way to it may be longer.
	surgePile, slowPile, silentPile = 2, 8, 32
	// surgeRise is the rise in arrivals, beyond noise, that makes a surge.
	surgeRise = 1.3
	// Arrivals at plainSurge times both the usual and the throughput are not chance,
	// unless a pile nearly as large has gone away by itself before.
	plainSurge = 1.7
	// leastLoad is a number of busy workers that overloads no backend. Arrivals
	// that would keep fewer busy at the baseline are no surge, but slower calls.
	leastLoad = 0.25
	// silence is the share of arrivals below which hardly any are ending.
	silence = 0.2
	// Small numbers swing by chance, and more so at a backend with few workers.
	slack, coupledSlack = 8, 24

	// A queue stands if slowdown stays above standing for two windows and enough
	// calls. At one worker and 80% load, hundreds in a row are slow by chance.
	standing                            = 1.6
	standingCalls, coupledStandingCalls = 16, 600
	// A harmless queue that has not grown in so many windows is the normal state.
	harmlessWindows = 8
	// gather is the baselines between the times at which such a queue is probed.
	gather = 8

	// After an overload a guard stays for guardFor baselines, at guardFactor times
	// the last limit, so that another wave is stopped before it piles up.
	guardFactor, guardFor = 2, 1000
)

// open admits everything, learns the baseline, and watches for a queue.
type open struct {
	rate       average // of arrivals in calm windows
	guardUntil time.Duration
	silent     bool // calls stopped ending, and no calm window has followed

	// Of the slow windows in a row:
	slow                   estimate
	slowWindows, slowCalls int
	throughput, peak       float64
}

// start opens the limiter. Calls that would rather wait lose nothing by a slow
// start, and ten thousand at once could bring a backend down.
func (a *auto) start(w Window) {
	a.state, a.limit = &open{}, math.Inf(1)
	if w.patient {
		a.limit = slack
	}
}

// reopen lifts the limit to guard, or altogether if that is +Inf.
func (a *auto) reopen(w Window, guard float64) {
	if w.patient {
		guard = min(guard, guardFactor*a.safe+slack)
	}
	o := &open{rate: average{float64(w.Admitted), w.offered()}, guardUntil: w.End + guardFor*a.baseline.latency()}
	a.enter(o, guard, CauseRecovered)
}

func (o *open) judge(a *auto, w Window) {
	b := &a.baseline
	switch {
	case w.Overloads > w.Samples:
		a.probeAfterTimeouts(min(w.InFlight, max(a.safe, w.throughput()*b.latency().Seconds())), w.throughput())
		return
	case w.Samples == 0:
		return
	case !b.known():
		b.estimate, a.safe = estimateOf(w), w.InFlight
		return
	case w.Overloads > 0 && a.rule != nil:
		a.steer(w.Peak)
		w.Limit = w.Peak
		a.state.judge(a, w)
		return
	}

	e := estimateOf(w)
	o.peak = max(o.peak, w.Peak)
	if b.learn(e) {
		a.capacity = 0
	}
	if b.slowdown(e) < standing || !e.slowerThan(b.estimate) || a.emptied(w) {
		o.calm(a, w)
		return
	}

	o.slow, o.throughput = o.slow.extended(e), w.throughput()
	o.slowWindows, o.slowCalls = o.slowWindows+1, o.slowCalls+w.Samples
	if w.Mean < b.latency()+harmless && w.Rejected == 0 {
		if o.slowWindows >= harmlessWindows {
			o.calm(a, w)
		}
		return
	}
	small := b.coupling.strength() * math.Pow(min(1, fewWorkers/(o.throughput*b.latency().Seconds())), 2)
	if a.wakeAt == 0 && o.slowWindows >= 2 && float64(o.slowCalls) > standingCalls+coupledStandingCalls*small {
		a.wakeAt = boundary(w.End, gather*b.latency())
	}
}

// emptied reports whether w's queue was of the limiter's own calls, and went away.
// Calls that come in bunches find far more in flight than there are on average.
func (a *auto) emptied(w Window) bool {
	bunched := w.InFlight-1 > 2*w.throughput()*w.Mean.Seconds()
	return w.idle > scale(w.Length, leastIdle) && (bunched || a.baseline.coupling.strength() > 0.5)
}

func (o *open) calm(a *auto, w Window) {
	a.baseline.noteSteady(w)
	a.baseline.calmWindows++
	a.survived = max(a.survived, o.peak)
	*o = open{rate: o.rate, guardUntil: o.guardUntil}
	o.rate.add(w.offered(), w.Admitted, 100)
	a.safe, a.wakeAt = (a.safe+w.InFlight)/2, 0
	if w.throughput() > a.capacity*(1+sigmas/math.Sqrt(float64(w.Served))) {
		a.capacity = 0
	}
	switch {
	case w.End > o.guardUntil && !w.patient:
		a.limit, a.cause = math.Inf(1), CauseRecovered
	case w.Rejected > 0:
		a.limit, a.cause = guardFactor*a.limit, CauseRoom
	}
}

// wake checks by a shallow dip whether the slow windows were a queue.
func (o *open) wake(a *auto) {
	a.confirmed = 0
	a.probe(&probing{kind: doubt, above: o.slow, doubted: o.slow, throughput: o.throughput}, o.slow.inFlight*a.dip(1), CauseLatency)
}

func (o *open) alarm(a *auto, al alarm) {
	b := &a.baseline
	if !b.known() {
		if al.offered*al.guess.Seconds() < leastLoad {
			return
		}
		b.estimate = estimate{n: 1, log: math.Log(float64(al.guess)), mean: float64(al.guess)}
	}
	pile, chance := float64(slowPile), slack+coupledSlack*b.coupling.strength()
	switch rise := al.offered/o.rate.value - 1/math.Sqrt(float64(al.streak)); {
	case al.offered*b.latency().Seconds() >= leastLoad && (!b.trusted() || rise > surgeRise):
		pile = surgePile
		if rise > plainSurge && al.offered > plainSurge*al.throughput {
			chance = clamp(1.5*a.survived, slack, chance)
		}
	case o.silent || al.inFlight > slowPile*a.safe && al.throughput < silence*al.offered:
		pile, o.silent = silentPile, true
	}
	if al.inFlight > min(pile*a.safe+chance, a.limit-1) {
		a.probeAfterPileUp(al, o.rate.value)
	}
}
