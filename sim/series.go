package sim

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// A Point is one interval of a run.
type Point struct {
	// End is from the start of the run.
	End, Length time.Duration
	Summary
	// Capacity is the most calls a second that the service could finish at End,
	// or zero if it is stalled or does no work. Knee is the calls in flight that
	// just reach it.
	Capacity, Knee float64
	// InFlight is the number of tries under way at End.
	InFlight int
	// Limit is the sum of the limits of a tier's gates at End, and Cause why that
	// of the first last moved. The tier is the first one with the gates under test.
	Limit int
	Cause weir.Cause
	// Changes counts the moves of that first gate's limit since the run began.
	Changes map[weir.Cause]uint64
}

// series collects points. When the length of the run is not known, it starts
// with short intervals, and merges them in pairs whenever it has too many.
type series struct {
	most     int
	interval time.Duration
	due      time.Duration
	bins     []*bin
}

type bin struct {
	point   Point
	counter counter
}

func (s *series) start(points int, length time.Duration) {
	*s = series{most: points, due: never}
	if points > 0 {
		s.interval = max(length/time.Duration(points), time.Millisecond)
		s.due = s.interval
	}
}

func (e *engine) addPoint() {
	s := &e.series
	if e.length > 0 && e.now > e.length { // calls have stopped arriving
		s.due = never
		return
	}
	p := Point{End: e.now, InFlight: e.pending.Len()}
	if !math.IsInf(e.capacity, 1) {
		p.Capacity, p.Knee = e.capacity, e.capacity*e.idle.Seconds()
	}
	if e.read != nil {
		p.Knee = float64(e.tiers[len(e.tiers)-1].Workers)
	}
	for i, stats := range e.tested().stats() {
		if p.Limit += stats.Limit; i == 0 {
			p.Cause, p.Changes = stats.Cause, stats.Changes
		}
	}
	s.bins, e.current = append(s.bins, &bin{p, e.current}), counter{}
	if len(s.bins) > s.most {
		s.coarsen()
	}
	s.due = (e.now/s.interval + 1) * s.interval
}

func (s *series) coarsen() {
	s.interval *= 2
	var merged []*bin
	for i, b := range s.bins {
		if i%2 == 1 {
			b.counter.merge(&merged[i/2].counter)
			merged = merged[:i/2]
		}
		merged = append(merged, b)
	}
	s.bins = merged
}

func (s *series) points() (points []Point) {
	var began time.Duration
	for _, b := range s.bins {
		b.point.Length, b.point.Summary, began = b.point.End-began, b.counter.summary(), b.point.End
		points = append(points, b.point)
	}
	return points
}

// tested returns the first tier that has the gates under test, or else the first.
func (e *engine) tested() *tier {
	for i := range e.tiers {
		if e.tiers[i].Gate == nil {
			return &e.tiers[i]
		}
	}
	return &e.tiers[0]
}
