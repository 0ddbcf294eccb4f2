package adaptive

import (
	"math"
	"os"
	"strconv"
	"time"

	"github.com/weir/weir"
)

func knob(name string, v float64) float64 {
	if s := os.Getenv("K_" + name); s != "" {
		v, _ = strconv.ParseFloat(s, 64)
	}
	return v
}

var (
	kTrip    = knob("trip", 8)
	kTripS   = knob("trips", 2)
	kPat     = knob("pat", 8)
	kSE      = knob("se", 0.08)
	kDrain   = knob("drain", 0.9)
	kDip     = knob("dip", 0.65)
	kAim     = knob("aim", 0.12)
	kAimS    = knob("aims", 0.45)
	kPeriod  = knob("period", 256)
	kSlowQ   = knob("slowq", 0.6)
	kSlowN   = knob("slown", 16)
	kGain    = knob("gain", 0.1)
	kSqueeze = knob("squeeze", 0.7)
	kReopen  = knob("reopen", 0.62)
	kSigmas  = knob("sigmas", 2)
	kTol     = knob("tol", 0.05)
	kRaiseN  = knob("raisen", 40)
	kRecord  = knob("record", 2)
	kSlot    = knob("slot", 8)
	kFill    = knob("fill", 12)
	kMem     = knob("mem", 8)
	kBoost   = knob("boost", 2)
	kBig     = knob("big", 3)
	kFalse   = knob("false", 2)
	kTail    = knob("tail", 4)
	kCoup    = knob("coup", 600)
	kSlack   = knob("slack", 24)
	kPrec    = knob("prec", 0.07)
	kDiv     = knob("div", 4)
	kUp      = knob("up", 0)
	kReopen0 = knob("reopen0", 0.1)
	kMild = knob("mild", 0.9)
	kLow = knob("low", 0.2)
	kNear = knob("near", 0.5)
	kPool = knob("pool", 1)
	kJump = knob("jump", 2)
	kStay = knob("stay", 0.66)
	kDeep = knob("deep", 0)
	kProve = knob("prove", 0.5)
	kGuard = knob("guard", 2)
	kGuardFor = knob("guardfor", 1000)
	kDipS = knob("dips", 3)
	kDipT = knob("dipt", 0.05)
	kDipMin = knob("dipmin", 0.65)
	kCost = knob("cost", 0.004)
	kStrict = knob("strict", 0)
	kReo = knob("reo", 1)
	kDown = knob("down", 0.55)
	kAimF = knob("aimf", 0.15)
	kGap = knob("gap", 32)
	kGapX = knob("gapx", 0.2)
	kWait = knob("wait", 8)
	kFew = knob("few", 6)
	kStrag = knob("strag", 20)
	kSurgeN = knob("surgen", 0.5)
	kAdd     = knob("add", 0.05)
)

// Auto is the default algorithm.
type Auto struct{}

// NewController implements [Algorithm].
func (Auto) NewController() (Controller, error) { return Rule(nil).NewController() }

type state uint8

const (
	open state = iota
	draining
	probing
	steering
)

type estimate struct{ n, log, variance, mean, inFlight float64 }

func estimateOf(w Window) estimate {
	return estimate{float64(w.Samples), math.Log(float64(w.Typical)), w.Spread * w.Spread, float64(w.Mean), w.InFlight}
}

func (e estimate) merged(o estimate) estimate {
	n := e.n + o.n
	k := o.n / n
	return estimate{min(n, 2000), e.log + k*(o.log-e.log), e.variance + k*(o.variance-e.variance), e.mean + k*(o.mean-e.mean), e.inFlight + k*(o.inFlight-e.inFlight)}
}

func (e estimate) noise(o estimate) float64 {
	return math.Sqrt(e.merged(o).variance * (1/e.n + 1/o.n))
}

func (e estimate) agrees(o estimate) bool {
	return e.n > 0 && math.Abs(e.log-o.log) < kSigmas*e.noise(o)+kTol
}

