package adaptive

import "math"

const (
	// Correlations up to noCoupling are noise, and from fullCoupling are plain.
	noCoupling, fullCoupling = 0.2, 0.4
	// couplingMemory samples give a correlation to about ±0.07. Fewer than
	// couplingPrior count for less than half.
	couplingMemory, couplingPrior = 200, 20
)

// coupling correlates a call's latency with how many of the same limiter's calls
// were in flight beside it.
type coupling struct {
	x, xx, y, yy, xy average
	cores
}

// add takes in a window, with its log latencies measured from origin.
func (c *coupling) add(w Window, origin float64) {
	y := math.Log(float64(w.Typical)) - origin
	c.x.add(w.company, w.Samples, couplingMemory)
	c.xx.add(w.companySquared, w.Samples, couplingMemory)
	c.y.add(y, w.Samples, couplingMemory)
	c.yy.add(y*y+w.Spread*w.Spread, w.Samples, couplingMemory)
	c.xy.add(w.companyByLog-w.company*origin, w.Samples, couplingMemory)
}

// strength is 1 at a backend with few workers, where queues come and go by
// chance. It is 0 at a wide backend, or one that a fleet shares.
func (c *coupling) strength() float64 {
	if c.lumpy() {
		return 1
	}
	x, y := c.x.value, c.y.value
	variances := (c.xx.value - x*x) * (c.yy.value - y*y)
	if variances < 1e-6 {
		return 0
	}
	correlation := (c.xy.value - x*y) / math.Sqrt(variances) * c.x.n / (c.x.n + couplingPrior)
	return clamp((correlation-noCoupling)/(fullCoupling-noCoupling), 0, 1)
}
