package loss

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/vegas"
)

// A contender is one column of a table.
type contender struct {
	name string
	play func(*testing.T, sim.Scenario, sim.Options) (sim.Result, error)
}

var (
	oracle = contender{"oracle", func(_ *testing.T, s sim.Scenario, o sim.Options) (sim.Result, error) { return sim.Oracle(s, o) }}
	auto   = ours("auto", adaptive.Auto{})
	// still shows what Auto's states do for any rule, as aimd, gradient and vegas run inside them too.
	still       = ours("still rule", adaptive.Rule(func(r adaptive.Round) (float64, weir.Cause) { return r.Limit, "" }))
	peerDefault = theirs("failsafe-go", func(sim.Scenario) adaptivelimiter.Builder[struct{}] { return adaptivelimiter.NewBuilder[struct{}]() })
	peerTuned   = theirs("tuned", tuned)
	none        = contender{"no limiter", func(_ *testing.T, s sim.Scenario, o sim.Options) (sim.Result, error) {
		return sim.Run(s, sim.NoGate, o)
	}}

	forSystems    = []contender{oracle, auto, peerDefault, none}
	forOneBackend = []contender{
		oracle, auto, ours("aimd", aimd.Algorithm{}), ours("gradient", gradient.Algorithm{}), ours("vegas", vegas.Algorithm{}), still,
		peerDefault, peerTuned, none,
	}
)

func ours(name string, algorithm adaptive.Algorithm) contender {
	return contender{name, func(_ *testing.T, s sim.Scenario, o sim.Options) (sim.Result, error) {
		return sim.Run(s, func(c weir.Clock) (weir.Gate, error) {
			return adaptive.New(adaptive.Config{Algorithm: algorithm, Clock: c})
		}, o)
	}}
}

func theirs(name string, builder func(sim.Scenario) adaptivelimiter.Builder[struct{}]) contender {
	return contender{name, func(t *testing.T, s sim.Scenario, o sim.Options) (r sim.Result, err error) {
		o.Sleep = true
		synctest.Test(t, func(*testing.T) {
			r, err = sim.Run(s, func(weir.Clock) (weir.Gate, error) { return peer{builder(s).Build()}, nil }, o)
		})
		return r, err
	}}
}

// peer makes a failsafe-go limiter a gate. Like its own middleware, it records
// every call that was not cancelled.
type peer struct {
	adaptivelimiter.AdaptiveLimiter[struct{}]
}

func (p peer) Acquire(ctx context.Context, _ weir.Request) (weir.Permit, error) {
	permit, ok := p.TryAcquirePermit()
	if !ok {
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	}
	return weir.PermitFunc(func(weir.Outcome) {
		if ctx.Err() != nil {
			permit.Drop()
		} else {
			permit.Record()
		}
	}), nil
}

// tuned sets the limits and the window that failsafe-go's guide leaves to the
// user, knowing the first phase's true workers and latency.
func tuned(s sim.Scenario) adaptivelimiter.Builder[struct{}] {
	rate, latency := math.Inf(1), time.Duration(0)
	for _, b := range s.Phases[0].Backends {
		var mean, shares float64
		for _, c := range b.Service {
			mean, shares = mean+c.Share*c.Mean.Seconds(), shares+c.Share
		}
		if shares > 0 {
			rate, latency = min(rate, float64(b.Workers)*shares/mean), latency+time.Duration(mean/shares*1e9)
		}
		latency += b.Network
	}
	knee := rate * latency.Seconds()
	if len(s.Tiers) > 0 {
		knee /= float64(max(s.Tiers[0].Fleet, 1))
	}
	initial := uint(math.Ceil(1.25 * knee))
	return adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, 5*initial, initial).
		WithRecentWindow(10*latency, 300*latency, 50).WithMaxLimitStabilizationWindow(600 * latency)
}
