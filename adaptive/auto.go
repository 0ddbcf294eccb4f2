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
	kTrip    = knob("trip", 4)
	kTripS   = knob("trips", 2)
	kPat     = knob("pat", 8)
	kSE      = knob("se", 0.08)
	kDrain   = knob("drain", 0.9)
	kDip     = knob("dip", 0.65)
	kAim     = knob("aim", 0.12)
	kAimS    = knob("aims", 0.45)
	kPeriod  = knob("period", 40)
	kSlowQ   = knob("slowq", 0.6)
	kSlowN   = knob("slown", 15)
	kGain    = knob("gain", 0.1)
	kSqueeze = knob("squeeze", 0.7)
	kReopen  = knob("reopen", 0.5)
	kSigmas  = knob("sigmas", 2)
	kTol     = knob("tol", 0.05)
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

type estimate struct{ n, log, variance, mean float64 }

func estimateOf(w Window) estimate {
	return estimate{float64(w.Samples), math.Log(float64(w.Typical)), w.Spread * w.Spread, float64(w.Mean)}
}

func (e estimate) merged(o estimate) estimate {
	n := e.n + o.n
	k := o.n / n
	return estimate{min(n, 2000), e.log + k*(o.log-e.log), e.variance + k*(o.variance-e.variance), e.mean + k*(o.mean-e.mean)}
}

func (e estimate) noise(o estimate) float64 {
	return math.Sqrt(e.merged(o).variance * (1/e.n + 1/o.n))
}

func (e estimate) agrees(o estimate) bool {
	return e.n > 0 && math.Abs(e.log-o.log) < kSigmas*e.noise(o)+kTol
}

// queue is the wait in o, in units of e's mean.
func (e estimate) queue(o estimate) float64 {
	shared := math.Exp(o.log-e.log) - 1
	pooled := shared * math.Exp(e.log) / e.mean
	return min(max(o.mean/e.mean-1, min(shared, pooled)), max(shared, pooled))
}

type auto struct {
	rule  Rule
	state state
	limit float64
	cause weir.Cause
	base  estimate

	patience            float64
	calm, calmRate      float64
	slowCalls, slowRuns int

	last     estimate
	capacity float64
	resume   float64 // limit per second of baseline
	routine  bool
	served   int
	length   time.Duration

	anchor, boost    float64
	probeAt          time.Duration
	probes           int
	offered, refused int
}

func (a *auto) Update(w Window) Decision {
	switch {
	case w.Alarm.Streak > 0:
		a.alarm(w)
	case w.Length == 0 && w.Samples == 0:
	case a.state == open:
		a.watch(w)
	case a.state == draining && w.Admitted == 0:
		a.drain(w)
	case a.state == steering:
		a.steer(w)
	default:
		a.probe(w)
	}
	d := Decision{Limit: a.limit, Cause: a.cause, Baseline: time.Duration(a.base.mean), Capacity: a.capacity, Patience: int(a.patience)}
	d.Samples = int(min(max(a.base.variance/(kSE*kSE), 8), 400))
	return d
}

func (a *auto) set(s state, limit float64, cause weir.Cause) {
	a.state, a.limit, a.cause = s, max(limit, 1), cause
}

func (a *auto) seconds() float64 { return a.base.mean / 1e9 }

func aim(limit float64) float64 { return 1 + kAim + kAimS/math.Sqrt(limit) }

func (a *auto) alarm(w Window) {
	if a.state != open {
		return
	}
	k := kTrip
	if w.Alarm.Offered > 1.3*a.calmRate {
		k = kTripS
	}
	if w.Alarm.InFlight > k*a.calm+a.patience {
		a.capacity, a.served, a.length = w.Alarm.Throughput, 0, 0
		a.last, a.routine, a.resume, a.probes = estimate{}, false, 0, 0
		a.set(draining, kDrain*a.capacity*a.seconds(), "overdue")
	}
}

func (a *auto) watch(w Window) {
	rate := float64(w.Served) / w.Length.Seconds()
	if w.Overloads > w.Samples {
		a.capacity, a.last, a.routine, a.resume, a.probes = rate, estimate{}, false, 0, 0
		a.set(probing, w.InFlight/2, "overload")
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
		a.base.n = min(a.base.n, e.n)
		a.base = a.base.merged(e)
	case !settled && excess < kSigmas*noise+kTol:
		a.base = a.base.merged(e)
	}
	if a.base.queue(e) < kSlowQ || excess < kSigmas*noise {
		a.slowCalls, a.slowRuns = 0, 0
		a.calm += (w.InFlight - a.calm) / 2
		a.calmRate += (float64(w.Admitted)/w.Length.Seconds() - a.calmRate) / 2
		return
	}
	a.slowCalls += w.Samples
	a.slowRuns++
	if a.slowRuns >= 2 && float64(a.slowCalls) > kSlowN*a.patience {
		a.capacity, a.last, a.routine, a.resume, a.probes = rate, e, false, 0, 0
		a.set(probing, w.InFlight*kDip, "latency")
	}
}

