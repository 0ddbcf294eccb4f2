package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// mostThroughput, in calls a second, keeps the widest backends from also being the fastest.
const mostThroughput = 40_000

// Random returns the scenario for a seed: a service of 1 to 2,000 workers whose
// calls take 0.2 ms to 5 s, with a light or heavy tail or a mix of costs, that
// lives through one story. Its Name begins with the story's, and with "healthy-"
// if nothing should be shed.
func Random(seed uint64) Scenario {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0x72616e64))}
	mean := time.Duration(g.logRange(float64(200*time.Microsecond), float64(5*time.Second)))
	g.Workers = int(g.logRange(1, min(2000, mostThroughput*mean.Seconds())+1))
	g.Service = g.service(mean)
	if g.chance(0.2) {
		g.Network = scale(mean, g.logRange(0.2, 4))
	}
	if g.chance(0.1) {
		g.ErrorShare = g.between(0.05, 0.3)
	}

	var tier Tier
	if tier.Sharing = g.chance(0.3); tier.Sharing && g.chance(0.6) {
		tier.Contention = g.between(0.02, 0.3)
	}
	if g.Workers >= 8 && g.chance(0.25) {
		tier.Fleet = int(g.logRange(2, float64(min(g.Workers, 100)+1)))
	}
	// A story lasts for enough calls to learn from, and enough latencies to react in.
	latency := mean + g.Network
	g.length = max(scale(latency, g.logRange(400, 1500)), scale(mean, g.logRange(8000, 30000)/float64(g.Workers)))
	g.length = max(min(g.length, max(scale(mean, 3e5/float64(g.Workers)), 300*latency)), 3*time.Second)

	story := stories[g.IntN(len(stories))]
	story.tell(g)
	s := Scenario{
		Name:   fmt.Sprintf("%s-%d", story.name, seed),
		About:  fmt.Sprintf("%d workers, %v a call", g.phases[0].Backends[0].Workers, mean.Round(time.Microsecond)),
		Tiers:  []Tier{tier},
		Phases: g.phases,
	}
	for _, p := range s.Phases { // callers wait for all but the rarest of healthy calls
		for _, c := range p.Backends[0].Service {
			s.Timeout = max(s.Timeout, 3*p.Backends[0].Network+scale(c.Mean, max(5, 1.5*math.Exp(c.Sigma*(3.5-c.Sigma/2)))))
		}
	}
	s.Timeout = scale(s.Timeout, g.logRange(1, 6))
	for _, p := range s.Phases {
		s.Timeout = min(s.Timeout, scale(time.Second, maxInFlight/2/max(p.Rate, p.RampTo)))
	}
	if g.chance(0.15) {
		s.Retries, s.Backoff = 1+g.IntN(3), scale(latency, g.logRange(1, 10))
	}
	if s.checkSize() != nil {
		s.Retries, s.Backoff = 0, 0
	}
	return s
}

// A generator writes a story, phase by phase, about the Backend that it holds.
type generator struct {
	*rand.Rand
	Backend
	length time.Duration
	rate   float64
	phases []Phase
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func (g *generator) chance(p float64) bool             { return g.Float64() < p }
func (g *generator) between(low, high float64) float64 { return low + (high-low)*g.Float64() }
func (g *generator) logRange(low, high float64) float64 {
	return low * math.Pow(high/low, g.Float64())
}

// service draws a distribution of service times with the given mean.
func (g *generator) service(mean time.Duration) []Class {
	switch kind := g.Float64(); {
	case kind < 0.55:
		return []Class{{Share: 1, Mean: mean, Sigma: g.between(0.1, 0.7)}}
	case kind < 0.75:
		return []Class{{Share: 1, Mean: mean, Sigma: g.between(0.7, 1.5)}}
	}
	share, ratio := g.logRange(0.03, 0.5), g.logRange(5, 100)
	fast := scale(mean, 1/(1-share+share*ratio))
	return []Class{
		{Share: 1 - share, Mean: max(fast, 20*time.Microsecond), Sigma: g.between(0.2, 0.5)},
		{Share: share, Mean: scale(fast, ratio), Sigma: g.between(0.2, 0.6)},
	}
}

// load sets the rate to a multiple of the backend's present capacity.
func (g *generator) load(multiple float64) *generator {
	g.rate = multiple * float64(g.Workers) / g.mean().Seconds() / (1 - g.ErrorShare)
	return g
}

// calm is a load at which few calls wait, which is less for a small backend.
func (g *generator) calm() float64 {
	return g.between(0.4, 1) * (0.92 - 0.55/math.Sqrt(float64(g.Workers)))
}

func (g *generator) overload() float64 { return g.logRange(1.2, 5) }

// play adds a phase that takes the given part of the story.
func (g *generator) play(part float64) *Phase {
	g.phases = append(g.phases, Phase{Length: scale(g.length, part), Rate: g.rate, Backends: []Backend{g.Backend}})
	return &g.phases[len(g.phases)-1]
}

func (g *generator) slower(by float64) {
	g.Service = slices.Clone(g.Service)
	for i := range g.Service {
		g.Service[i].Mean = scale(g.Service[i].Mean, by)
	}
}

func (g *generator) resize(by float64) { g.Workers = min(max(int(float64(g.Workers)*by), 1), 2000) }

// mix makes a share of the calls dearer, so that the mean grows by the given factor.
func (g *generator) mix(by float64) {
	share := g.logRange(0.05, 0.5)
	dear := Class{Share: share / (1 - share), Mean: scale(g.mean(), (by-1+share)/share), Sigma: 0.4}
	g.Service = append(slices.Clone(g.Service), dear)
}
