package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/internal/check"
)

// Validate returns an error that names the first invalid field or exceeded limit.
func (s Scenario) Validate() error {
	if len(s.Phases) == 0 {
		return errors.New("sim: Phases is empty")
	}
	gates := 0
	for _, t := range s.Tiers {
		gates += t.Fleet
	}
	if err := check.First("sim",
		check.Range("Timeout", s.Timeout, time.Microsecond, maxLength),
		check.Range("Retries", s.Retries, 0, maxRetries),
		check.Optional("Backoff", s.Backoff, time.Microsecond, time.Hour),
		check.Range("Repeat", s.Repeat, 0, maxPhases/len(s.Phases)),
		check.Range("the number of Phases", len(s.Phases), 1, maxPhases),
		each("Drift", s.Drift, maxVariations, Variation.check),
		each("Bursts", s.Bursts, maxVariations, Variation.check),
		each("Tiers", s.Tiers, maxTiers, s.checkTier),
		check.Range("the Fleet of all tiers", gates, 0, maxFleet),
		each("Resources", s.Resources, maxResources, s.checkResource),
		check.Range("the number of Routes", len(s.Routes), min(len(s.Resources), 1), maxRoutes),
	); err != nil {
		return err
	}
	graph, err := s.checkRoutes()
	if err == nil {
		err = each("Phases", s.Phases, maxPhases, func(p Phase) error { return s.checkPhase(p, graph) })
	}
	if err == nil {
		err = s.checkSize(graph)
	}
	return check.First("sim", err)
}

// each checks the length of a list and then its items, and says which is at fault.
func each[T any](list string, items []T, most int, checkItem func(T) error) error {
	if err := check.Range("the number of "+list, len(items), 0, most); err != nil {
		return err
	}
	for i, item := range items {
		if err := checkItem(item); err != nil {
			return fmt.Errorf("%s[%d].%w", list, i, err)
		}
	}
	return nil
}

// forbid returns an error with the given text, which begins with a field's name, if wrong is true.
func forbid(wrong bool, text string) error {
	if wrong {
		return errors.New(text)
	}
	return nil
}

// lookUp returns an error unless the name in a field was found in a list.
func lookUp(found bool, field, name, list string) error {
	if found {
		return nil
	}
	return fmt.Errorf("%s is %.40q, and none of the %s is called that", field, name, list)
}

func (o Options) check(s Scenario) error {
	parts := len(s.Routes) + len(s.Resources) + 1
	return check.First("sim", check.Optional("Options.Points", o.Points, 2, min(100_000, maxFigures/parts)))
}

func (v Variation) check() error {
	return cmp.Or(check.Range("Sigma", v.Sigma, 0, 2), check.Range("Lasts", v.Lasts, time.Microsecond, maxLength))
}

func (s Scenario) checkTier(t Tier) error {
	return cmp.Or(
		forbid(len(s.Routes) > 0 && t.Sharing, "Sharing is set on a resource, in a scenario with routes"),
		forbid(len(s.Routes) > 0 && t.Blocking, "Blocking is for a scenario without routes: give a step Hold"),
		checkSharing(t.Sharing, t.Contention),
		forbid(t.Blocking && t.Sharing, "Blocking needs a pool, not Sharing"),
		check.Range("Fleet", t.Fleet, 0, maxFleet),
	)
}

func checkSharing(sharing bool, contention float64) error {
	return cmp.Or(forbid(contention != 0 && !sharing, "Contention needs Sharing"), check.Range("Contention", contention, 0, 100))
}

// resource returns the index of the first resource with a name, or -1.
func (s Scenario) resource(name string) int {
	return slices.IndexFunc(s.Resources, func(r Resource) bool { return r.Name == name })
}

func (s Scenario) checkResource(r Resource) error {
	first := s.resource(r.Name)
	s.Resources = s.Resources[first+1:]
	return cmp.Or(
		forbid(r.Name == "", "Name is empty"),
		forbid(s.resource(r.Name) >= 0, fmt.Sprintf("Name is %.40q, like that of another resource", r.Name)),
		check.Range("Workers", r.Workers, 0, maxInFlight),
		checkSharing(r.Sharing, r.Contention),
	)
}

