package sim

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
)

// A service is what calls meet. The engine knows only routes: a scenario without
// them gets a resource and a nameless route for each tier, which calls the next.
type service struct {
	tiers     []*tier
	resources []*resource // those that results list
	delay     *resource   // for steps that need none
	routes    []*route
	byName    map[string]*route
}

type route struct {
	name  string
	tier  *tier
	steps []step
	// account has the figures of users' calls to it.
	account *account

	// Under the present conditions, with the routes that it calls:
	outlook
	reckoned int // the engine's count of reckonings, if outlook is up to date
}

type step struct {
	Step
	resource *resource
	network  time.Duration // passes before the work
	callee   *route
}

// build makes the scenario's tiers, resources and routes.
func (e *engine) build(gate NewGate) error {
	for _, spec := range e.allTiers() {
		t := &tier{Tier: spec, newGate: spec.Gate, gates: make([]weir.Gate, max(spec.Fleet, 1))}
		if t.newGate == nil {
			t.newGate = gate
		}
		for i := range min(len(t.gates), fewGates) {
			if e.makeGate(t, i); e.err != nil {
				return e.err
			}
		}
		e.tiers = append(e.tiers, t)
	}
	e.delay = &resource{nextEnd: never, stretch: 1}
	if len(e.Routes) > 0 {
		e.buildRoutes()
		return nil
	}
	for i, t := range e.tiers {
		r := e.addResource(Resource{Name: t.Name, Sharing: t.Sharing, Contention: t.Contention})
		e.routes = append(e.routes, &route{tier: t, steps: []step{{Hold: t.Blocking, resource: r}}})
		if i > 0 {
			e.routes[i-1].steps = append(e.routes[i-1].steps, step{Times: 1, callee: e.routes[i]})
		}
	}
	e.routes[0].account = e.openAccount("", e.routes[0])
	e.byName = map[string]*route{"": e.routes[0]}
	return nil
}

func (e *engine) buildRoutes() {
	resources := map[string]*resource{"": e.delay}
	for _, spec := range e.Resources {
		resources[spec.Name] = e.addResource(spec)
	}
	e.byName = map[string]*route{}
	for _, spec := range e.Routes {
		t := e.tiers[max(slices.IndexFunc(e.tiers, func(t *tier) bool { return t.Name == spec.Tier }), 0)]
		r := &route{name: spec.Name, tier: t}
		r.account = e.openAccount(r.name, r)
		e.routes, e.byName[r.name] = append(e.routes, r), r
	}
	for i, r := range e.routes {
		for _, s := range e.Routes[i].Steps {
			s.Times = max(s.Times, 1)
			r.steps = append(r.steps, step{Step: s, resource: resources[s.Resource], callee: e.byName[s.Call]})
		}
	}
}

func (e *engine) addResource(spec Resource) *resource {
	r := &resource{spec: spec, index: len(e.resources), nextEnd: never, drift: newWander(e.Drift)}
	e.resources = append(e.resources, r)
	return r
}

// apply puts the resources in the phase's condition.
func (e *engine) apply(p *Phase) {
	for i, r := range e.resources {
		c := p.Resources[r.spec.Name]
		if c.Workers = cmp.Or(c.Workers, r.spec.Workers); len(e.Routes) == 0 {
			b, work := p.Backends[i], &e.routes[i].steps[0]
			c = Condition{Workers: b.Workers, Stalled: b.Stalled, ErrorShare: b.ErrorShare, ErrorKind: b.ErrorKind}
			work.Service, work.network = b.Service, b.Network
		}
		r.change(e.now, c)
	}
}
