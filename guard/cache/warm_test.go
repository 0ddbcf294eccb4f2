package cache_test

import (
	"context"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ratelimit"
)

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for key := range n {
			if !yield(key) {
				return
			}
		}
	}
}

func TestWarmLoadsOnlyWhatIsMissing(t *testing.T) {
	run(t, config{WarmLoads: 4}, func(f *fixture) {
		f.gets(7, 1, loadTime)
		require.NoError(t, f.Warm(f.t.Context(), upTo(100)))
		assert.Equal(t, 100, f.loaded())
		assert.Equal(t, 4, f.peak)
		f.gets(7, 1, 0)
	})
}

func TestWarmGoesOnPastFailures(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		f.breakWith(down)
		require.ErrorIs(t, f.Warm(f.t.Context(), upTo(10)), errDown)
		assert.Equal(t, 10, f.loaded())
	})
}

// Callers ask for half of what the gate allows, and warm-up for all of it.
func TestWarmGivesWayToCallers(t *testing.T) {
	for name, newGate := range map[string]func(*testing.T) weir.Gate{
		"queue":    func(t *testing.T) weir.Gate { return fixed(t, 4, adaptive.Queue{MaxWait: time.Second}) },
		"no queue": func(t *testing.T) weir.Gate { return fixed(t, 4, adaptive.Queue{}) },
		"rate": func(t *testing.T) weir.Gate {
			gate, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 400, Burst: 40})
			require.NoError(t, err)
			return gate
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const warm, live = 5000, 2000
				f := newFixture(t, config{Gate: newGate(t), WarmLoads: 4})
				warmed := make(chan error)
				go func() { warmed <- f.Warm(t.Context(), upTo(warm)) }()

				served := make(chan bool, live)
				together(live, func(i int) {
					time.Sleep(time.Duration(i) * 5001 * time.Microsecond)
					start := time.Now()
					if f.err(warm+i) == nil && time.Since(start) <= 2*loadTime {
						served <- true
					}
				})
				t.Logf("%d of %d served promptly, beside %d warm-up loads", len(served), live, f.loaded()-len(served))
				assert.GreaterOrEqual(t, len(served), live*98/100)
				require.NoError(t, <-warmed)
			})
		})
	}
}

func TestKeepWarmLeavesNoGap(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		ctx, cancel := context.WithTimeout(f.t.Context(), 10*time.Minute)
		defer cancel()
		require.ErrorContains(t, f.KeepWarm(ctx, 0, upTo(1)), "every")
		require.ErrorIs(t, f.KeepWarm(ctx, 5*time.Second, upTo(10)), context.DeadlineExceeded)
		for key := range 10 {
			require.NoError(t, f.err(key))
		}
		assert.Zero(t, f.reading("cache_misses"))
		assert.InDelta(t, 130, f.loaded(), 15)
	})
}
