package scenario

import (
	"errors"
	"fmt"
	"strings"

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
	// Key makes it one gate for each tenant, the only key that simulated calls have.
	Key string
}

func (g gate) Validate() error {
	if g.ClientBackoff != nil && g.Gate != (config.Gate{}) {
		return errors.New("a gate has one kind: list ClientBackoff after its own dash")
	}
	if g.Key != "" && !strings.EqualFold(g.Key, "tenant") {
		return fmt.Errorf("in a scenario Key can only be tenant, not %.40q", g.Key)
	}
	_, err := g.Build(nil)
	return err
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

func (g gate) build(on weir.Clock, limiter Limiter) (weir.Gate, error) {
	if g.Key != "" {
		g.Key = ""
		return weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return g.build(on, limiter) }, Clock: on})
	}
	if c, ok := g.limiter(); ok {
		c.Clock = on
		return limiter(c)
	}
	if g.ClientBackoff != nil { // the time at which a run starts follows from its seed
		return backoff.New(backoff.Config{Clock: on, Seed: uint64(on.Now())}), nil
	}
	return g.Build(on)
}

func chain(gates []gate, limiter Limiter) sim.NewGate {
	return func(on weir.Clock) (weir.Gate, error) {
		built := make([]weir.Gate, len(gates))
		for i, g := range gates {
			var err error
			if built[i], err = g.build(on, limiter); err != nil {
				return nil, err
			}
		}
		return weir.Chain(built...), nil
	}
}
