package latency

import (
	"time"

	"github.com/weir/weir"
)

// steps is the number of slices by which a Window slides over its length.
const steps = 10

// A Window holds the durations of the recent past, and a histogram of them all.
// It has no lock.
type Window struct {
	step   time.Duration
	ends   time.Duration // when the newest slice is complete
	newest *Sketch
	// ring has one slice more than the window, because the newest is partly empty.
	ring [steps + 1]*Sketch
	at   int
	past weir.Histogram // all slices but the newest
}

// SetLength sets how long a duration stays. It must be called before Add.
func (w *Window) SetLength(length time.Duration) {
	step := max(length/steps, 1)
	w.step, w.ends = step, min(w.ends, w.ends-w.step+step)
}

// Add counts a duration that ended at now, and returns its bucket.
func (w *Window) Add(now, d time.Duration) Bucket {
	if now >= w.ends || w.newest == nil {
		w.slide(now)
	}
	return w.newest.Add(d)
}

func (w *Window) slide(now time.Duration) {
	if w.newest != nil {
		w.newest.AddTo(&w.past)
	} else {
		w.ends = min(w.ends, now) // a clock may read below zero
	}
	passed := (now-w.ends)/w.step + 1
	w.ends += passed * w.step
	for range min(passed, steps+1) {
		w.at = (w.at + 1) % len(w.ring)
		if old := w.ring[w.at]; old != nil {
			old.Reset()
		}
	}
	if w.ring[w.at] == nil {
		w.ring[w.at] = new(Sketch)
	}
	w.newest = w.ring[w.at]
}

// Recent makes into a copy of the durations that are in the window at now.
func (w *Window) Recent(now time.Duration, into *Sketch) {
	if now >= w.ends || w.newest == nil {
		w.slide(now)
	}
	into.Reset()
	for _, s := range w.ring {
		if s != nil {
			into.Merge(s)
		}
	}
}

// Report sets the recent mean and percentiles, and the histogram, in s.
func (w *Window) Report(now time.Duration, s *weir.Stats) {
	var recent Sketch
	w.Recent(now, &recent)
	s.Mean, s.P50, s.P90, s.P99 = recent.Mean(), recent.Quantile(0.5), recent.Quantile(0.9), recent.Quantile(0.99)
	s.Latency = w.past
	w.newest.AddTo(&s.Latency)
}