func (s Scenario) checkPhase(p Phase, routes graph) error {
	backends := len(s.allTiers())
	if len(s.Routes) > 0 {
		backends = 0
	}
	err := cmp.Or(
		check.Range("Length", p.Length, time.Microsecond, maxLength),
		check.Range("Rate", p.Rate, 0, maxCalls),
		check.Range("RampTo", p.RampTo, 0, maxCalls),
		check.Range("Callers", p.Callers, 0, maxInFlight),
		check.Range("Think", p.Think, 0, maxLength),
		check.Range("Backends' length", len(p.Backends), backends, backends),
		forbid(len(s.Routes) > 0 && len(p.Sources) == 0 && (p.Rate > 0 || p.RampTo > 0 || p.Callers > 0), "Sources must say which routes are called"),
		each("Sources", p.Sources, maxRoutes, func(source Source) error {
			return cmp.Or(
				checkShare(source.Share), check.Range("Tenants", source.Tenants, 0, maxCalls),
				lookUp(routes[source.Route] != nil || len(routes) == 0 && source.Route == "", "Route", source.Route, "routes"))
		}),
		each("Backends", p.Backends, maxTiers, Backend.check),
	)
	for _, name := range slices.Sorted(maps.Keys(p.Resources)) {
		if s.resource(name) < 0 {
			err = cmp.Or(err, fmt.Errorf("Resources[%.40q] is none of the scenario's resources", name))
		} else if wrong := p.Resources[name].Validate(); wrong != nil {
			err = cmp.Or(err, fmt.Errorf("Resources[%.40q].%w", name, wrong))
		}
	}
	return err
}

// Validate returns an error that names the first invalid field.
func (c Condition) Validate() error {
	return cmp.Or(
		check.Range("Workers", c.Workers, 0, maxInFlight),
		check.Optional("Slower", c.Slower, 0.001, 1e6),
		checkErrors(c.ErrorShare, c.ErrorKind),
	)
}

func (b Backend) check() error {
	return cmp.Or(
		check.Range("Workers", b.Workers, min(len(b.Service), 1), maxInFlight),
		check.Range("Network", b.Network, 0, time.Hour),
		checkErrors(b.ErrorShare, b.ErrorKind),
		each("Service", b.Service, maxKinds, Class.check),
	)
}

func (c Class) check() error {
	return cmp.Or(checkShare(c.Share), check.Range("Mean", c.Mean, time.Microsecond, time.Hour), check.Range("Sigma", c.Sigma, 0, 3))
}

func checkErrors(share float64, kind ErrorKind) error {
	return cmp.Or(check.Range("ErrorShare", share, 0, 1), check.Range("ErrorKind", kind, QuickError, Impatient))
}

func checkShare(share float64) error { return check.Range("Share", share, 1e-9, 1e9) }

// checkRoutes returns the scenario's routes by name, with their sizes.
func (s Scenario) checkRoutes() (graph, error) {
	routes := make(graph, len(s.Routes))
	for i := range s.Routes {
		r := &s.Routes[i]
		if routes[r.Name] != nil {
			return nil, fmt.Errorf("Routes[%d].Name is %.40q, like that of another route", i, r.Name)
		}
		routes[r.Name] = &node{Route: r}
	}
	err := each("Routes", s.Routes, maxRoutes, func(r Route) error {
		return cmp.Or(
			forbid(r.Name == "", "Name is empty"),
			lookUp(r.Tier == "" || slices.ContainsFunc(s.Tiers, func(t Tier) bool { return t.Name == r.Tier }), "Tier", r.Tier, "tiers"),
			forbid(len(r.Steps) == 0, "Steps is empty"),
			each("Steps", r.Steps, maxSteps, func(step Step) error { return s.checkStep(step, routes) }),
		)
	})
	if err == nil {
		err = each("Routes", s.Routes, maxRoutes, func(r Route) error { return routes.measure(routes[r.Name]) })
	}
	return routes, err
}

func (s Scenario) checkStep(step Step, routes graph) error {
	stream := step.Stream
	streams := stream.Events != 0 || stream.Gap != 0
	shaped := stream.Lead != nil || stream.Irregular
	if step.Call != "" {
		return cmp.Or(
			forbid(step.Resource != "" || step.Service != nil || step.Hold || streams || shaped, "Call cannot go with work: make that a step of its own"),
			lookUp(routes[step.Call] != nil, "Call", step.Call, "routes"),
			check.Range("Times", step.Times, 0, maxTimes),
			check.Range("Retries", step.Retries, 0, maxRetries),
		)
	}
	i := s.resource(step.Resource)
	return cmp.Or(
		forbid(step.Times != 0 || step.AtOnce || step.Retries != 0, "Call is needed for Times, AtOnce and Retries"),
		forbid(len(step.Service) == 0, "Service or Call is needed in every step"),
		lookUp(i >= 0 || step.Resource == "", "Resource", step.Resource, "resources"),
		forbid(step.Hold && (i < 0 || s.Resources[i].Sharing), "Hold needs a resource that is a pool"),
		each("Service", step.Service, maxKinds, Class.check),
		forbid(stream.Events != 0 && stream.Gap != 0, "Stream takes Events or a Gap, not both"),
		forbid(shaped && !streams, "Stream needs Events or a Gap"),
		check.Range("Stream.Events", stream.Events, 0, maxEvents),
		check.Optional("Stream.Gap", stream.Gap, time.Microsecond, time.Hour),
		each("Stream.Lead", stream.Lead, maxKinds, Class.check),
	)
}
