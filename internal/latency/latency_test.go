package latency

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
)

func TestQuantilesAreWithinTwoPercentAtEveryScale(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		scale, sigma := 1e4*math.Pow(6e7, rng.Float64()), rng.Float64() // 10 µs to 10 min
		var s Sketch
		exact := make([]time.Duration, 1+rng.IntN(500))
		for i := range exact {
			exact[i] = min(max(time.Duration(scale*math.Exp(sigma*rng.NormFloat64())), 10*time.Microsecond), 10*time.Minute)
			s.Add(exact[i])
		}
		slices.Sort(exact)
		for _, q := range []float64{0.5, 0.9, 0.99} {
			assert.InEpsilon(t, float64(exact[int(math.Ceil(q*float64(len(exact))))-1]), float64(s.Quantile(q)), 0.02)
		}
	}
}

func TestDurationsOutOfRangeGoToTheEndBuckets(t *testing.T) {
	assert.Equal(t, Bucket(0), BucketOf(0))
	assert.Equal(t, Bucket(0), BucketOf(-time.Second))
	assert.Equal(t, Bucket(octaves*perOctave-1), BucketOf(math.MaxInt64))
}

func TestAHistogramBucketIncludesItsBoundAndNoMore(t *testing.T) {
	var bounds weir.Histogram
	for i := range len(bounds.Buckets) - 1 {
		var s Sketch
		var h weir.Histogram
		s.Add(bounds.Bound(i))
		s.Add(bounds.Bound(i) + 1)
		s.AddTo(&h)
		assert.Equal(t, []uint64{1, 1}, h.Buckets[i:i+2], "at %v", bounds.Bound(i))
	}
}

func TestAWindowForgetsOldCallsButTheHistogramKeepsThem(t *testing.T) {
	var w Window
	w.SetLength(10 * time.Second)
	start := 1000 * time.Hour
	w.Add(start, time.Second)
	w.Add(start+5*time.Second, time.Millisecond)
	for _, want := range []struct{ after, mean time.Duration }{
		{9 * time.Second, 500500 * time.Microsecond}, {12 * time.Second, time.Millisecond}, {time.Hour, 0},
	} {
		var s weir.Stats
		w.Report(start+want.after, &s)
		assert.Equal(t, want.mean, s.Mean)
		assert.EqualValues(t, 2, s.Latency.Count())
	}
}