func (a *auto) drain(w Window) {
	a.served, a.length = a.served+w.Served, a.length+w.Length
	if a.served >= 8 {
		a.capacity = float64(a.served) / a.length.Seconds()
		a.served, a.length = 0, 0
		a.set(draining, kDrain*a.capacity*a.seconds(), "overdue")
	} else if w.Served == 0 && a.served == 0 {
		a.length = 0
	}
}

func (a *auto) probe(w Window) {
	if w.Overloads > w.Samples/2 {
		a.last = estimate{}
		a.set(probing, w.Limit/2, "overload")
		return
	}
	if w.Samples == 0 {
		return
	}
	e := estimateOf(w)
	old := a.base.mean
	switch {
	case a.base.agrees(e):
		a.base.n = min(a.base.n, 3*e.n)
		a.base = a.base.merged(e)
		a.probes++
	case a.routine && e.log > a.base.log && a.last.n == 0:
	case a.last.agrees(e):
		a.base = a.last.merged(e)
		a.probes = 0
	default:
		a.last = e
		a.set(probing, min(w.Limit, w.InFlight)*kDip, "probe")
		return
	}
	limit := a.resume * a.base.mean / old
	if a.resume == 0 {
		limit = a.capacity * a.seconds()
		limit = max(limit*aim(max(limit, 1)), w.Limit)
	}
	a.anchor, a.boost, a.probeAt, a.offered, a.refused = limit, 0, 0, 0, 0
	a.set(steering, limit, "probed")
}

func (a *auto) steer(w Window) {
	if w.Overloads > w.Samples/2 {
		a.last, a.routine, a.resume = estimate{}, false, w.Limit
		a.set(probing, w.Limit/2, "overload")
		return
	}
	if w.Samples == 0 {
		return
	}
	e := estimateOf(w)
	ratio := 1 + a.base.queue(e)
	noise := math.Sqrt(a.base.variance / e.n)
	goal := aim(w.Limit)
	rate := float64(w.Served) / w.Length.Seconds()

	a.offered, a.refused = a.offered+w.Admitted+w.Refused, a.refused+w.Refused
	if a.offered > max(100, int(10*w.Limit)) {
		if float64(a.refused)/float64(a.offered) < kReopen*math.Pow(w.Limit, -1.2) {
			a.calm, a.calmRate, a.slowCalls, a.slowRuns = w.InFlight, rate, 0, 0
			a.set(open, math.Inf(1), "recovered")
			return
		}
		a.offered, a.refused = 0, 0
	}
	if e.log < a.base.log-3*a.base.noise(e)-kTol {
		a.base, a.probes, a.probeAt = e, 0, 0
	}

	gain := kGain * kGain / (kGain*kGain + noise*noise)
	step := math.Log(goal / ratio)
	if math.Abs(step) > 3*noise {
		gain = 1
	}
	limit := w.Limit*math.Exp(gain*step) + kAdd*gain
	if ratio < 1+(goal-1)/3 {
		limit *= 1 + a.boost*gain
		a.boost = min(a.boost+0.25, 0.75)
	} else {
		a.boost = 0
		a.capacity += (rate - a.capacity) / 4
	}
	if a.rule != nil {
		limit, _ = a.rule(Round{w.Limit, ratio, w.Overloads})
	}
	if w.Refused == 0 {
		limit = min(limit, w.Limit)
	}
	a.anchor += (limit - a.anchor) / 16
	if a.probeAt == 0 {
		period := time.Duration(1) << int(math.Log2(float64(w.Length)*kPeriod*min(float64(a.probes+1)/3, 1)))
		a.probeAt = (w.End + period/2 + period - 1) / period * period
	}
	switch {
	case limit < kSqueeze*a.anchor && step < -2*noise:
		a.last, a.routine, a.resume = e, false, 0
		a.capacity = rate
		a.set(probing, min(limit/goal, w.InFlight*kDip), "squeezed")
	case w.End >= a.probeAt:
		a.last, a.routine, a.resume = estimate{}, true, limit
		a.set(probing, min(limit, w.Limit)*kDip, "probe")
	default:
		a.set(steering, limit, "steer")
	}
}
