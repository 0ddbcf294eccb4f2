package sim

import (
	"maps"
	"slices"
)

// systemOverloads are the stories in which a resource of a random system fills up.
var systemOverloads = []story[*system]{
	{"flood", func(g *system) { g.upset(func() { g.flood(g.fillable()) }) }},
	{"floods", func(g *system) {
		g.upset(func() {
			resource := g.fillable()
			for range 3 {
				g.fill(resource, g.heavyRoute(resource), g.logRange(0.4, 1.5))
			}
		})
	}},
	{"cold-flood", func(g *system) {
		g.flood(g.fillable())
		g.play(1)
	}},
	{"everything", func(g *system) { g.upset(func() { g.multiply(g.overload() / g.fullest()) }) }},
	{"ramp", func(g *system) {
		g.play(0.1)
		p := g.play(0.9)
		p.RampTo = p.Rate * g.between(1.5, 3) / g.fullest()
	}},
	{"slower", func(g *system) {
		g.upset(func() {
			resource := g.fillable()
			g.change(resource, Condition{Slower: min(g.logRange(1.2, 2.5)/g.load(resource), 6)})
		})
	}},
	{"scale-down", func(g *system) {
		g.upset(func() {
			resource := g.fillable()
			g.change(resource, Condition{Workers: max(int(g.busy(resource)/g.logRange(1.2, 3)), 2)})
		})
	}},
	{"two-floods", func(g *system) {
		g.play(0.2)
		calm := slices.Clone(g.rates)
		first := g.flood(g.fillable())
		g.play(0.3)
		g.flood(g.fillable())
		g.play(0.3)
		g.rates[first] = calm[first]
		g.play(0.3)
	}},
}

// systemFalseAlarms are the stories in which nothing should be shed.
var systemFalseAlarms = []story[*system]{
	{"healthy-steady", func(g *system) { g.play(1) }},
	{"healthy-ramp", func(g *system) {
		by := g.logRange(3, 30)
		g.multiply(1 / by)
		g.play(0.2)
		p := g.play(g.logRange(0.05, 0.6))
		p.RampTo = p.Rate * by
		g.multiply(by)
		g.play(0.4)
	}},
	{"healthy-mix", func(g *system) {
		usual, load := slices.Clone(g.rates), g.fullest()
		for range 5 {
			for i := range g.rates {
				g.rates[i] = usual[i] * g.logRange(0.03, 3)
			}
			g.multiply(min(load/g.fullest(), 3))
			g.play(0.2)
		}
	}},
	{"healthy-slow-partner", func(g *system) {
		by := g.logRange(4, 30)
		g.upset(func() { g.change(g.resource("partner"), Condition{Slower: by}) })
		g.Timeout = scale(g.Timeout, by)
	}},
	{"healthy-errors", func(g *system) {
		broken := Condition{ErrorShare: g.logRange(0.02, 0.4), ErrorKind: ErrorKind(g.IntN(len(errorKindNames)))}
		g.upset(func() { g.change(g.IntN(len(g.Resources)), broken) })
	}},
}

// play adds a phase that takes the given part of the story.
func (g *system) play(part float64) *Phase {
	p := Phase{Length: scale(g.length, part), Resources: maps.Clone(g.conditions)}
	for i, rate := range g.rates {
		if p.Rate += rate; rate > 0 {
			p.Sources = append(p.Sources, Source{Route: g.Routes[i].Name, Share: rate})
		}
	}
	g.Phases = append(g.Phases, p)
	return &g.Phases[len(g.Phases)-1]
}

// upset tells of calm, a long time after a change, and calm again.
func (g *system) upset(change func()) {
	calm := slices.Clone(g.rates)
	g.play(0.25)
	change()
	g.play(0.6)
	g.rates = calm
	clear(g.conditions)
	g.play(0.15)
}

func (g *system) change(resource int, c Condition) { g.conditions[g.Resources[resource].Name] = c }

func (g *system) multiply(by float64) {
	for i := range g.rates {
		g.rates[i] *= by
	}
}

// load is the work asked of a resource, as a multiple of its capacity.
func (g *system) load(resource int) float64 {
	return g.busy(resource) / float64(max(g.Resources[resource].Workers, 1))
}

func (g *system) fullest() (load float64) {
	for k := range g.Resources {
		load = max(load, g.load(k))
	}
	return load
}

// fillable picks a resource that can fill, and more often a full one.
func (g *system) fillable() int {
	return g.weighted(len(g.Resources), func(k int) float64 { return g.load(k) * g.load(k) })
}

// heavyRoute picks a route with which users call on a resource, and more often a dear one.
func (g *system) heavyRoute(resource int) int {
	return g.weighted(len(g.Routes), func(i int) float64 { return min(g.rates[i]*1e9, 1) * g.needs[i][resource] })
}

func (g *system) weighted(n int, weight func(int) float64) (chosen int) {
	var total float64
	for i := range n {
		w := weight(i)
		if total += w; w > 0 && g.chance(w/total) {
			chosen = i
		}
	}
	return chosen
}

// fill adds calls of one route that take a further multiple of a resource's capacity.
func (g *system) fill(resource, route int, multiple float64) {
	g.rates[route] += multiple * float64(g.Resources[resource].Workers) / g.needs[route][resource]
}

// flood has one route overload a resource, and returns that route.
func (g *system) flood(resource int) int {
	route := g.heavyRoute(resource)
	g.fill(resource, route, max(g.overload()-g.load(resource), 0.5))
	return route
}
