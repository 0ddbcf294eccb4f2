package sim

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// eagerGates of a fleet are made at the start. The others are made for their
// first call, so that a run's cost follows its calls and not its fleet.
const eagerGates = 100

// A service is what calls meet. The engine knows only routes: a scenario without
// them gets a resource and a nameless route for each tier, which calls the next.
type service struct {
	tiers     []*tier
	resources []*resource // those that results list
	delay     *resource   // for steps that need none
	routes    []*route
	byName    map[string]*route
}

type tier struct {
	Tier
	newGate NewGate
	gates   []weir.Gate // nil until made

	offered, refused, inFlight int
	decisions                  []weir.Decision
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
		for i := range min(len(t.gates), eagerGates) {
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
		e.routes = append(e.routes, &route{tier: t, steps: []step{{Step: Step{Hold: t.Blocking}, resource: r}}})
		if i > 0 {
			e.routes[i-1].steps = append(e.routes[i-1].steps, step{Step: Step{Times: 1}, callee: e.routes[i]})
		}
	}
	e.routes[0].account = e.openAccount("", e.tiers[0])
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
		r := &route{name: spec.Name, tier: t, account: e.openAccount(spec.Name, t)}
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

// makeGate makes one gate of a fleet. If it cannot, the run ends.
func (e *engine) makeGate(t *tier, i int) {
	var err error
	if t.gates[i], err = t.newGate(e); err != nil {
		t.gates[i], e.err, e.over = weir.Chain(), fmt.Errorf("sim: making a gate: %w", err), true
	}
}

// apply puts the resources in the phase's condition.
func (e *engine) apply(p *Phase) {
	for i, r := range e.resources {
		r.catchUp(e.now)
		if len(e.Routes) > 0 {
			r.Condition = p.Resources[r.spec.Name]
			r.Workers = cmp.Or(r.Workers, r.spec.Workers)
		} else {
			b, work := p.Backends[i], &e.routes[i].steps[0]
			r.Condition = Condition{Workers: b.Workers, Stalled: b.Stalled, ErrorShare: b.ErrorShare, ErrorKind: b.ErrorKind}
			work.Service, work.network = b.Service, b.Network
		}
		r.update(e.now)
	}
}

// An outlook is what one call of a route can expect.
type outlook struct {
	idle     spread  // its latency when it meets no queue
	succeeds float64 // the chance that it meets no error
	needs    []need
}

// A need is the mean time for which a call has a worker of a resource.
type need struct {
	resource *resource
	time     float64
}

func (o *outlook) need(r *resource, time float64) {
	if i := slices.IndexFunc(o.needs, func(n need) bool { return n.resource == r }); i >= 0 {
		o.needs[i].time += time
	} else if r.bounded() || r.Stalled {
		o.needs = append(o.needs, need{r, time})
	}
}

// foresee brings a route's outlook up to date.
func (e *engine) foresee(r *route) *outlook {
	o := &r.outlook
	if r.reckoned == e.reckonings {
		return o
	}
	r.reckoned, *o = e.reckonings, outlook{succeeds: 1, needs: o.needs[:0]}
	for i := len(r.steps) - 1; i >= 0; i-- { // from the last, as a held worker waits for those after it
		s := &r.steps[i]
		var takes spread
		if s.callee != nil {
			callee := e.foresee(s.callee)
			takes = callee.idle.repeated(s.Times, s.AtOnce)
			o.succeeds *= math.Pow(callee.succeeds, float64(s.Times))
			for _, n := range callee.needs {
				o.need(n.resource, n.time*float64(s.Times))
			}
		} else {
			work, lead, by := moments(s.Service), moments(s.Stream.Lead), s.resource.stretch
			takes = spread{math.Round((work.mean + lead.mean) * by), (work.variance + lead.variance) * by * by}
			o.succeeds *= 1 - s.resource.ErrorShare
			if o.need(s.resource, takes.mean); s.Hold && takes.mean > 0 {
				o.need(s.resource, o.idle.mean)
			}
			takes.mean += float64(s.network)
		}
		o.idle = spread{o.idle.mean + takes.mean, o.idle.variance + takes.variance}
	}
	return o
}

// repeated is the time that n such calls take. At once, that is the longest of
// them, by Blom's estimate for a normal distribution.
func (s spread) repeated(n int, atOnce bool) spread {
	times := float64(n)
	if !atOnce {
		return spread{s.mean * times, s.variance * times}
	}
	longest := s.mean + math.Sqrt(2*s.variance)*math.Erfinv(2*(times-0.375)/(times+0.25)-1)
	return spread{min(longest, s.mean*times), s.variance}
}
