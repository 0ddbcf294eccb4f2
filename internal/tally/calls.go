package tally

import (
	"sync/atomic"

	"github.com/weir/weir"
)

// Calls counts all of a gate's answers, and how the admitted calls ended. The zero
// value is ready.
type Calls struct {
	Admitted  atomic.Uint64
	Completed [weir.NumOutcomes]atomic.Uint64
	Rejected  Rejections
}

// Stats gives the counts and the calls in flight.
func (c *Calls) Stats() weir.Stats {
	var s weir.Stats
	var ended uint64
	for o := range c.Completed {
		s.Completed[o] = c.Completed[o].Load()
		ended += s.Completed[o]
	}
	s.Admitted = c.Admitted.Load() // read last, so that it is at least ended
	s.InFlight = int(s.Admitted - ended)
	c.Rejected.Report(&s.Counts)
	return s
}
