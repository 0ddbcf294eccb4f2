// Package aimd steers a limit by additive increase and multiplicative decrease,
// as TCP Reno steers its window. Once in each round:
//
//	limit ← limit × Backoff    if a call met overload, or latency > Tolerance × baseline
//	limit ← limit + Increase   otherwise
//
// After a cut, a round holds only calls admitted under the new limit, so one event causes
// one cut however many calls it touches.
//
// Of the algorithms it reacts most readily to timeouts and pushback, and leaves
// most capacity unused: its limit is a sawtooth. See [adaptive.Rule] for what
// the algorithms share.
package aimd

import (
	"cmp"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
)

// Algorithm is the rule's settings. The zero value has the defaults.
type Algorithm struct {
	// Increase is added to the limit after a good round. It is from 0.01 to
	// 10,000, and 1 by default.
	Increase float64
	// Backoff multiplies the limit after a bad round. It is from 0.1 to 0.99, and
	// 0.5 by default.
	Backoff float64
	// Tolerance is the multiple of the baseline at which latency is a breach. It
	// is from 1.05 to 100. The default, 1.7, lets a halving just empty the queue.
	Tolerance float64
}

// NewController implements [adaptive.Algorithm].
func (a Algorithm) NewController() (adaptive.Controller, error) {
	err := check.First("aimd",
		check.Optional("Increase", a.Increase, 0.01, 10_000),
		check.Optional("Backoff", a.Backoff, 0.1, 0.99),
		check.Optional("Tolerance", a.Tolerance, 1.05, 100),
	)
	if err != nil {
		return nil, err
	}
	return adaptive.Rule(a.next).NewController()
}

func (a Algorithm) next(r adaptive.Round) (float64, weir.Cause) {
	switch backoff := cmp.Or(a.Backoff, 0.5); {
	case r.Overloads > 0:
		return r.Limit * backoff, adaptive.CauseOverload
	case r.Slowdown > cmp.Or(a.Tolerance, 1.7):
		return r.Limit * backoff, adaptive.CauseLatency
	}
	return r.Limit + cmp.Or(a.Increase, 1), adaptive.CauseRoom
}