// queue is the wait in o, in units of e's mean.
func (e estimate) queue(o estimate, tail float64) float64 {
	shared := math.Exp(o.log-e.log) - 1
	pooled := shared * math.Exp(e.log) / (e.mean * tail)
	return min(max((o.mean/e.mean-1)/tail, min(shared, pooled)), max(shared, pooled))
}

type average struct{ n, value float64 }

func (a *average) add(v, n, memory float64) {
	a.value += (v - a.value) * n / (a.n + n)
	a.n = min(a.n+n, max(memory, 8*n))
}

type auto struct {
	rule     Rule
	state    state
	limit    float64
	cause    weir.Cause
	base     estimate
	wake     time.Duration
	patience float64

	coupling, variance, served2, sampled average

	calm, calmRate     float64
	slowRuns, calmRuns int
	recent             estimate
	recentRate         float64

	last, cur estimate
	capacity  float64
	resume    float64
	routine   bool
	served    int
	length    time.Duration

	anchor           float64
	lost bool
	proven float64
	fromOpen bool
	size float64
	guardUntil time.Duration
	gap bool
	squeezed int
	roomy            int
	probes           int
	offered, refused int
}

func (a *auto) Update(w Window) Decision {
	if w.Samples > 1 {
		a.size = float64(w.Samples)
		a.variance.add(w.Spread*w.Spread, float64(w.Samples), 100)
	}
	switch {
	case w.Alarm.Streak > 0:
		a.alarm(w)
	case w.Length == 0 && w.Samples == 0:
		if a.wake != 0 {
			a.woken(w)
		}
	case a.state == open:
		a.watch(w)
	case a.state == draining && w.Admitted == 0:
		a.drain(w)
	case a.state == steering:
		a.steer(w)
	default:
		a.probe(w)
	}
	if a.base.n > 0 && (a.proven == 0 || a.state == open && a.slowRuns == 0 && a.calmRuns%16 == 0) {
		a.proven = math.Log(a.base.mean)
	}
	if a.base.n > 0 {
		a.proven = min(a.proven, math.Log(a.base.mean))
	}
	d := Decision{Limit: a.limit, Cause: a.cause, Baseline: time.Duration(a.base.mean * a.tail()), Capacity: a.capacity, Patience: int(kPat), Wake: a.wake}
	d.Samples = int(min(max(max(a.base.variance, a.variance.value)/(kSE*kSE), 8), 400))
	return d
}

func (a *auto) set(s state, limit float64, cause weir.Cause) {
	if s != a.state {
		a.wake = 0
	}
	a.cur = estimate{}
	floor := min(a.limit, 1)
	if s == steering || a.routine {
		floor = kLow
	}
	a.state, a.limit, a.cause = s, max(limit, floor), cause
}

func (a *auto) tail() float64 {
	if a.sampled.n < 100 {
		return 1
	}
	return min(max(a.served2.value/a.sampled.value, 1), kTail)
}
func (a *auto) queue(e estimate) float64 { return a.base.queue(e, a.tail()) }
func (a *auto) seconds() float64         { return a.base.mean * a.tail() / 1e9 }
func (a *auto) coupled() float64 {
	return min(max((a.coupling.value*a.coupling.n/(a.coupling.n+20)-0.1)/0.15, 0), 1)
}
func (a *auto) steady(w Window) {
	a.coupling.add(w.Coupling, float64(w.Samples), 200)
	a.served2.add(float64(w.ServedMean), float64(w.Served), 2000)
	a.sampled.add(float64(w.Mean), float64(w.Served), 2000)
}

func (a *auto) aim(limit float64) float64 { return 1 + kAim + (kAimF+(kAimS-kAimF)*a.coupled())/math.Sqrt(max(limit, 1)) }

func boundary(now time.Duration, period float64) time.Duration {
	p := time.Duration(1) << int(math.Log2(period)+0.5)
	return (now/p + 1) * p
}

func (a *auto) dip(over float64) float64 {
	if a.state != open && a.probes < 2 {
		return kDipMin
	}
	return max(math.Exp(-kDipT-kTol-kDipS*math.Sqrt(a.variance.value/a.size))/over, kDipMin)
}

