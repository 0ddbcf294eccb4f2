package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Variation multiplies a quantity by a factor that wanders around 1. A short
// one gives runs of slow calls or bursts of arrivals, and a long one gives drift.
type Variation struct {
	// Sigma is the spread of the factor's logarithm. At 0.3 it is mostly from 0.5 to 1.7.
	Sigma float64
	// Lasts is how long the factor takes to forget most of where it was.
	Lasts time.Duration
}

// mostSigmas bounds a variation, so that a run's size is known beforehand.
const mostSigmas = 3

// A wander is the product of some variations, each an Ornstein-Uhlenbeck process.
type wander struct {
	variations []Variation
	at         []float64 // in standard deviations
	factor     float64
}

func newWander(variations []Variation) wander {
	return wander{variations, make([]float64, len(variations)), 1}
}

func (w *wander) move(rng *rand.Rand, passed time.Duration) {
	var log float64
	for i, v := range w.variations {
		kept := math.Exp(-float64(passed) / float64(v.Lasts))
		w.at[i] = kept*w.at[i] + math.Sqrt(1-kept*kept)*rng.NormFloat64()
		log += v.Sigma * (min(max(w.at[i], -mostSigmas), mostSigmas) - v.Sigma/2)
	}
	w.factor = math.Exp(log)
}

// highest is the most that the product of the variations can be.
func highest(variations []Variation) float64 {
	var log float64
	for _, v := range variations {
		log += v.Sigma * (mostSigmas - v.Sigma/2)
	}
	return math.Exp(log)
}

// varyEvery is how often the scenario's variations move, or never.
func (s Scenario) varyEvery() time.Duration {
	every := never
	for _, variations := range [][]Variation{s.Drift, s.Bursts} {
		for _, v := range variations {
			every = min(every, v.Lasts/2)
		}
	}
	return every
}

// vary moves the variations on.
func (e *engine) vary() {
	every := e.varyEvery()
	e.variesAt = e.now + every
	e.bursts.move(e.rng, every)
	for _, r := range e.resources {
		r.drift.move(e.rng, every)
	}
	e.reckon()
	e.scheduleArrival() // arrivals have no memory, so the next can be drawn again
}
