package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/sim"
)

type traffic struct {
	Rate    float64
	Callers int
	Think   time.Duration
	Sources []source
}

type source struct {
	Name, Route, Tenant label
	Share               float64
	Priority            weir.Priority
	Tenants             int
}

type phase struct {
	Name   label
	For    time.Duration
	RampTo *spelling.Rate
	traffic
	backend
	Tiers     map[label]backend
	Rates     map[label]spelling.Rate // by route
	Resources map[label]sim.Condition

	document *document
}

// start returns what the first phase inherits.
func (d *document) start() phase {
	p := phase{traffic: d.traffic, backend: d.backend, Tiers: map[label]backend{}, Rates: map[label]spelling.Rate{}, document: d}
	for _, t := range d.Tiers {
		p.Tiers[t.Name] = t.backend
	}
	for _, r := range d.Routes {
		p.Rates[r.Name] = spelling.Rate(r.Rate)
	}
	return p
}

func (p *phase) Validate() error {
	d := p.document
	switch {
	case d == nil:
		return errors.New("a phase is empty")
	case p.For == 0:
		return errors.New("say how long the phase lasts, as in for: 30s")
	case len(d.Tiers) == 0 && len(p.Tiers) > 0:
		return errors.New("a phase can change Tiers only if the scenario lists them")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Tiers)) {
		if !d.hasTier(name, len(d.Tiers)) {
			return fmt.Errorf("none of the Tiers is called %.40q", name)
		}
	}
	if err := p.checkRoutes(); err != nil {
		return err
	}
	if len(d.Tiers) > 0 && p.isSet() {
		return errors.New("name the tier that changes, as in tiers: {" + string(d.Tiers[0].Name) + ": {workers: 8}}")
	}
	s := d.scenario()
	s.Phases = []sim.Phase{p.phase()}
	for i, b := range s.Phases[0].Backends {
		if b.Workers > 0 && len(b.Service) == 0 {
			return fmt.Errorf("%s has Workers, so it needs the time that a call takes, as in service: 20ms", cmp.Or(s.Tiers[i].Name, "the backend"))
		}
	}
	return validate(s)
}

func (p *phase) checkRoutes() error {
	d := p.document
	if len(d.Routes) == 0 {
		if len(p.Rates)+len(p.Resources) > 0 {
			return errors.New("a phase can have Rates and Resources only if the scenario lists routes")
		}
		return nil
	}
	known := make(map[label]bool, len(d.Routes))
	for _, r := range d.Routes {
		known[r.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(p.Rates)) {
		switch {
		case !known[name]:
			return fmt.Errorf("Rates[%.40q] is for none of the routes", name)
		case p.Rates[name] < 0:
			return fmt.Errorf("Rates[%.40q] cannot be negative", name)
		}
	}
	changesTier := slices.ContainsFunc(slices.Collect(maps.Values(p.Tiers)), backend.isSet)
	switch byRoute := p.routesRate() > 0; {
	case p.isSet() || changesTier:
		return errors.New("in a scenario with routes, name the resource that changes, as in resources: {db: {workers: 8}}")
	case byRoute && (p.Rate > 0 || len(p.Sources) > 0):
		return errors.New("routes have rates of their own, so change those, as in rates: {" + string(d.Routes[0].Name) + ": 100/s}; Rate and Sources are for when they have none")
	case !byRoute && len(p.Sources) == 0 && (p.Rate > 0 || p.Callers > 0 || p.RampTo != nil):
		return errors.New("say which routes are called: give each a rate, or list sources that name them")
	case slices.ContainsFunc(p.Sources, func(s source) bool { return s.Route == "" }):
		return errors.New("in a scenario with routes, each of the Sources needs a route")
	}
	return nil
}

// routesRate is the sum of the routes' own rates.
func (p *phase) routesRate() (total float64) {
	for _, r := range p.document.Routes {
		total += float64(p.Rates[r.Name])
	}
	return total
}

// next returns what the following phase inherits: all but the name, length, ramp and stalls.
func (p phase) next() phase {
	if total := p.routesRate(); p.RampTo != nil && total > 0 {
		p.Rates = maps.Clone(p.Rates)
		for name := range p.Rates {
			p.Rates[name] *= *p.RampTo / spelling.Rate(total)
		}
	} else if p.RampTo != nil {
		p.Rate = float64(*p.RampTo)
	}
	p.Name, p.For, p.RampTo, p.Stalled = "", 0, nil, false
	p.Tiers, p.Resources = maps.Clone(p.Tiers), maps.Clone(p.Resources)
	for name, b := range p.Tiers {
		b.Stalled = false
		p.Tiers[name] = b
	}
	for name, c := range p.Resources {
		c.Stalled = false
		p.Resources[name] = c
	}
	return p
}

func (p *phase) phase() sim.Phase {
	out := sim.Phase{Name: string(p.Name), Length: p.For, Rate: p.Rate + p.routesRate(), Callers: p.Callers, Think: p.Think, Sources: p.sources()}
	if p.RampTo != nil {
		out.RampTo = cmp.Or(float64(*p.RampTo), 1e-9) // to the engine, zero is no ramp
	}
	switch d := p.document; {
	case len(d.Routes) > 0:
		out.Resources = make(map[string]sim.Condition, len(p.Resources))
		for name, c := range p.Resources {
			out.Resources[string(name)] = c
		}
	case len(d.Tiers) > 0:
		for _, t := range d.Tiers {
			out.Backends = append(out.Backends, p.Tiers[t.Name].backend())
		}
	default:
		out.Backends = []sim.Backend{p.backend.backend()}
	}
	return out
}

func (p *phase) sources() (sources []sim.Source) {
	equal := !slices.ContainsFunc(p.Sources, func(s source) bool { return s.Share != 0 })
	for _, s := range p.Sources {
		if equal {
			s.Share = 1
		}
		sources = append(sources, sim.Source{
			Name: cmp.Or(string(s.Name), string(s.Tenant), s.Priority.String()), Route: string(s.Route),
			Share: s.Share, Priority: s.Priority, Tenant: string(s.Tenant), Tenants: s.Tenants,
		})
	}
	for _, r := range p.document.Routes {
		if rate := float64(p.Rates[r.Name]); rate > 0 {
			sources = append(sources, sim.Source{Route: string(r.Name), Share: rate})
		}
	}
	return sources
}
