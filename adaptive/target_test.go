package adaptive_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// onEach runs check with a target on each algorithm, and on a fixed limit far too high.
func onEach(t *testing.T, target adaptive.Target, check func(trial, adaptive.Config)) {
	onSeed(t, "fixed ", *firstSeed, func(t trial) { check(t, adaptive.Config{Algorithm: adaptive.Fixed(5000), Target: target}) })
	overAlgorithms(t, adaptive.Config{Target: target}, check)
}

func TestAReachableTargetIsHeldAtHighGoodput(t *testing.T) {
	for _, target := range []adaptive.Target{{P90: 16 * ms}, {P90: 50 * ms}, {P99: 22 * ms}, {P99: 100 * ms}, {P90: 30 * ms, P99: 200 * ms}} {
		t.Run(fmt.Sprint(target), func(t *testing.T) {
			overSeeds(t, func(t trial) {
				c := adaptive.Config{Algorithm: adaptive.Fixed(5000), Target: target}
				r := t.play(c, story(phase(5*time.Second, 1000, usual), phase(40*time.Second, 4000, usual)))
				stats := r.stats()
				assert.Greater(t, r.mean(10, 45, served), 0.9*2000)
				assert.False(t, stats.TargetUnreachable)
				assert.LessOrEqual(t, stats.Changes["target_breach"], uint64(8), "it does not keep breaching")
				if target.P90 > 0 {
					assert.Less(t, stats.P90, target.P90*11/10)
				} else {
					assert.Less(t, stats.P99, target.P99*11/10)
				}
			})
		})
	}
}

func TestATargetIsRestoredAfterWorkersAreLost(t *testing.T) {
	onEach(t, adaptive.Target{P99: 100 * ms}, func(t trial, c adaptive.Config) {
		r := t.play(c, story(phase(10*time.Second, 1600, usual), phase(time.Minute, 1600, pool(4, 10*ms, 0.3))))
		for _, p := range r.Series[20:] {
			require.Less(t, p.P99, 105*ms, "at %v", p.End)
		}
		assert.Greater(t, r.mean(20, 70, served), 0.9*400)
		assert.False(t, r.stats().TargetUnreachable)
	})
}

func TestAnUnreachableTargetIsReportedAndStopsShedding(t *testing.T) {
	onEach(t, adaptive.Target{P99: 30 * ms}, func(t trial, c adaptive.Config) {
		for _, rate := range []float64{20, 100, 500} {
			for _, sigma := range []float64{0, 0.3} {
				quick, slow := phase(20*time.Second, rate, pool(10_000, 10*ms, sigma)), phase(70*time.Second, rate, pool(10_000, 50*ms, sigma))
				r := t.play(c, story(quick, slow))
				assert.True(t, r.stats().TargetUnreachable, "%v/s, sigma %v", rate, sigma)
				assert.Zero(t, r.mean(50, 90, refused), "%v/s, sigma %v", rate, sigma)
			}
		}
	})
}

func TestATargetThatCanBeMetAgainIsBackInForce(t *testing.T) {
	overSeeds(t, func(t trial) {
		c := adaptive.Config{Algorithm: adaptive.Fixed(5000), Target: adaptive.Target{P99: 30 * ms}}
		for _, last := range []sim.Phase{phase(2*time.Minute, 1000, usual), phase(2*time.Minute, 4000, usual)} {
			stats := t.play(c, story(phase(20*time.Second, 1000, pool(10_000, 50*ms, 0.3)), last)).stats()
			assert.False(t, stats.TargetUnreachable)
			assert.Less(t, stats.P99, 33*ms)
		}
	})
}

func TestAMetTargetShedsNothing(t *testing.T) {
	onEach(t, adaptive.Target{P90: 18 * ms, P99: 25 * ms}, func(t trial, c adaptive.Config) {
		assert.Zero(t, t.play(c, story(phase(time.Minute, 1000, usual))).Rejected)
	})
}

func TestABreachHalvesWhatIsInFlightAndThenAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1000), Target: adaptive.Target{P90: 50 * ms}})
		limits := []int{1000}
		for inFlight := 200; len(limits) < 4; inFlight = min(inFlight, l.Stats().Limit) {
			permits := hold(t, l, inFlight)
			time.Sleep(time.Duration(inFlight) * 2 * ms) // latency is in step with load
			for _, permit := range permits {
				permit.Done(weir.Success)
			}
			if stats := l.Stats(); stats.Limit != limits[len(limits)-1] {
				assert.EqualValues(t, "target_breach", stats.Cause)
				limits = append(limits, stats.Limit)
			}
		}
		assert.Equal(t, []int{1000, 100, 50, 25}, limits)
	})
}

func TestATargetThatRareSlowCallsPutOutOfReachStopsShedding(t *testing.T) {
	onEach(t, adaptive.Target{P99: 100 * ms}, func(t trial, c adaptive.Config) {
		b := sim.Backend{Workers: 1000, Service: []sim.Class{{Share: 97, Mean: 10 * ms}, {Share: 3, Mean: 500 * ms}}}
		r := t.play(c, story(phase(2*time.Minute, 300, b)))
		assert.True(t, r.stats().TargetUnreachable)
		assert.Zero(t, r.mean(40, 120, refused))
	})
}

func TestATargetCutsOnlyTheRouteThatBreachesIt(t *testing.T) {
	onEach(t, adaptive.Target{P99: 200 * ms}, func(t trial, c adaptive.Config) {
		s := story(traffic(10*time.Second, rates{"lookup": 200, "health": 2, "report": 80}), traffic(40*time.Second, rates{"lookup": 200, "health": 2, "report": 400}))
		s.Resources = []sim.Resource{{Name: "db", Workers: 8}}
		s.Routes = []sim.Route{on("", "lookup", ms), on("", "health", ms), on("db", "report", 50*ms)}
		r := t.play(c, s)
		assert.Zero(t, r.route("lookup").Rejected+r.route("health").Rejected)
		assert.Less(t, r.route("report").P50, 200*ms)
		assert.Greater(t, r.route("report").Goodput, 0.85)
	})
}
