// Package water turns a gate's load into its water level, with hysteresis.
package water

import (
	"time"

	"github.com/weir/weir"
)

const (
	// A gate turns busy at a utilisation of busyAbove, where queues start to
	// form, and stays so down to safeBelow.
	busyAbove = 0.8
	safeBelow = 0.7
	// sheddingAbove is the share of calls refused that is more than a stray few.
	sheddingAbove = 0.01
	// linger is how long a level lasts after the last sign of it: several of a
	// load balancer's checks.
	linger = 3 * time.Second
)

// A Mark remembers how high the water has lately been. The zero Mark is ready.
// It has no lock.
type Mark struct{ busyUntil, sheddingUntil time.Duration }

// Observe notes the utilisation and the share of calls refused just before now.
func (m *Mark) Observe(now time.Duration, utilisation, refused float64) {
	switch {
	case refused > sheddingAbove:
		m.sheddingUntil, m.busyUntil = now+linger, now+2*linger
	case utilisation >= busyAbove, utilisation >= safeBelow && now < m.busyUntil:
		m.busyUntil = max(m.busyUntil, now+linger)
	}
}

// Level is the water level at now.
func (m *Mark) Level(now time.Duration) weir.Level {
	switch {
	case now < m.sheddingUntil:
		return weir.Shedding
	case now < m.busyUntil:
		return weir.Busy
	}
	return weir.Safe
}
