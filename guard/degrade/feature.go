package degrade

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/internal/tally"
)

// The causes of a [Change], and of a feature's being off.
const (
	CauseLoad     weir.Cause = "load"
	CauseFailures weir.Cause = "failures"
	CauseOperator weir.Cause = "operator"
)

// The states of a feature, in order of how much they let through.
const (
	held     uint32 = iota // off, by load or by an operator
	failing                // off, by its breaker
	watched                // on, as far as its breaker allows
	forcedOn               // on
)

// A Feature is one optional part of a service. It is a [weir.Gate] that admits
// calls while it is on, so middleware can guard a whole optional route with it.
type Feature struct {
	state    atomic.Uint32
	breaker  *breaker.Breaker
	rejected tally.Rejections
	forced   atomic.Uint64 // calls admitted while it was forced on

	name  string
	offBy weir.Cause // as last reported, and empty for on; guarded by Controller.mu
}

// Enabled reports whether the feature is on, in one atomic load. A feature that
// is only checked this way never learns of its failures: see [Do].
func (f *Feature) Enabled() bool { return f.state.Load() >= watched }

// Acquire admits a call if the feature is on. Its outcome counts towards the
// feature's success rate.
func (f *Feature) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	switch f.state.Load() {
	case held:
		f.rejected.Add(weir.AtLimit, r.Priority)
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	case forcedOn:
		f.forced.Add(1)
		return weir.Permit{}, nil
	}
	return f.breaker.Acquire(ctx, r)
}

// Stats is that of the feature's breaker, with the calls that it answered while
// held off or on, and a reading of whether it is on.
func (f *Feature) Stats() weir.Stats {
	s := f.breaker.Stats()
	f.rejected.Report(&s.Counts)
	s.Admitted += f.forced.Load()
	s.Level = weir.Safe // the service is well without it, so load balancers must not look elsewhere
	s.Readings = append(s.Readings, weir.Reading{Name: "feature_enabled", Help: "1 while the feature is on.", Value: tally.OneIf(f.Enabled())})
	return s
}

// Do returns what primary returns if the feature is on and primary succeeds, and
// otherwise what fallback returns. An error or panic counts against the feature,
// unless ctx was cancelled. A panic goes on.
func Do[T any](ctx context.Context, f *Feature, primary func(context.Context) (T, error), fallback func() T) T {
	permit, err := f.Acquire(ctx, weir.Request{Priority: weir.PriorityFrom(ctx)})
	if err != nil {
		return fallback()
	}
	defer permit.Done(weir.Failure)
	value, err := primary(ctx)
	switch {
	case err == nil:
		permit.Done(weir.Success)
		return value
	case errors.Is(ctx.Err(), context.Canceled):
		permit.Done(weir.Ignore)
	default:
		permit.Done(weir.Failure)
	}
	return fallback()
}