func (a *auto) reopen(w Window, guard float64) {
	a.calm, a.calmRate, a.recent, a.slowRuns = w.InFlight, float64(w.Admitted+w.Refused)/w.Length.Seconds(), estimate{}, 0
	a.gap = false
	a.guardUntil = w.End + time.Duration(kGuardFor*a.seconds()*1e9)
	a.set(open, guard, "recovered")
}

func (a *auto) woken(w Window) {
	a.wake = 0
	if a.state == open {
		a.capacity, a.last, a.routine, a.resume, a.probes = a.recentRate, a.recent, false, 0, 0
		a.fromOpen = true
		a.set(probing, a.recent.inFlight*a.dip(1), "latency")
		return
	}
	a.last, a.routine, a.resume = estimate{}, true, w.Limit
	a.set(probing, min(w.Limit, a.recent.inFlight*1.2)*a.dip(a.aim(w.Limit)), "probe")
}

func (a *auto) alarm(w Window) {
	if a.state != open {
		return
	}
	if a.base.n == 0 {
		a.base = estimate{1, math.Log(float64(w.Mean)), 0, float64(w.Mean), 0}
	}
	k := kTrip
	if w.Alarm.Offered > 1.3*a.calmRate+2*math.Sqrt(1/float64(w.Alarm.Streak))*a.calmRate*kSurgeN || a.calmRuns < 3 {
		k = kTripS
	}
	if k != kTripS && (a.gap || w.Alarm.InFlight > k*a.calm && w.Alarm.Throughput < kGapX*w.Alarm.Offered) {
		a.gap, k = true, kGap
	}
	if w.Alarm.InFlight > min(k*a.calm+kPat+kSlack*a.coupled(), 0.9*a.limit) {
		a.fromOpen = false
		a.capacity, a.served, a.length = w.Alarm.Throughput, 0, 0
		a.last, a.routine, a.resume, a.probes = estimate{}, false, 0, 0
		a.set(draining, kDrain*a.capacity*a.seconds(), "overdue")
	}
}

func (a *auto) watch(w Window) {
	rate := float64(w.Served) / w.Length.Seconds()
	if w.Overloads > w.Samples {
		a.capacity, a.last, a.routine, a.resume, a.probes = rate, estimate{}, false, 0, 0
		a.set(probing, min(w.InFlight, max(a.calm, rate*a.seconds()))/2, "overload")
		return
	}
	if w.Samples == 0 {
		return
	}
	e := estimateOf(w)
	if a.base.n == 0 {
		a.base, a.calm, a.calmRate = e, w.InFlight, float64(w.Admitted)/w.Length.Seconds()
		return
	}
	excess, noise := e.log-a.base.log, a.base.noise(e)
	settled := a.base.n > 100 && a.base.variance/a.base.n < 0.02*0.02
	switch {
	case excess < -3*noise-kTol:
		a.base.n = min(a.base.n, max(e.n, 30))
		a.base = a.base.merged(e)
	case !settled && excess < kSigmas*noise+kTol:
		a.base = a.base.merged(e)
	}
	if a.queue(e) < kSlowQ || excess < kSigmas*noise {
		a.steady(w)
		a.recent, a.slowRuns, a.wake = estimate{}, 0, 0
		a.calmRuns++
		a.gap = false
		if w.End > a.guardUntil {
			a.limit = math.Inf(1)
		} else if w.Refused > 0 {
			a.limit *= 2
		}
		a.calm += (w.InFlight - a.calm) / 2
		a.calmRate += (float64(w.Admitted)/w.Length.Seconds() - a.calmRate) / 2
		return
	}
	a.slowRuns++
	a.served += w.Samples
	if a.slowRuns == 1 {
		a.served = w.Samples
	}
	if !a.recent.agrees(e) {
		a.recent = estimate{}
	}
	a.recent, a.recentRate = a.recent.merged(e), rate
	small := min(1, 4/a.calm)
	if a.wake == 0 && a.slowRuns >= 2 && float64(a.served) > kSlowN+kCoup*a.coupled()*small*small {
		a.wake = boundary(w.End, kSlot*a.base.mean)
	}
}

