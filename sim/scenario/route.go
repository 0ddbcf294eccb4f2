package scenario

import (
	"errors"
	"time"

	"github.com/weir/weir/sim"
)

// A route with only one step may have that step's settings as its own.
type route struct {
	Name, Tier label
	Rate       float64
	Steps      []step
	step
}

type step struct {
	Resource label
	Service  []class
	Hold     bool
	Stream   *stream

	Call    label
	Times   int
	AtOnce  bool
	Retries int
}

type stream struct {
	Events    int
	Gap       time.Duration
	Lead      []class
	Irregular bool
}

type resource struct {
	Name       label
	Workers    int
	Sharing    bool
	Contention float64
}

func (s stream) Validate() error {
	if s.Events == 0 && s.Gap == 0 {
		return errors.New("say how often it sends, as in {events: 20} or {gap: 30ms}")
	}
	return nil
}

func (r route) Validate() error {
	switch {
	case r.Name == "":
		return errors.New("a route needs a name")
	case r.Rate < 0:
		return errors.New("a route's Rate cannot be negative")
	case len(r.Steps) > 0 && r.isSet():
		return errors.New("with Steps, settings such as resource, service and call go in a step")
	case len(r.Steps) == 0 && !r.isSet():
		return errors.New("say what the route does, as in service: 20ms, or list its steps")
	}
	return nil
}

func (s step) isSet() bool {
	return s.Resource != "" || s.Service != nil || s.Hold || s.Stream != nil || s.Call != "" || s.Times != 0 || s.AtOnce || s.Retries != 0
}

func (r route) route() sim.Route {
	out, steps := sim.Route{Name: string(r.Name), Tier: string(r.Tier)}, r.Steps
	if len(steps) == 0 {
		steps = []step{r.step}
	}
	for _, s := range steps {
		made := sim.Step{
			Resource: string(s.Resource), Service: classes(s.Service), Hold: s.Hold,
			Call: string(s.Call), Times: s.Times, AtOnce: s.AtOnce, Retries: s.Retries,
		}
		if s.Stream != nil {
			made.Stream = sim.Stream{Events: s.Stream.Events, Gap: s.Stream.Gap, Lead: classes(s.Stream.Lead), Irregular: s.Stream.Irregular}
		}
		out.Steps = append(out.Steps, made)
	}
	return out
}
