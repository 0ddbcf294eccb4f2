// Package gradient steers a limit in proportion to how far latency is from its
// baseline. Once in each round:
//
//	gradient = clamp(Tolerance × baseline / latency, 0.5, 1)
//	goal     = limit × gradient + √limit
//	limit    ← limit + Smoothing × (goal − limit)
//
// With no queue the gradient is 1 and the limit grows by its square root, which
// is also about the queue at which it settles. A call that meets overload sets
// the gradient to 0.5. See [adaptive.Rule] for what the algorithms share.
package gradient

import (
	"cmp"
	"math"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
)

// steepest keeps one bad round from more than halving the limit.
const steepest = 0.5

// Algorithm is the rule's settings. The zero value has the defaults.
type Algorithm struct {
	// Tolerance is the multiple of the baseline up to which latency causes no
	// cut. It is from 1 to 100, and 1.05 by default.
	Tolerance float64
	// Smoothing is how much of the way to its goal the limit goes in one round.
	// It is from 0.01 to 1, and 0.6 by default.
	Smoothing float64
}

// NewController implements [adaptive.Algorithm].
func (a Algorithm) NewController() (adaptive.Controller, error) {
	err := check.First("gradient",
		check.Optional("Tolerance", a.Tolerance, 1, 100),
		check.Optional("Smoothing", a.Smoothing, 0.01, 1),
	)
	if err != nil {
		return nil, err
	}
	return adaptive.Rule(a.next).NewController()
}

func (a Algorithm) next(r adaptive.Round) (float64, weir.Cause) {
	gradient, cause := min(max(cmp.Or(a.Tolerance, 1.05)/r.Slowdown, steepest), 1), adaptive.CauseLatency
	if r.Overloads > 0 {
		gradient, cause = steepest, adaptive.CauseOverload
	}
	goal := r.Limit*gradient + math.Sqrt(r.Limit)
	if goal >= r.Limit {
		cause = adaptive.CauseRoom
	}
	return r.Limit + cmp.Or(a.Smoothing, 0.6)*(goal-r.Limit), cause
}
