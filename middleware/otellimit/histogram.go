package otellimit

import (
	"context"
	"math"

	"go.opentelemetry.io/otel/metric"
)

// maxCatchUp bounds a collection's work for one histogram, after a long time with
// none. It is a minute of 150,000 calls a second. Past it, all buckets are thinned alike.
const maxCatchUp = 10_000_000

// A histogram copies gates' buckets to an instrument. The API cannot be handed
// buckets, so each call since the last collection is recorded as a value within
// its bucket, placed so that the sum comes out right too.
type histogram struct {
	instrument metric.Float64Histogram
	bounds     []float64
	last       map[string]totals // by gate
}

type totals struct {
	counts []uint64
	sum    float64
}

// since returns what was added to old, or all of t if another gate has taken the name.
func (t totals) since(old totals) totals {
	added := totals{append([]uint64(nil), t.counts...), t.sum - old.sum}
	for i, n := range old.counts {
		if n > t.counts[i] {
			return t
		}
		added.counts[i] -= n
	}
	return added
}

func (h *histogram) catchUp(gate string, now totals, attributes metric.RecordOption) {
	added := now.since(h.last[gate])
	h.last[gate] = now

	var calls, least, most float64
	for i, n := range added.counts {
		low, high := h.bucket(i)
		calls, least, most = calls+float64(n), least+float64(n)*low, most+float64(n)*high
	}
	if calls == 0 {
		return
	}
	place, kept := (added.sum-least)/(most-least), min(maxCatchUp/calls, 1)
	options := []metric.RecordOption{attributes}
	for i, n := range added.counts {
		low, high := h.bucket(i)
		value := min(max(low+place*(high-low), math.Nextafter(low, high)), high)
		for range int(math.Ceil(kept * float64(n))) {
			h.instrument.Record(context.Background(), value, options...)
		}
	}
}

// bucket gives the last bucket, which has no end, the width of an octave.
func (h *histogram) bucket(i int) (low, high float64) {
	if i > 0 {
		low = h.bounds[i-1]
	}
	if i == len(h.bounds) {
		return low, 2 * low
	}
	return low, h.bounds[i]
}
