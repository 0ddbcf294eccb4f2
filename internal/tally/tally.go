// Package tally counts a gate's answers without a lock.
package tally

import (
	"sync/atomic"

	"github.com/weir/weir"
)

// Rejections counts refusals by reason and priority. The zero value is ready.
type Rejections [weir.NumReasons][weir.NumPriorities]atomic.Uint64

// Add counts one refusal, and returns the new count of its kind.
func (r *Rejections) Add(reason weir.Reason, p weir.Priority) uint64 {
	return r[reason][p.Rank()].Add(1)
}

// Report adds the counts to c.
func (r *Rejections) Report(c *weir.Counts) {
	for reason := range r {
		for rank := range r[reason] {
			n := r[reason][rank].Load()
			c.RejectedBy[reason][rank] += n
			c.Rejected += n
		}
	}
}

// OneIf is the value of a reading that says yes or no.
func OneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
