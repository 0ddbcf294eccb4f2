package weir

import (
	"math"
	"time"
)

// histogramBounds is two bounds an octave, from 125 µs to 131 s.
const histogramBounds = 41

// A Histogram counts durations in buckets that are the same for every gate, so
// that histograms can be added across a fleet.
type Histogram struct {
	// Buckets[i] counts the durations from Bound(i-1) up to Bound(i).
	Buckets [histogramBounds + 1]uint64
	// Seconds is the sum of the durations.
	Seconds float64
}

// Bound is the upper end of bucket i: ... 1 ms, 1.5 ms, 2 ms, 3 ms, 4 ms and so
// on. The last bucket has no end, and its bound is the longest Duration.
func (*Histogram) Bound(i int) time.Duration {
	if i >= histogramBounds {
		return math.MaxInt64
	}
	octave := 125 * time.Microsecond << (i / 2)
	return octave + octave/2*time.Duration(i%2)
}

// Count is the number of durations.
func (h *Histogram) Count() uint64 {
	var count uint64
	for _, n := range h.Buckets {
		count += n
	}
	return count
}

func (h *Histogram) add(o *Histogram) {
	addEach(h.Buckets[:], o.Buckets[:])
	h.Seconds += o.Seconds
}
