package gradient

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
		"grows by the root with no queue": {Algorithm{Smoothing: 1}, 1, 0, 110, "room"},
		"cuts in proportion":              {Algorithm{Tolerance: 1, Smoothing: 1}, 1.25, 0, 90, "latency"},
		"cuts by at most half":            {Algorithm{Smoothing: 1}, 50, 0, 60, "latency"},
		"smooths a cut for overload":      {Algorithm{}, 1, 1, 76, "overload"},
	} {
		limit, cause := c.algorithm.next(adaptive.Round{Limit: 100, Slowdown: c.slowdown, Overloads: c.overloads})
		assert.InDelta(t, c.limit, limit, 1e-9, name)
		assert.Equal(t, c.cause, cause, name)
	}
}
