package sim

import (
	"context"
	"math"

	"github.com/weir/weir"
)

// Oracle plays s against limits that are told the true capacity at every
// instant and shared by the whole fleet, and returns the result of the best.
// It marks the loss that no concurrency limit can be expected to avoid.
func Oracle(s Scenario, o Options) (Result, error) {
	best := Result{Loss: math.Inf(1)}
	for _, headroom := range []float64{1, 1.2, 1.5} {
		gate := &informed{headroom: headroom}
		r, err := Run(s, gate.attach, o)
		if err != nil {
			return Result{}, err
		}
		if r.Loss < best.Loss {
			best = r
		}
	}
	return best, nil
}

type informed struct {
	engine   *engine
	headroom float64
	inFlight int
}

// attach puts the one informed gate at every place of the first tier under test.
func (g *informed) attach(clock weir.Clock) (weir.Gate, error) {
	g.engine = clock.(*engine)
	for i := range g.engine.tiers { // those built so far
		if g.engine.tiers[i].Gate == nil {
			return NoGate(clock)
		}
	}
	return g, nil
}

func (g *informed) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	if float64(g.inFlight) >= g.engine.capacity*g.engine.idle.Seconds()*g.headroom-1e-6 {
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	}
	g.inFlight++
	return weir.NewPermit(g, 0), nil
}

// Release implements [weir.Slot]. The engine ends each permit exactly once.
func (g *informed) Release(uint64, weir.Outcome) { g.inFlight-- }
