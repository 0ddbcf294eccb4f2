package tune

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/vegas"
)

// A dial is from 0 to 1. Its lowest quarter leaves a setting at its default, so
// that the winner names only settings that earn their place.
type dial float64

const (
	unset = 0.25
	// nudge is the standard deviation by which a dial is varied.
	nudge = 0.2
)

// between returns a round value in the range, on a log scale, or else zero.
func (d dial) between(low, high float64) float64 {
	if d < unset {
		return 0
	}
	return display.Round(low*math.Pow(high/low, float64(d-unset)/(1-unset)), 2)
}

// families are the algorithms, with the ranges in which their settings make sense.
var families = []func(a, b, c dial) adaptive.Algorithm{
	func(_, _, _ dial) adaptive.Algorithm { return nil },
	func(a, b, c dial) adaptive.Algorithm {
		return aimd.Algorithm{Increase: a.between(0.2, 20), Backoff: b.between(0.4, 0.95), Tolerance: c.between(1.1, 4)}
	},
	func(a, b, _ dial) adaptive.Algorithm {
		return gradient.Algorithm{Tolerance: a.between(1, 3), Smoothing: b.between(0.1, 1)}
	},
	func(a, b, _ dial) adaptive.Algorithm {
		v := vegas.Algorithm{Alpha: a.between(0.3, 40)}
		v.Beta = display.Round(v.Alpha*b.between(1.2, 4), 2)
		return v
	},
}

// A candidate is a point of the search. The zero candidate is the default.
type candidate struct {
	family int
	dials  [5]dial // three for the algorithm, then the target and the queue
}

// draw returns the i'th candidate of the first round. Each family opens with its defaults.
func draw(rng *rand.Rand, i int) candidate {
	c := candidate{family: i % len(families)}
	if i >= len(families) {
		for j := range c.dials {
			c.dials[j] = dial(rng.Float64())
		}
	}
	return c
}

func (c candidate) vary(rng *rand.Rand) candidate {
	if c.family == 0 && rng.IntN(2) == 0 { // it has little of its own to vary
		c.family = rng.IntN(len(families))
	}
	for i, d := range c.dials {
		c.dials[i] = min(max(d+dial(nudge*rng.NormFloat64()), 0), 1)
	}
	return c
}

// apply changes what the candidate sets, and keeps the rest.
func (c candidate) apply(config adaptive.Config, p99 time.Duration) adaptive.Config {
	config.Algorithm = families[c.family](c.dials[0], c.dials[1], c.dials[2])
	if p99 == 0 {
		return config
	}
	if target := time.Duration(c.dials[3].between(float64(p99), 0.5*float64(p99))); target > 0 {
		config.Target.P99, config.Target.P90 = target, min(config.Target.P90, target)
	}
	if wait := time.Duration(c.dials[4].between(0.02*float64(p99), 0.8*float64(p99))); wait > 0 && !config.Queue.Backpressure {
		config.Queue.MaxWait = wait
	}
	return config
}
