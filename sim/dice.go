package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// dice make the choices of a random scenario.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

// A story is what happens to a random service.
type story[G any] struct {
	name string
	tell func(G)
}

func oneOf[T any](d dice, items []T) T { return items[d.IntN(len(items))] }

func (d dice) chance(p float64) bool              { return d.Float64() < p }
func (d dice) between(low, high float64) float64  { return low + (high-low)*d.Float64() }
func (d dice) logRange(low, high float64) float64 { return low * math.Pow(high/low, d.Float64()) }

// count favours small numbers, from low to high.
func (d dice) count(low, high int) int { return int(d.logRange(float64(low), float64(high+1))) }

func (d dice) duration(low, high time.Duration) time.Duration {
	return time.Duration(d.logRange(float64(low), float64(high)))
}

// overload is a load, as a multiple of capacity.
func (d dice) overload() float64 { return d.logRange(1.2, 5) }

// calmLoad is the highest load at which few calls wait, which is less for few workers.
func calmLoad(workers int) float64 { return 0.92 - 0.55/math.Sqrt(float64(workers)) }

// service draws a distribution of service times with the given mean.
func (d dice) service(mean time.Duration) []Class {
	switch kind := d.Float64(); {
	case kind < 0.55:
		return []Class{{Share: 1, Mean: mean, Sigma: d.between(0.1, 0.7)}}
	case kind < 0.75:
		return []Class{{Share: 1, Mean: mean, Sigma: d.between(0.7, 1.5)}}
	}
	share, ratio := d.logRange(0.03, 0.5), d.logRange(5, 100)
	fast := scale(mean, 1/(1-share+share*ratio))
	return []Class{
		{Share: 1 - share, Mean: max(fast, quickest), Sigma: d.between(0.2, 0.5)},
		{Share: share, Mean: scale(fast, ratio), Sigma: d.between(0.2, 0.6)},
	}
}

// vary may give s runs of slow calls, a slow drift and bursts of arrivals, each
// with a spread of up to sigma.
func (d dice) vary(s *Scenario, latency, length time.Duration, sigma float64) {
	brief := func() Variation {
		lasts := min(max(scale(latency, d.logRange(1, 50)), length/1000), length/20)
		return Variation{Sigma: sigma * d.between(0.3, 1), Lasts: lasts}
	}
	if d.chance(0.4) {
		s.Drift = append(s.Drift, brief())
	}
	if d.chance(0.4) {
		s.Drift = append(s.Drift, Variation{Sigma: sigma * d.between(0.3, 1), Lasts: scale(length, d.logRange(0.05, 0.5))})
	}
	if d.chance(0.5) {
		s.Bursts = append(s.Bursts, brief())
		s.Bursts[0].Sigma *= 1.5
	}
}

// peak is how far above its mean the variations of s take its load, but for one
// time in a hundred.
func peak(s Scenario) float64 {
	var variance float64
	for _, v := range slices.Concat(s.Drift, s.Bursts) {
		variance += v.Sigma * v.Sigma
	}
	return math.Exp(2.33*math.Sqrt(variance) - variance/2)
}
