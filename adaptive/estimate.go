package adaptive

import "math"

const (
	// A difference in log latency is real if it exceeds sigmas standard errors
	// and the tolerance, which stands for all that is not sampling error.
	sigmas, tolerance = 2, 0.05
	// A change is sudden at this many, and older calls are then left out.
	suddenSigmas = 3
	// mostWeight keeps an estimate able to follow a slow drift.
	mostWeight = 2000
)

// An estimate sums up the latency of one or more cohorts. It is compared by the
// mean of logarithms, whose error stays small however heavy the tail.
type estimate struct {
	n             float64 // samples, or the weight left to them
	log, variance float64
	mean          float64 // in nanoseconds
	inFlight      float64
	cohorts       int
	quick         float64 // the log of the quicker calls
}

func estimateOf(w Window) estimate {
	return estimate{float64(w.Samples), math.Log(float64(w.Typical)), w.Spread * w.Spread, float64(w.Mean), w.InFlight, 1, w.quick}
}

func (e estimate) merged(o estimate) estimate {
	toward := func(from, to float64) float64 { return from + (to-from)*o.n/(e.n+o.n) }
	return estimate{
		min(e.n+o.n, mostWeight), toward(e.log, o.log), toward(e.variance, o.variance),
		toward(e.mean, o.mean), toward(e.inFlight, o.inFlight), e.cohorts + o.cohorts, toward(e.quick, o.quick),
	}
}

// weighing returns e with a weight of at most n.
func (e estimate) weighing(n float64) estimate {
	e.n = min(e.n, n)
	return e
}

// extended returns e merged with the next estimate, unless latency has changed
// between them. Then it returns only the next.
func (e estimate) extended(next estimate) estimate {
	if e.n > 0 && !e.suddenlyAbove(next) && !next.suddenlyAbove(e) {
		return e.merged(next)
	}
	return next
}

// noise is the standard error of the difference between e and o.
func (e estimate) noise(o estimate) float64 {
	both := e.merged(o).variance // a few calls can look more alike than they are
	return math.Sqrt(max(e.variance, both)/e.n + max(o.variance, both)/o.n)
}

func (e estimate) slowerThan(o estimate) bool { return e.log-o.log > sigmas*e.noise(o)+tolerance }

func (e estimate) suddenlyAbove(o estimate) bool {
	return e.log-o.log > suddenSigmas*e.noise(o)+tolerance
}

func (e estimate) agrees(o estimate) bool { return e.n > 0 && !e.slowerThan(o) && !o.slowerThan(e) }

// An average weighs each value by its samples, and remembers a bounded number of
// those. An ewma cannot, as it gives every value the same weight.
type average struct{ n, value float64 }

func (a *average) add(value float64, samples int, memory float64) {
	if n := float64(samples); n > 0 {
		a.value += (value - a.value) * n / (a.n + n)
		a.n = min(a.n+n, max(memory, 8*n))
	}
}
