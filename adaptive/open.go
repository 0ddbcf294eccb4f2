package adaptive

import (
	"math"
	"time"
)

const (
	// Overdue calls are a pile-up once those in flight are so many times the safe
	// number. If more are arriving than before, or some time out, load is the likely
	// cause. If not, the backend may just be slower. If hardly any end, the way to
	// it may be longer.
	surgePile, slowPile, silentPile = 2, 5, 16
	// silence is the share of arrivals below which hardly any are ending.
	silence = 0.2
	// surgeRise is the rise in arrivals, beyond noise, that makes a surge.
	surgeRise = 1.3
	// leastLoad is a number of busy workers that overloads no backend. Arrivals
	// that would keep fewer busy at the baseline are no surge, but slower calls.
	leastLoad = 0.25
	// Small numbers swing by chance, and more so at a backend with few workers.
	slack, coupledSlack = 8, 24

	// A window is slow from this slowdown.
	standing = 1.5
	// gather is the baselines between the times at which a slow spell is probed.
	gather = 4
	// doubtSlowdown is the most that such a probe would leave of a queue.
	doubtSlowdown = 2

	// After an overload a guard stays for guardFor baselines, at guardFactor times
	// the last limit, so that another wave is stopped before it piles up.
	guardFactor, guardFor = 2, 1000
)

// open admits everything, learns the baseline, and watches for a queue.
type open struct {
	guardUntil time.Duration
	silent     bool // calls stopped ending, and no calm window has followed
	calm       calm
	spell      spell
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
	o := &open{guardUntil: w.End + guardFor*a.baseline.latency()}
	o.calm.rate = average{float64(w.Admitted), w.offered()}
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
	if b.learn(e) {
		a.capacity = 0
	}
	if b.slowdown(e) < standing || !e.slowerThan(b.estimate) || a.emptied(w) {
		o.noteCalm(a, w)
		return
	}

	switch o.spell.add(w, &o.calm, b) {
	case undecided:
	case normal:
		o.noteCalm(a, w)
	case level:
		a.safe = max(a.safe, w.InFlight/2)
	case slower:
		b.replace(o.spell.latency)
		a.capacity, a.safe, o.calm = 0, w.InFlight, calm{rate: o.calm.rate}
		o.noteCalm(a, w)
	case surging:
		a.probeAfterPileUp(alarm{inFlight: w.InFlight, throughput: w.throughput()}, o.calm.rate.value, CauseLatency)
	case doubtful:
		if a.wakeAt == 0 {
			a.wakeAt = boundary(w.End, gather*b.latency())
		}
	}
}

// emptied reports whether w's queue was of the limiter's own calls, and went away.
// Calls that come in bunches find far more in flight than there are on average.
func (a *auto) emptied(w Window) bool {
	bunched := w.InFlight-1 > 2*w.throughput()*w.Mean.Seconds()
	return w.idle > scale(w.Length, leastIdle) && (bunched || a.baseline.coupling.strength() > 0.5)
}

func (o *open) noteCalm(a *auto, w Window) {
	a.baseline.noteSteady(w)
	a.baseline.calmWindows++
	a.safe, a.wakeAt = (a.safe+w.InFlight)/2, 0
	o.spell, o.silent = spell{}, false
	o.calm.add(w)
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

// wake checks by a dip whether the slow spell is a queue.
func (o *open) wake(a *auto) {
	slow := o.spell.latency
	keep := min(a.dip(1), doubtSlowdown/a.baseline.slowdown(slow))
	a.confirmed = 0
	a.probe(&probing{kind: doubt, above: slow, doubted: slow, throughput: o.spell.throughput}, slow.inFlight*keep, CauseLatency)
}

func (o *open) alarm(a *auto, al alarm) {
	b := &a.baseline
	if !b.known() {
		if al.offered*al.guess.Seconds() < leastLoad {
			return
		}
		log := math.Log(float64(al.guess))
		b.estimate = estimate{n: 1, log: log, quick: log, mean: float64(al.guess)}
	}
	pile, chance := float64(slowPile), slack+coupledSlack*b.coupling.strength()
	switch rise := al.offered/o.calm.rate.value - 1/math.Sqrt(float64(al.streak)); {
	case al.offered*b.latency().Seconds() >= leastLoad && (!b.trusted() || rise > surgeRise), al.timeouts > 1:
		pile = surgePile
	case o.silent || al.inFlight > slowPile*a.safe && al.throughput < silence*al.offered:
		pile, o.silent = silentPile, true
	}
	if al.inFlight > min(pile*a.safe+chance, a.limit-1) {
		a.probeAfterPileUp(al, o.calm.rate.value, CauseOverdue)
	}
}
