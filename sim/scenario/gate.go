package scenario

import (
	"errors"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/backoff"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/sim"
)

// A gate is spelled as in the proxy's file. There is one more kind, the throttle
// that the HTTP and gRPC clients have built in.
type gate struct {
	config.Gate
	ClientBackoff *struct{}
}

func (g gate) Validate() error {
	if g.ClientBackoff != nil && g.Gate != (config.Gate{}) {
		return errors.New("a gate has one kind: list ClientBackoff after its own dash")
	}
	return g.Gate.Validate()
}

// limiter returns the gate's settings if it is an adaptive one.
func (g gate) limiter() (adaptive.Config, bool) {
	settings, _ := g.Settings(nil) // it has been validated
	c, ok := settings.(adaptive.Config)
	return c, ok && g.ClientBackoff == nil
}

func (g gate) isLimiter() bool {
	_, ok := g.limiter()
	return ok
}

func (g gate) build(clock weir.Clock, limiter Limiter) (weir.Gate, error) {
	if c, ok := g.limiter(); ok {
		c.Clock = clock
		return limiter(c)
	}
	if g.ClientBackoff != nil { // the time at which a run starts follows from its seed
		return backoff.New(backoff.Config{Clock: clock, Seed: uint64(clock.Now())}), nil
	}
	return g.Build(clock)
}

func chain(gates []gate, limiter Limiter) sim.NewGate {
	return func(clock weir.Clock) (weir.Gate, error) {
		built := make([]weir.Gate, len(gates))
		for i, g := range gates {
			var err error
			if built[i], err = g.build(clock, limiter); err != nil {
				return nil, err
			}
		}
		return weir.Chain(built...), nil
	}
}