func (a *auto) drain(w Window) {
	a.served, a.length = a.served+w.Served, a.length+w.Length
	if a.served >= 8 {
		a.capacity = max(a.capacity, float64(a.served)/a.length.Seconds())
		a.set(draining, kDrain*a.capacity*a.seconds(), "overdue")
	} else if w.Served == 0 && a.served == 0 {
		a.length = 0
	}
}

func (a *auto) probe(w Window) {
	if w.Overloads > w.Samples/4 {
		a.last, a.lost = estimate{}, true
		a.set(probing, w.Limit/2, "overload")
		return
	}
	if w.Samples == 0 {
		return
	}
	e := estimateOf(w)
	if a.cur.n > 0 && math.Abs(a.cur.log-e.log) < 3*a.cur.noise(e)+kTol {
		e = a.cur.merged(e)
	}
	a.cur, a.state = e, probing
	gap := 0.7
	if a.last.n > 0 {
		gap = math.Abs(a.last.log - a.base.log)
	}
	first := a.routine && a.last.n == 0
	if !first && math.Sqrt(max(e.variance, a.variance.value)/e.n) > max(min(gap, 0.7)/kDiv, kPrec) {
		return
	}
	old := a.base.mean
	excess, noise := e.log-a.base.log, kSigmas*a.base.noise(e)
	lower := excess < -noise-kTol
	higher := excess > noise && (a.queue(e) > a.aim(w.Limit)-1 || a.last.n > 0 && excess > gap/2)
	trusted := a.calmRuns >= 3
	flat := a.last.agrees(e)
	switch {
	case trusted && !lower && !higher:
		if a.routine {
			a.base.n = min(a.base.n, kMem*e.n)
			a.base = a.base.merged(e)
		} else if excess < 0 || kUp > 0 {
			a.base.n = min(a.base.n, max(kUp, 1)*e.n)
			a.base = a.base.merged(e)
		}
		a.probes++
	case first && higher && (a.probes < 2 || a.squeezed == 0):
		a.probes++
	case w.Limit <= 1 && (!trusted || lower):
		a.base, a.calmRuns, a.probes = e, 3, 0
	case flat && (math.Log(a.last.inFlight/e.inFlight)-(a.last.log-e.log) > kSigmas*a.last.noise(e) || w.Limit <= 1) && (a.last.n+e.n >= kRaiseN || excess < 0):
		a.base, a.calmRuns = a.last.merged(e), 3
		a.probes = 0
		if a.fromOpen && kReo > 0 {
			a.fromOpen = false
			a.reopen(w, math.Inf(1))
			a.calm = a.last.inFlight
			return
		}
	case flat:
		if math.Log(a.last.inFlight/e.inFlight) < 1 && w.Limit > 1 {
			a.last = a.last.merged(e)
			a.set(probing, min(w.Limit, w.InFlight)*kDip, "probe")
		}
		return
	default:
		step := kDip
		if lower && a.last.n > 0 {
			step = kDown
		}
		a.last, a.fromOpen = e, a.fromOpen && math.Abs(a.last.log-e.log) < 0
		a.set(probing, min(w.Limit, w.InFlight)*step, "probe")
		return
	}
	if a.routine {
		a.proven += kProve * (math.Log(a.base.mean) - a.proven)
	}
	limit := a.resume * a.base.mean / old
	if a.resume == 0 {
		limit = a.capacity * a.seconds()
		limit = max(min(limit*a.aim(max(limit, 1)), kJump*w.Limit*max(a.base.mean/old, 1)), w.Limit)
	}
	a.squeezed, a.fromOpen = 0, false
	a.roomy = 0
	if a.lost {
		a.roomy, a.lost = 4, false
	}
	a.anchor, a.offered, a.refused, a.recent = limit, 0, 0, estimate{}
	a.set(steering, limit, "probed")
}

