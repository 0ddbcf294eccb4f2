package sim

import (
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// mostThroughput, in calls a second, keeps the widest backends from also being the fastest.
	mostThroughput = 40_000
	// quickest is the least mean of any class of calls.
	quickest = 20 * time.Microsecond
)

// Random returns the scenario for a seed: one backend, whose calls have a light or
// heavy tail or a mix of costs, that lives through one story. In most, service
// times drift or come in runs, or arrivals come in bursts.
//
// Half are overloads of 1 to 2,000 workers whose calls take 0.2 ms to 5 s. In the
// other half nothing should be shed, though calls of 0.1 ms to a minute, at 0.1 a
// second and up, slow down, fail or hang. Its Name begins with the story's, which
// for those begins with "healthy-".
func Random(seed uint64) Scenario {
	g := &generator{dice: newDice(seed, 0x72616e64)}
	var told story[*generator]
	switch kind := g.Float64(); {
	case kind < 0.5:
		told = oneOf(g.dice, overloads)
		g.tellOfLimited(told, 0.15)
	case kind < 0.62:
		told = oneOf(g.dice, closeCalls)
		g.tellOfLimited(told, 0.08)
	default:
		told = oneOf(g.dice, falseAlarms)
		g.tellOfAmple(told)
	}
	s := &g.scenario
	first := s.Phases[0].Backends[0]
	s.Name = fmt.Sprintf("%s-%d", told.name, seed)
	s.About = fmt.Sprintf("%d workers, %v a call at first", first.Workers, first.mean().Round(time.Microsecond))

	var tier Tier
	if tier.Sharing = g.chance(0.3); tier.Sharing && g.chance(0.6) {
		tier.Contention = g.between(0.02, 0.3)
	}
	if first.Workers >= 8 && g.chance(0.25) {
		tier.Fleet = int(g.logRange(2, float64(min(first.Workers, 100)+1)))
	}
	s.Tiers = []Tier{tier}
	for _, p := range s.Phases {
		s.Timeout = max(s.Timeout, 3*p.Backends[0].Network+patience(p.Backends[0].Service))
	}
	s.Timeout = scale(s.Timeout, highest(s.Drift)*g.logRange(1, 6))
	for _, p := range s.Phases {
		s.Timeout = min(s.Timeout, scale(time.Second, maxInFlight/2/highest(s.Bursts)/max(p.Rate, p.RampTo)))
	}
	if g.chance(0.15) {
		s.Retries, s.Backoff = 1+g.IntN(3), min(scale(first.mean()+first.Network, g.logRange(1, 10)), time.Minute)
	}
	if s.Validate() != nil {
		s.Retries, s.Backoff = 0, 0
	}
	return *s
}

// patience is how long callers wait for all but the rarest of healthy calls.
func patience(service []Class) (longest time.Duration) {
	for _, c := range service {
		longest = max(longest, scale(c.Mean, max(5, 1.5*math.Exp(c.Sigma*(3.5-c.Sigma/2)))))
	}
	return longest
}

// tellOfLimited tells a story that sets its load by the workers that there are.
func (g *generator) tellOfLimited(told story[*generator], sigma float64) {
	mean := g.duration(200*time.Microsecond, 5*time.Second)
	g.Workers = int(g.logRange(1, min(2000, mostThroughput*mean.Seconds())+1))
	g.Service = g.service(mean)
	if g.chance(0.2) {
		g.Network = scale(mean, g.logRange(0.2, 4))
	}
	if g.chance(0.1) {
		g.ErrorShare = g.between(0.05, 0.3)
	}
	// A story lasts for enough calls to learn from, and enough latencies to react in.
	latency := mean + g.Network
	g.length = max(scale(latency, g.logRange(400, 1500)), scale(mean, g.logRange(8000, 30000)/float64(g.Workers)))
	g.length = max(min(g.length, max(scale(mean, 3e5/float64(g.Workers)), 300*latency)), 3*time.Second)
	g.vary(&g.scenario, latency, g.length, sigma)
	told.tell(g)
}

// tellOfAmple tells a story that sets its own rates, and then gives it workers to
// spare. The story starts with the slowest calls that it will have.
func (g *generator) tellOfAmple(told story[*generator]) {
	const mostCalls, mostInFlight, fewestLatencies = 100_000, 800, 120
	mean := g.duration(100*time.Microsecond, time.Minute)
	g.Workers, g.Service = 1, g.service(mean)
	// Slow calls get any rate. Quick ones that never meet would test nothing.
	g.rate = g.logRange(min(max(0.1, 0.05/mean.Seconds()), 100), min(10_000, mostInFlight/mean.Seconds()))
	seconds := max(g.logRange(2000, 20_000)/g.rate, mean.Seconds()*g.logRange(fewestLatencies, 600), 20)
	g.length = scale(time.Second, min(seconds, mostCalls/g.rate))
	g.highRate = g.rate
	g.vary(&g.scenario, mean, g.length, 0.45)
	told.tell(g)

	var inFlight float64
	for _, p := range g.scenario.Phases {
		inFlight = max(inFlight, max(p.Rate, p.RampTo)*p.Backends[0].mean().Seconds())
	}
	inFlight *= peak(g.scenario)
	workers := int((inFlight + 3*math.Sqrt(inFlight) + 2) * g.logRange(1, 30))
	for _, p := range g.scenario.Phases {
		p.Backends[0].Workers = min(workers, maxInFlight)
	}
}

// A generator writes a story, phase by phase, about the Backend that it holds.
type generator struct {
	dice
	Backend
	length   time.Duration
	rate     float64
	highRate float64 // of a story on ample workers
	scenario Scenario
}

// load sets the rate to a multiple of the backend's present capacity.
func (g *generator) load(multiple float64) *generator {
	g.rate = multiple * float64(g.Workers) / g.mean().Seconds() / (1 - g.ErrorShare)
	return g
}

func (g *generator) calm() float64 { return g.between(0.4, 1) * calmLoad(g.Workers) / peak(g.scenario) }

// play adds a phase that takes the given part of the story.
func (g *generator) play(part float64) *Phase {
	g.scenario.Phases = append(g.scenario.Phases, Phase{Length: scale(g.length, part), Rate: g.rate, Backends: []Backend{g.Backend}})
	return &g.scenario.Phases[len(g.scenario.Phases)-1]
}

func (g *generator) slower(by float64) {
	g.Service = slices.Clone(g.Service)
	for i := range g.Service {
		g.Service[i].Mean = min(max(scale(g.Service[i].Mean, by), quickest), time.Hour)
	}
}

func (g *generator) resize(by float64) { g.Workers = min(max(int(float64(g.Workers)*by), 1), 2000) }

// mix makes a share of the calls dearer, so that the mean grows by the given factor.
func (g *generator) mix(by float64) {
	share := g.logRange(0.05, 0.5)
	dear := Class{Share: share / (1 - share), Mean: scale(g.mean(), (by-1+share)/share), Sigma: 0.4}
	g.Service = append(slices.Clone(g.Service), dear)
}
