package water

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
)

func TestTheLevelRisesAtOnceAndFallsInSteps(t *testing.T) {
	var m Mark
	for second, step := range []struct {
		utilisation, refused float64
		want                 weir.Level
	}{
		{0.75, 0, weir.Safe}, {0.85, 0.001, weir.Busy},
		{0.75, 0, weir.Busy}, {0.75, 0, weir.Busy}, {0.75, 0, weir.Busy}, {0.75, 0, weir.Busy},
		{2, 0.5, weir.Shedding}, {0.1, 0, weir.Shedding}, {0.1, 0, weir.Shedding},
		{0.1, 0, weir.Busy}, {0.1, 0, weir.Busy}, {0.1, 0, weir.Busy}, {0.1, 0, weir.Safe},
	} {
		now := time.Duration(second) * time.Second
		m.Observe(now, step.utilisation, step.refused)
		assert.Equal(t, step.want, m.Level(now), "second %d", second)
	}
}