func (a *auto) steer(w Window) {
	if w.Overloads > w.Samples/4 {
		a.last, a.routine, a.resume = estimate{}, false, 0
		a.calm, a.capacity = max(a.calm, w.InFlight), 0
		a.set(probing, min(w.Limit, w.Peak)/2, "overload")
		return
	}
	if w.Samples == 0 {
		return
	}
	e := estimateOf(w)
	ratio := 1 + a.queue(e)
	noise := math.Sqrt(max(a.base.variance, a.variance.value) / e.n)
	goal := a.aim(w.Limit)
	rate := float64(w.Served) / w.Length.Seconds()
	if a.recent.n > 0 && math.Abs(a.recent.log-e.log) < 3*a.recent.noise(e)+kTol {
		a.recent.n = min(a.recent.n, max(e.n, a.variance.value/(kPrec*kPrec)))
		a.recent = a.recent.merged(e)
		a.steady(w)
	} else {
		a.recent = e
	}

	a.offered, a.refused = a.offered+w.Admitted+w.Refused, a.refused+w.Refused
	if a.offered > max(60, int(4*w.InFlight)) {
		if float64(a.refused)/float64(a.offered) < (kReopen0+(kReopen-kReopen0)*a.coupled())*math.Pow(w.Limit, -1.2) && (a.coupled() > 0.5 || a.queue(a.recent) < kNear*(goal-1)) {
			a.reopen(w, kGuard*max(a.anchor, w.Limit)+kPat+kSlack*a.coupled())
			return
		}
		a.offered, a.refused = 0, 0
	}
	if a.recent.log < a.base.log-3*a.base.noise(a.recent)-kTol {
		a.base, a.probes, a.wake = a.recent, 0, 0
	}

	gain := kGain * kGain / (kGain*kGain + noise*noise)
	step := math.Log(goal / ratio)
	if math.Abs(step) > kBig*noise {
		gain = max(gain, 1-kBig*noise/math.Abs(step))
	}
	limit := w.Limit
	if step < 0 {
		limit = min(limit, w.Peak)
	}
	limit = limit*math.Exp(gain*step) + kAdd*gain
	if kPool == 0 && (ratio < 1+(goal-1)/3 || e.log < a.base.log+noise/2) || kPool > 0 && ratio < goal && (a.queue(a.recent) < (goal-1)/3 || a.roomy > 2 && a.queue(a.recent) < kStay*(goal-1)) {
		a.roomy++
		limit *= 1 + min(max(float64(a.roomy)-kBoost+1, 0)*0.25, 0.75)
		limit = max(limit, min(4*w.Limit, a.calm))
	} else {
		a.roomy = 0
		a.capacity += (rate - a.capacity) / 4
		if ratio > goal {
			a.calm = min(a.calm, limit)
		}
	}
	if a.rule != nil {
		limit, _ = a.rule(Round{w.Limit, ratio, w.Overloads})
	}
	if w.Refused == 0 {
		limit = min(limit, w.Limit)
	}
	a.anchor += max(limit-a.anchor, 0) / 8
	if w.Refused == 0 {
		a.anchor = min(a.anchor, max(w.Peak+1, a.anchor*0.9))
	}
	if a.wake == 0 {
		cost := max(1-a.dip(goal)*goal, 0.05) * float64(w.Length)
		period := min(cost/kCost, a.seconds()*1e9*kPeriod/float64(int(4)>>min(a.probes, 2)))
		a.wake = boundary(w.End+time.Duration(period/3), period)
	}
	if (limit < kSqueeze*a.anchor || limit <= kLow) && 1+a.queue(a.recent) > goal && a.recent.log-a.base.log > kSigmas*a.base.noise(a.recent) {
		a.squeezed++
		if a.queue(a.recent) < kMild {
			a.set(steering, max(limit, min(w.Limit, kSqueeze*a.anchor)), "held")
			return
		}
		a.last, a.routine, a.resume = a.recent, false, 0
		a.capacity = rate
		a.set(probing, min(limit/goal, w.InFlight*kDip), "squeezed")
		return
	}
	a.set(steering, limit, "steer")
}
