package sim

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

// mostEvents keeps a random system to about a second of play.
const mostEvents = 1e6

// RandomRoutes returns the scenario for a seed: one service of 2 to 200 routes,
// single or in a fleet, whose costs differ up to a thousandfold and which use
// several resources. It is named as by [Random].
func RandomRoutes(seed uint64) Scenario { return randomSystem(seed, 6, "routes", (*system).routes) }

// RandomStreams is like [RandomRoutes] for a server whose answers are streams of
// 0.4 to 60 s, on slots that queue or are shared. It may also have idle streams,
// and a gateway in front.
func RandomStreams(seed uint64) Scenario { return randomSystem(seed, 7, "streams", (*system).streams) }

// RandomGraph is like [RandomRoutes] for two to six services that call each
// other, up to 20 times in turn or at once.
func RandomGraph(seed uint64) Scenario { return randomSystem(seed, 5, "graph", (*system).graph) }

// A system is a random scenario with routes, in the making.
type system struct {
	dice
	Scenario
	rates      []float64 // of users' calls, by route
	conditions map[string]Condition
	length     time.Duration
	// needs is the seconds of a worker that a call takes, by route and then by
	// resource. It is zero for a resource that never fills.
	needs [][]float64
}

// randomSystem takes a number for each kind, so that one seed tells them different stories.
func randomSystem(seed, number uint64, kind string, design func(*system) (workers int)) Scenario {
	d := newDice(seed, mix(number))
	stories := systemOverloads
	if d.chance(0.3) {
		stories = systemFalseAlarms
	}
	told := oneOf(d, stories)
	for { // most designs are small enough
		g := &system{dice: d, conditions: map[string]Condition{}}
		g.size(design(g))
		told.tell(g)
		g.Name = fmt.Sprintf("%s-%s-%d", told.name, kind, seed)
		g.About = fmt.Sprintf("%d routes on %d resources in %d tiers", len(g.Routes), len(g.Resources), len(g.Tiers))
		if g.Validate() == nil && g.events() < mostEvents {
			return g.Scenario
		}
	}
}

func (g *system) events() (events float64) {
	routes, _ := g.checkRoutes() // they are valid
	for _, p := range g.Phases {
		events += max(p.Rate, p.RampTo) * p.Length.Seconds() * g.meanCall(p, routes).events
	}
	return events
}

// size scales the rates so that they keep the given number of workers of the
// busiest resource calmly at work, and gives the other resources room to match.
func (g *system) size(workers int) {
	e := &engine{Scenario: g.Scenario}
	_ = e.build(NoGate) // which cannot fail
	e.apply(&Phase{})
	for _, r := range e.resources {
		r.stretch = 1
	}
	e.reckonings++
	var slowest, longest float64
	for i, r := range e.routes {
		o, needs := e.foresee(r), make([]float64, len(g.Resources))
		for _, n := range o.needs {
			needs[n.resource.index] = n.time / float64(time.Second)
		}
		g.needs, longest = append(g.needs, needs), max(longest, o.idle.mean+6*math.Sqrt(o.idle.variance))
		if g.rates[i] > 0 && len(o.needs) > 0 {
			slowest = max(slowest, o.idle.mean)
		}
	}
	g.Timeout = scale(max(time.Duration(longest), 200*time.Millisecond), g.logRange(1.5, 5))
	g.length = max(scale(time.Duration(slowest), g.logRange(120, 400)), g.duration(30*time.Second, 90*time.Second))
	g.vary(&g.Scenario, time.Duration(slowest/4), g.length, 0.1)

	calm := func(workers int) float64 { return float64(workers) * calmLoad(workers) / peak(g.Scenario) }
	busiest := 0.0
	for k := range g.Resources {
		busiest = max(busiest, g.busy(k))
	}
	by := calm(workers) * g.between(0.5, 1) / busiest
	for i := range g.rates {
		g.rates[i] *= by
	}
	for k := range g.Resources {
		if r := &g.Resources[k]; r.Workers > 0 {
			for wanted := g.busy(k) / g.between(0.5, 1); calm(r.Workers) < wanted; {
				r.Workers++
			}
		}
	}
}

// busy is the workers of a resource that the present rates would keep at work.
func (g *system) busy(resource int) (workers float64) {
	for i, rate := range g.rates {
		workers += rate * g.needs[i][resource]
	}
	return workers
}

// addResource adds one that size gives at least the given workers, unless that is zero.
func (g *system) addResource(name string, workers int) string {
	r := Resource{Name: name, Workers: workers, Sharing: workers > 0 && g.chance(0.3)}
	if r.Sharing && g.chance(0.5) {
		r.Contention = g.between(0.01, 0.1)
	}
	g.Resources = append(g.Resources, r)
	return name
}

func (g *system) addTier(name string, mostReplicas int) string {
	t := Tier{Name: name}
	if mostReplicas > 1 && g.chance(0.35) {
		t.Fleet = g.count(2, mostReplicas)
	}
	g.Tiers = append(g.Tiers, t)
	return name
}

func (g *system) addRoute(tier string, rate float64, steps ...Step) string {
	name := tier + "/" + strconv.Itoa(len(g.Routes))
	g.Routes, g.rates = append(g.Routes, Route{Name: name, Tier: tier, Steps: steps}), append(g.rates, rate)
	return name
}

