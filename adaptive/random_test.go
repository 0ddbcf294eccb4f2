package adaptive_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// A few dozen scenarios can only catch a change for the far worse. The tables of
// bench/loss are the measure. Backends of under four workers are left out, as even
// an oracle loses much there.
func TestAutoOnRandomScenarios(t *testing.T) {
	var (
		loss, played float64
		harmed       []string
	)
	count := 10 * *seedCount
	for i := range count {
		s, t := sim.Random(*firstSeed+i), trial{t, *firstSeed}
		if slices.ContainsFunc(s.Phases, func(p sim.Phase) bool { return p.Backends[0].Workers < 4 }) {
			continue
		}
		r := t.play(adaptive.Config{}, s)
		loss, played = loss+r.Loss, played+1
		if r.Loss > 0.03 && r.Loss > t.playGate(s, sim.NoGate).Loss+0.03 {
			harmed = append(harmed, s.Name)
		}
	}
	assert.Less(t, loss/played, 0.08)
	assert.LessOrEqual(t, len(harmed), int(2+count/50), "worse than no limiter: %v", harmed)
}
