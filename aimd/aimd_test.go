package aimd

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

func TestOneRoundAtALimitOfAHundred(t *testing.T) {
	for name, c := range map[string]struct {
		algorithm Algorithm
		slowdown  float64
		overloads int
		limit     float64
		cause     weir.Cause
	}{
		"adds one under the tolerance":   {Algorithm{}, 1.6, 0, 101, "room"},
		"halves on a breach":             {Algorithm{}, 1.8, 0, 50, "latency"},
		"halves once for many overloads": {Algorithm{}, 9, 40, 50, "overload"},
		"adds what it is told":           {Algorithm{Increase: 5, Tolerance: 3}, 2, 0, 105, "room"},
		"backs off as it is told":        {Algorithm{Backoff: 0.9}, 1, 1, 90, "overload"},
	} {
		limit, cause := c.algorithm.next(adaptive.Round{Limit: 100, Slowdown: c.slowdown, Overloads: c.overloads})
		assert.InDelta(t, c.limit, limit, 1e-9, name)
		assert.Equal(t, c.cause, cause, name)
	}
}
