// Package latency summarises durations in bounded memory.
package latency

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// A duration's bucket is the exponent and first mantissa bits of its ratio to
// shortest. The middle of a bucket is within 1.6% of anything in it.
const (
	mantissaBits = 5
	perOctave    = 1 << mantissaBits
	octaves      = 32 // from 1 µs to 70 min
	// shortest, in nanoseconds, makes the bounds of a weir.Histogram bucket ends.
	shortest = 125_000.0 / 128
)

// A Bucket stands for all durations within about 3% of each other.
type Bucket uint16

// BucketOf returns the bucket of d. A bucket includes its upper end.
func BucketOf(d time.Duration) Bucket {
	const shift, bias = 52 - mantissaBits, 1023 * perOctave
	ratio := (float64(d) - 0.5) * (1 / shortest)
	return Bucket(min(max(int64(math.Float64bits(ratio))>>shift-bias, 0), octaves*perOctave-1))
}

// Duration is the middle of the bucket.
func (b Bucket) Duration() time.Duration {
	return time.Duration(math.Ldexp(shortest*(1+(float64(b%perOctave)+0.5)/perOctave), int(b/perOctave)))
}

var logs = func() (logs [octaves * perOctave]float64) {
	for b := range logs {
		logs[b] = math.Log(float64(Bucket(b).Duration()))
	}
	return logs
}()

// Log is the natural logarithm of the bucket's Duration in nanoseconds.
func (b Bucket) Log() float64 { return logs[b] }

// A Sketch is a histogram of durations. The zero Sketch is empty. It allocates
// 256 bytes for each octave that it meets, and keeps them.
type Sketch struct {
	count   uint64
	sum     float64
	octaves [octaves]*[perOctave]uint64
}

// Add counts d, and returns its bucket.
func (s *Sketch) Add(d time.Duration) Bucket {
	b := BucketOf(d)
	s.count++
	s.sum += float64(d)
	*s.at(b)++
	return b
}

func (s *Sketch) at(b Bucket) *uint64 {
	octave := &s.octaves[b/perOctave]
	if *octave == nil {
		*octave = new([perOctave]uint64)
	}
	return &(*octave)[b%perOctave]
}

// buckets yields those that are not empty, shortest first.
func (s *Sketch) buckets(yield func(Bucket, uint64) bool) {
	for i, octave := range &s.octaves {
		if octave == nil {
			continue
		}
		for j, n := range octave {
			if n > 0 && !yield(Bucket(i*perOctave+j), n) {
				return
			}
		}
	}
}

// Merge adds o's durations to s.
func (s *Sketch) Merge(o *Sketch) {
	s.count += o.count
	s.sum += o.sum
	for b, n := range o.buckets {
		*s.at(b) += n
	}
}

// Reset empties s.
func (s *Sketch) Reset() {
	s.count, s.sum = 0, 0
	for _, octave := range &s.octaves {
		if octave != nil {
			clear(octave[:])
		}
	}
}

// Count is the number of durations.
func (s *Sketch) Count() uint64 { return s.count }

// Mean is their exact mean, or zero if there are none.
func (s *Sketch) Mean() time.Duration { return time.Duration(s.sum / float64(max(s.count, 1))) }

// MeanLog is the mean of their [Bucket.Log].
func (s *Sketch) MeanLog() float64 {
	var sum float64
	for b, n := range s.buckets {
		sum += b.Log() * float64(n)
	}
	return sum / float64(max(s.count, 1))
}

// Quantile is the duration that the share q of them do not exceed, or zero if
// there are none.
func (s *Sketch) Quantile(q float64) time.Duration {
	rank, seen := q*float64(s.count), uint64(0)
	for b, n := range s.buckets {
		if seen += n; float64(seen) >= rank {
			return b.Duration()
		}
	}
	return 0
}

// Above counts the durations in buckets beyond that of d.
func (s *Sketch) Above(d time.Duration) uint64 {
	var count uint64
	bound := BucketOf(d)
	for b, n := range s.buckets {
		if b > bound {
			count += n
		}
	}
	return count
}

// AddTo adds the durations to h.
func (s *Sketch) AddTo(h *weir.Histogram) {
	h.Seconds += s.sum / float64(time.Second)
	i := 0
	for b, n := range s.buckets {
		for b.Duration() > h.Bound(i) {
			i++
		}
		h.Buckets[i] += n
	}
}
