package adaptive_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// behaviours are what every algorithm must do.
var behaviours = map[string]func(trial, adaptive.Config){
	"keeps an overloaded backend full and quick, and then lets go": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(5*time.Second, 1000, usual), phase(20*time.Second, 6000, usual), phase(5*time.Second, 1000, usual)))
		assert.Greater(t, r.mean(6, 25, served), 0.9*2000)
		assert.Less(t, r.mean(6, 25, p99), 0.04)
		assert.Zero(t, r.mean(26, 30, refused))
	},
	"stays within its bounds": func(t trial, c adaptive.Config) {
		c.MinLimit, c.MaxLimit = 5, 12
		r := t.play(c, story(phase(5*time.Second, 4000, usual), phase(30*time.Second, 4000, stalled(usual))))
		for _, p := range r.Series {
			assert.True(t, p.Limit >= 5 && p.Limit <= 12 && p.InFlight <= 12, "%+v", p)
		}
	},
	"falls to its floor while every call times out, and comes back": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(5*time.Second, 200, usual), phase(5*time.Minute, 200, stalled(usual)), phase(20*time.Second, 200, usual)))
		assert.InDelta(t, 1, r.mean(60, 305, limit), 1e-9)
		assert.Zero(t, r.mean(310, 325, refused))
	},
	"falls to its floor when constant, quick calls start to time out": func(t trial, c adaptive.Config) {
		steady := pool(20, 10*ms, 0)
		for _, rate := range []float64{10, 50, 1000} {
			r := t.play(c, story(phase(5*time.Second, rate, steady), phase(2*time.Minute, rate, stalled(steady))))
			assert.InDelta(t, 1, r.mean(65, 125, limit), 1e-9, "%v/s", rate)
			assert.Less(t, r.stats().Baseline, 30*ms, "a hang is not learned as the baseline")
		}
	},
	"lets in calls that have become a hundred times slower": func(t trial, c adaptive.Config) {
		for _, slow := range []time.Duration{time.Second, 2 * time.Second} {
			r := t.play(c, story(phase(5*time.Second, 100, pool(1000, 10*ms, 0.1)), phase(90*time.Second, 100, pool(1000, slow, 0.1))))
			assert.Zero(t, r.mean(65, 95, refused), "%v", slow)
		}
	},
	"falls to its floor if every call has always timed out": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(5*time.Minute, 200, stalled(usual))))
		assert.InDelta(t, 1, r.mean(120, 300, limit), 1e-9)
	},
	"cuts in a hang of two seconds, before any call has ended": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(5*time.Second, 1000, usual), phase(5*time.Second, 1000, stalled(usual))))
		assert.Greater(t, r.mean(8, 10, refused), 0.99)
	},
	"does not drift in an hour of slight overload": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(time.Hour, 240, pool(20, 100*ms, 0.3))))
		assert.InEpsilon(t, r.mean(300, 600, limit), r.mean(3300, 3600, limit), 0.2)
		assert.InEpsilon(t, r.mean(300, 600, p99), r.mean(3300, 3600, p99), 0.2)
		assert.InEpsilon(t, 0.1, r.stats().Baseline.Seconds(), 0.2)
	},
	"is not misled by one freak fast call": func(t trial, c adaptive.Config) {
		slow, freak := pool(1000, 300*ms, 0), pool(1000, ms, 0)
		for _, before := range []time.Duration{time.Microsecond, 10 * time.Second} {
			r := t.play(c, story(phase(before, 100, slow), sim.Phase{Length: ms / 2, Callers: 1, Backends: []sim.Backend{freak}}, phase(time.Minute, 100, slow)))
			assert.Less(t, refusedOf(r.Summary), 0.001, "after %v", before)
		}
	},
	"admits a wide backend's load from a cold start": func(t trial, c adaptive.Config) {
		assert.Zero(t, t.play(c, story(phase(5*time.Second, 10_000, pool(2000, 100*ms, 0.4)))).Rejected)
	},
	"never probes a healthy backend, even after ten idle minutes": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(time.Minute, 1000, usual), phase(10*time.Minute, 0, usual), phase(time.Minute, 1500, usual)))
		assert.Zero(t, r.Rejected)
	},
	"refuses nothing when load returns long after an overload": func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(5*time.Second, 4000, usual), phase(10*time.Minute, 0, usual), phase(10*time.Second, 1400, usual)))
		assert.Zero(t, r.mean(605, 615, refused))
	},
	"is not moved by early cancels and instant errors": func(seeded trial, c adaptive.Config) {
		synctest.Test(seeded.T, func(t *testing.T) {
			l, rng := newLimiter(t, c), seeded.rand()
			var callers sync.WaitGroup
			for range 5000 {
				time.Sleep(ms)
				kind := rng.Float64()
				callers.Go(func() { mixedCall(t, l, kind) })
			}
			callers.Wait()
			stats := l.Stats()
			assert.Empty(t, stats.Changes)
			assert.InEpsilon(t, 0.01, stats.Baseline.Seconds(), 0.01)
		})
	},
}

func mixedCall(t *testing.T, l *adaptive.Limiter, kind float64) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	permit, err := l.Acquire(ctx, weir.Request{})
	assert.Equal(t, "admitted", reason(err))
	switch {
	case kind < 0.3:
		time.Sleep(2 * ms)
		cancel()
		permit.Done(weir.Ignore)
	case kind < 0.4:
		permit.Done(weir.Ignore)
	case kind < 0.5:
		permit.Done(weir.Failure)
	default:
		time.Sleep(10 * ms)
		permit.Done(weir.Success)
	}
}

func TestEveryAlgorithm(t *testing.T) {
	for behaviour, check := range behaviours {
		t.Run(behaviour, func(t *testing.T) {
			t.Parallel()
			overAlgorithms(t, adaptive.Config{}, check)
		})
	}
}
