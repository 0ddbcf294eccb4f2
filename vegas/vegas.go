// Package vegas steers a limit to keep a few calls queued at the backend, as TCP
// Vegas does with packets. Once in each round:
//
//	step   = max(1, log₁₀ limit)
//	queued = limit × (1 − baseline / latency)
//
//	limit ← limit / 2             if a call met overload
//	limit ← limit + Beta × step   if queued < Alpha × step / 2
//	limit ← limit + step          if queued < Alpha × step
//	limit ← limit − step          if queued > Beta × step, or by half the excess if that is more
//
// Of the algorithms it keeps the shortest queue at a large backend. See
// [adaptive.Rule] for what the algorithms share.
package vegas

import (
	"cmp"
	"math"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
)

// Algorithm is the rule's settings. The zero value has the defaults.
type Algorithm struct {
	// Alpha is the queue, in steps, below which the limit grows. It is from 0.1
	// to 10,000, and 2 by default.
	Alpha float64
	// Beta is the queue above which it shrinks. It is from Alpha to 20,000, and
	// twice Alpha by default.
	Beta float64
}

// NewController implements [adaptive.Algorithm].
func (a Algorithm) NewController() (adaptive.Controller, error) {
	a.Alpha = cmp.Or(a.Alpha, 2)
	a.Beta = cmp.Or(a.Beta, 2*a.Alpha)
	if err := check.First("vegas", check.Range("Alpha", a.Alpha, 0.1, 10_000), check.Range("Beta", a.Beta, a.Alpha, 20_000)); err != nil {
		return nil, err
	}
	return adaptive.Rule(a.next).NewController()
}

func (a Algorithm) next(r adaptive.Round) (float64, weir.Cause) {
	step := max(1, math.Log10(r.Limit))
	switch queued := r.Limit * (1 - 1/r.Slowdown); {
	case r.Overloads > 0:
		return r.Limit / 2, adaptive.CauseOverload
	case queued < a.Alpha*step/2:
		return r.Limit + a.Beta*step, adaptive.CauseRoom
	case queued < a.Alpha*step:
		return r.Limit + step, adaptive.CauseRoom
	case queued > a.Beta*step:
		return r.Limit - max(step, (queued-a.Beta*step)/2), adaptive.CauseLatency
	}
	return r.Limit, ""
}
