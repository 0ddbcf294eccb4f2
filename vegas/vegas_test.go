package vegas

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
		"leaps with no queue":          {Algorithm{Alpha: 2, Beta: 4}, 1, 0, 108, "room"},
		"steps up under alpha":         {Algorithm{Alpha: 2, Beta: 4}, 100.0 / 97, 0, 102, "room"},
		"holds between alpha and beta": {Algorithm{Alpha: 2, Beta: 4}, 100.0 / 94, 0, 100, ""},
		"steps down over beta":         {Algorithm{Alpha: 2, Beta: 4}, 100.0 / 91, 0, 98, "latency"},
		"sheds half of a long queue":   {Algorithm{Alpha: 2, Beta: 4}, 2, 0, 79, "latency"},
		"halves on overload":           {Algorithm{Alpha: 2, Beta: 4}, 1, 1, 50, "overload"},
	} {
		limit, cause := c.algorithm.next(adaptive.Round{Limit: 100, Slowdown: c.slowdown, Overloads: c.overloads})
		assert.InDelta(t, c.limit, limit, 1e-9, name)
		assert.Equal(t, c.cause, cause, name)
	}
}