func (g *system) work(resource string, mean time.Duration) Step {
	if g.chance(0.1) {
		return Step{Resource: resource, Service: g.service(mean)}
	}
	return Step{Resource: resource, Service: []Class{{Share: 1, Mean: mean, Sigma: g.between(0.2, 0.8)}}}
}

func (g *system) routes() (workers int) {
	workers = g.count(6, 200)
	tier, partner := g.addTier("api", min(workers/2, 20)), g.addResource("partner", 0)
	var pools []string
	for i := range g.count(1, 4) {
		pools = append(pools, g.addResource("pool"+strconv.Itoa(i), 4))
	}
	for i := range g.count(2, 200) {
		cost := g.duration(time.Millisecond, time.Second)
		steps := []Step{g.work(oneOf(g.dice, pools), cost)}
		switch kind := g.Float64(); {
		case i == 0:
		case kind < 0.15: // served from memory
			cost = g.duration(100*time.Microsecond, 2*time.Millisecond)
			steps = []Step{g.work("", cost)}
		case kind < 0.3:
			steps[0].Resource = partner
		case kind < 0.45:
			steps = append(steps, g.work(oneOf(g.dice, append(slices.Clone(pools), partner)), scale(cost, g.logRange(0.1, 1))))
		}
		// Popularity has a long tail, and dear routes tend to be rarer.
		g.addRoute(tier, g.logRange(0.03, 1)/math.Sqrt(float64(i+1)*max(cost, 10*time.Millisecond).Seconds()), steps...)
	}
	return workers
}

func (g *system) streams() (workers int) {
	workers = g.count(4, 256)
	front := g.addTier("llm", min(workers/4, 12))
	server, slots := front, g.addResource("slots", 4)
	g.Resources[0].Sharing = g.Resources[0].Sharing || g.chance(0.25)
	if g.chance(0.2) {
		server = g.addTier("model", min(workers/4, 12))
	}
	typical := g.duration(400*time.Millisecond, time.Minute)
	for i := range g.count(1, 3) {
		lasts := max(typical/time.Duration(1+i*g.count(1, 6)), 400*time.Millisecond)
		step := Step{Resource: slots, Service: []Class{{Share: 1, Mean: lasts, Sigma: g.between(0.2, 0.9)}}}
		if step.Stream.Events = g.count(8, 60); g.chance(0.7) {
			step.Stream = Stream{Gap: lasts / time.Duration(step.Stream.Events)}
			step.Stream.Lead = []Class{{Share: 1, Mean: scale(lasts, g.logRange(0.01, 0.2)), Sigma: g.between(0.2, 1)}}
		}
		if rate := g.logRange(0.3, 1); server == front {
			g.addRoute(front, rate, step)
		} else {
			g.addRoute(front, rate, Step{Call: g.addRoute(server, 0, step)})
		}
	}
	g.addRoute(front, g.logRange(0.2, 3), g.work(g.addResource("partner", 0), g.duration(time.Millisecond, 100*time.Millisecond)))
	if g.chance(0.4) {
		notices := g.work("", g.duration(5*time.Second, 2*time.Minute))
		notices.Stream = Stream{Events: g.count(3, 20), Irregular: true}
		g.addRoute(front, g.logRange(0.2, 3), notices)
	}
	return workers
}

func (g *system) graph() (workers int) {
	entrances, services := g.count(1, 2), g.count(1, 4)
	for i := range entrances {
		g.addTier("web"+strconv.Itoa(i), 6)
	}
	partner := g.addResource("partner", 0)
	widest := 1
	var callees []string // from the deepest up, so that there is no circle
	call := func(mostTimes int) Step {
		step := Step{Call: callees[len(callees)-g.count(1, len(callees))], Times: g.count(1, mostTimes), AtOnce: g.chance(0.5)}
		if g.chance(0.15) {
			step.Retries = g.count(1, 2)
		}
		if step.AtOnce {
			widest = max(widest, step.Times)
		}
		return step
	}
	for i := range services {
		name := "service" + strconv.Itoa(i)
		tier, pool := g.addTier(name, 8), g.addResource(name, 24)
		var added []string
		for range g.count(1, 3) {
			steps := []Step{g.work(pool, g.duration(5*time.Millisecond, 80*time.Millisecond))}
			if len(callees) > 0 && g.chance(0.5) {
				steps = append(steps, call(3))
			}
			added = append(added, g.addRoute(tier, 0, steps...))
		}
		callees = append(callees, added...)
	}
	for _, t := range g.Tiers[:entrances] {
		for i := range g.count(1, 5) {
			steps := []Step{g.work(partner, g.duration(time.Millisecond, 10*time.Millisecond))}
			if i == 0 || g.chance(0.8) {
				steps = append(steps, call(20))
			}
			if g.chance(0.2) {
				steps = append(steps, call(4))
			}
			g.addRoute(t.Name, g.logRange(0.1, 1), steps...)
		}
	}
	g.Backoff = g.duration(5*time.Millisecond, 100*time.Millisecond)
	for k := range g.Resources[1:] { // a request's own calls should not fill a service
		g.Resources[k+1].Workers = max(g.Resources[k+1].Workers, 3*widest)
	}
	return max(g.count(24, 150), 4*widest)
}
