package proxy

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/tunable"
	"github.com/weir/weir/ratelimit/redisquota"
)

// retireAfter lets requests that were routed before a reload reach their old gate.
const retireAfter = time.Minute

// A gate is a running Gate.
type gate struct {
	*admin.Gate
	shape
}

// shape is what a gate cannot change without starting afresh.
type shape struct {
	kind    reflect.Type
	key     Source
	maxKeys int
	quota   string
	exact   bool
}

// A change is one gate's part in a reload: either a new gate, or an update.
type change struct {
	name     string
	shape    shape
	settings any
	fresh    weir.Gate
}

// changeGates fills in next.gates, or returns an error with every gate as it was.
func (p *Proxy) changeGates(old, next *settings) error {
	var changes []change
	for _, name := range slices.Sorted(maps.Keys(next.Gates)) {
		c, err := next.plan(name, old.gates[name])
		if err != nil {
			return fmt.Errorf("gates.%s: %w", name, spelling.Reword(err))
		}
		changes = append(changes, c)
	}
	if err := update(changes, old.gates); err != nil {
		return err
	}

	next.gates = map[string]*gate{}
	for _, c := range changes {
		g := old.gates[c.name]
		if c.fresh != nil {
			p.registry.Remove(c.name)
			listed, _ := p.registry.Add(c.name, c.fresh) // Config.check has seen to the names and their number
			g = &gate{listed, c.shape}
		}
		if mode := next.Gates[c.name].Mode; mode != nil {
			g.SetMode(*mode)
		} else {
			g.SetMode(next.Mode)
		}
		next.gates[c.name] = g
	}
	for name, g := range old.gates {
		if next.gates[name] == nil {
			p.registry.Remove(name)
		}
		if next.gates[name] != g {
			time.AfterFunc(retireAfter, g.close)
		}
	}
	return nil
}

func (s *settings) plan(name string, running *gate) (change, error) {
	g := s.Gates[name]
	settings, err := g.Settings(nil)
	c := change{name: name, shape: shape{key: g.Key, maxKeys: g.MaxKeys}}
	if g.Quota != nil {
		settings, c.shape.quota, c.shape.exact = g.quota(name), g.quota(name).Name, g.Quota.Exact
	}
	c.settings, c.shape.kind = settings, reflect.TypeOf(settings)
	switch {
	case err != nil, running != nil && running.shape == c.shape:
	case g.Quota != nil:
		c.fresh, err = redisquota.New(s.redis, g.quota(name))
	case g.Key == Source{}:
		c.fresh, err = config.New(settings)
	default:
		c.fresh, err = admin.NewKeyed(config.New, settings, g.MaxKeys)
	}
	return c, err
}

// update gives the gates that stay their new settings: all of them, or none.
func update(changes []change, running map[string]*gate) error {
	if len(changes) == 0 {
		return nil
	}
	c := changes[0]
	if c.fresh != nil {
		return update(changes[1:], running)
	}
	live, _ := tunable.Of(running[c.name].Unwrap())
	before := live.Config()
	if err := live.Update(c.settings); err != nil {
		return fmt.Errorf("gates.%s: %w", c.name, spelling.Reword(err))
	}
	err := update(changes[1:], running)
	if err != nil {
		_ = live.Update(before) // it took these before
	}
	return err
}
