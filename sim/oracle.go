package sim

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir"
)

// Oracle plays s against limits that are told the true capacity at every
// instant and shared by the whole fleet, and returns the result of the best.
// It marks the loss that no concurrency limit can be expected to avoid.
//
// With Routes, it limits those that ask for more than their fair share, where a
// user's request first meets a gate under test, and refuses nothing further in.
func Oracle(s Scenario, o Options) (Result, error) {
	headrooms := []float64{1, 1.2, 1.5}
	if len(s.Routes) > 0 { // light routes need a little room left for them
		headrooms = []float64{0.85, 1, 1.2, 1.5}
	}
	best := Result{Loss: math.Inf(1)}
	for _, headroom := range headrooms {
		gate := &informed{headroom: headroom, inFlight: map[*route]*slots{}}
		r, err := Run(s, gate.attach, o)
		if err != nil {
			return Result{}, err
		}
		if r.Loss+r.RouteLoss < best.Loss+best.RouteLoss {
			best = r
		}
	}
	return best, nil
}

type informed struct {
	engine   *engine
	headroom float64
	inFlight map[*route]*slots
}

// slots counts a route's calls in flight.
type slots int

// Release implements [weir.Slot]. The engine ends each permit exactly once.
func (n *slots) Release(uint64, weir.Outcome) { *n-- }

// attach puts the one informed gate at every place under test.
func (g *informed) attach(clock weir.Clock) (weir.Gate, error) {
	g.engine = clock.(*engine)
	return g, nil
}

func (g *informed) Acquire(ctx context.Context, _ weir.Request) (weir.Permit, error) {
	v := ctx.(*visit)
	for caller := v.parent; caller != nil; caller = caller.parent {
		if caller.route.tier.Gate == nil {
			return weir.Permit{}, nil
		}
	}
	if v.call.hangs { // it will take nothing from the others
		return weir.Permit{}, nil
	}
	r := v.call.root.route
	if g.inFlight[r] == nil {
		g.inFlight[r] = new(slots)
	}
	inFlight := g.inFlight[r]
	if float64(*inFlight) >= g.limit(r)-1e-6 {
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	}
	*inFlight++
	return weir.NewPermit(inFlight, 0), nil
}

// limit is the calls in flight that give a route its share, by Little's law.
func (g *informed) limit(r *route) float64 {
	c := r.account.claim
	switch {
	case len(g.engine.claims) == 1:
		return g.engine.knee * g.headroom
	case c == nil || c.bottleneck == nil:
		return math.Inf(1)
	}
	return c.gets * r.idle.mean / float64(time.Second) * g.headroom
}
