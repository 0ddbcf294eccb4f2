package degrade_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/degrade"
)

// A fixture is a controller of four features, and the gate that it watches.
type fixture struct {
	*degrade.Controller
	t *testing.T

	mu      sync.Mutex
	gate    weir.Stats
	changes []string
}

var names = []string{"ads", "hints", "reviews", "search"}

func run(t *testing.T, test func(f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		var err error
		f.Controller, err = degrade.New(degrade.Config{
			Gate: gateFunc(func() weir.Stats { f.mu.Lock(); defer f.mu.Unlock(); return f.gate }),
			Features: map[string]degrade.FeatureConfig{
				"ads": {}, "hints": {Rank: 1}, "reviews": {OffAt: degrade.Error}, "search": {OffAt: degrade.Error, Rank: 1},
			},
			OnChange: func(c degrade.Change) {
				f.mu.Lock()
				defer f.mu.Unlock()
				f.changes = append(f.changes, c.String())
			},
		})
		require.NoError(t, err)
		defer f.Close()
		time.Sleep(50 * time.Millisecond) // so that the test acts between ticks
		test(f)
	})
}

type gateFunc func() weir.Stats

func (g gateFunc) Stats() weir.Stats { return g() }

// traffic has the gate report level for d, while it admits and refuses so many calls a second.
func (f *fixture) traffic(d time.Duration, level weir.Level, utilisation float64, admitted, refused uint64) {
	for range d / (100 * time.Millisecond) {
		f.mu.Lock()
		f.gate.Level, f.gate.Utilisation = level, utilisation
		f.gate.Admitted += admitted / 10
		f.gate.Rejected += refused / 10
		f.mu.Unlock()
		time.Sleep(100 * time.Millisecond)
	}
}

func (f *fixture) feature(name string) *degrade.Feature {
	feature, err := f.Feature(name)
	require.NoError(f.t, err)
	return feature
}

func (f *fixture) is(level degrade.Level, wantOff string) {
	f.t.Helper()
	var off []string
	for _, name := range names {
		if !f.feature(name).Enabled() {
			off = append(off, name)
		}
	}
	assert.Equal(f.t, wantOff, strings.Join(off, " "))
	assert.Equal(f.t, level, f.Level())
}

func (f *fixture) reported(want ...string) {
	f.t.Helper()
	time.Sleep(100 * time.Millisecond)
	f.mu.Lock()
	defer f.mu.Unlock()
	assert.Equal(f.t, want, f.changes)
}

func TestFeaturesGoInOrderAndReturnInReverse(t *testing.T) {
	type state struct {
		level degrade.Level
		off   string
	}
	run(t, func(f *fixture) {
		for _, step := range []state{
			{degrade.Warning, "ads"},
			{degrade.Warning, "ads hints"},
			{degrade.Error, "ads hints reviews"},
			{degrade.Error, "ads hints reviews search"},
			{degrade.Critical, "ads hints reviews search"},
		} {
			f.traffic(time.Second, weir.Shedding, 2, 1000, 1000)
			f.is(step.level, step.off)
		}
		f.traffic(time.Second, weir.Safe, 0.1, 100, 0)
		for _, step := range []state{
			{degrade.Error, "ads hints reviews"},
			{degrade.Warning, "ads hints"},
			{degrade.Warning, "ads"},
			{degrade.Normal, ""},
		} {
			f.traffic(5*time.Second, weir.Safe, 0.1, 100, 0)
			f.is(step.level, step.off)
		}
	})
}

func TestBusyGateCostsOnlyWarningFeatures(t *testing.T) {
	run(t, func(f *fixture) {
		f.traffic(time.Minute, weir.Busy, 0.9, 1000, 0)
		f.is(degrade.Warning, "ads hints")
	})
}

func TestLingeringLevelCostsNoMoreFeatures(t *testing.T) {
	run(t, func(f *fixture) {
		f.traffic(300*time.Millisecond, weir.Shedding, 2, 1000, 1000)
		f.traffic(3*time.Second, weir.Shedding, 0.5, 2000, 0)
		f.traffic(3*time.Second, weir.Busy, 0.5, 2000, 0)
		f.is(degrade.Warning, "ads")
		f.reported("level warning (load)", "ads off (load)")
	})
}

func TestGateThatReportsOnlyALevelIsFollowed(t *testing.T) {
	run(t, func(f *fixture) {
		f.traffic(5*time.Second, weir.Busy, 0, 0, 0)
		f.is(degrade.Warning, "ads hints")
		f.traffic(5*time.Second, weir.Shedding, 0, 0, 0)
		f.is(degrade.Critical, "ads hints reviews search")
		f.traffic(241*time.Second, weir.Safe, 0, 0, 0)
		f.is(degrade.Normal, "")
	})
}

func TestTrialsGrowRarerWhileTheLoadLasts(t *testing.T) {
	run(t, func(f *fixture) {
		var waits []int
		for range 5 {
			f.traffic(600*time.Millisecond, weir.Shedding, 2, 1000, 1000)
			f.traffic(3*time.Second, weir.Shedding, 0.5, 2000, 0)
			start := time.Now()
			for !f.feature("ads").Enabled() {
				f.traffic(100*time.Millisecond, weir.Safe, 0.5, 2000, 0)
			}
			waits = append(waits, int(time.Since(start).Seconds()))
		}
		assert.Equal(t, []int{60, 120, 240, 480, 480}, waits)

		f.traffic(time.Second, weir.Shedding, 2, 1000, 1000)
		f.traffic(5*time.Second, weir.Safe, 0.1, 500, 0)
		f.is(degrade.Normal, "")
	})
}

func TestFewRefusalsOnReturnAreNoRelapse(t *testing.T) {
	for name, c := range map[string]struct {
		rate      uint64
		wait, few time.Duration
	}{
		"traffic has fallen": {500, 6 * time.Second, 2 * time.Second},
		"on trial":           {2000, 61 * time.Second, 400 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(f *fixture) {
				f.traffic(time.Second, weir.Shedding, 2, 1000, 1000)
				f.traffic(c.wait, weir.Safe, 0.1, c.rate, 0)
				f.traffic(c.few, weir.Shedding, 1, c.rate*3/5, c.rate*2/5)
				f.is(degrade.Normal, "")
				f.traffic(c.few/2+200*time.Millisecond, weir.Shedding, 1, c.rate*3/5, c.rate*2/5)
				f.is(degrade.Warning, "ads")
			})
		})
	}
}

func call(ctx context.Context, f *degrade.Feature, err error) string {
	return degrade.Do(ctx, f, func(context.Context) (string, error) { return "primary", err }, func() string { return "fallback" })
}

func TestFailingFeatureGoesOffAlone(t *testing.T) {
	run(t, func(f *fixture) {
		ctx, search, broken := f.t.Context(), f.feature("search"), errors.New("broken")
		for range 10 {
			assert.Equal(t, "fallback", call(ctx, search, broken))
		}
		assert.Equal(t, "fallback", call(ctx, search, nil))
		for range 3 {
			time.Sleep(time.Second)
			f.is(degrade.Normal, "search")
			time.Sleep(5 * time.Second)
			call(ctx, search, broken)
		}
		time.Sleep(6 * time.Second)
		for range 3 {
			require.True(t, search.Enabled())
			assert.Equal(t, "primary", call(ctx, search, nil))
		}
		f.reported("search off (failures)", "search on (failures)")
	})
}

func TestCancelsDoNotCountAndPanicsDo(t *testing.T) {
	run(t, func(f *fixture) {
		ctx, cancel := context.WithCancel(f.t.Context())
		cancel()
		ads := f.feature("ads")
		call(ctx, ads, ctx.Err())
		assert.Panics(t, func() {
			degrade.Do(ctx, ads, func(context.Context) (int, error) { panic("boom") }, nil)
		})
		assert.Equal(t, [weir.NumOutcomes]uint64{weir.Ignore: 1, weir.Failure: 1}, ads.Stats().Completed)
	})
}

func TestOperatorForcesThroughTheAdminHandler(t *testing.T) {
	run(t, func(f *fixture) {
		var registry admin.Registry
		require.NoError(t, registry.Watch("shop", f.Controller))
		handler := registry.Handler(admin.HandlerConfig{Writable: true})
		patch := func(config string, want int) string {
			t.Helper()
			w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPatch, "/gates/shop", strings.NewReader(`{"config": `+config+`}`))
			r.Header.Set("Content-Type", "application/json")
			handler.ServeHTTP(w, r)
			assert.Equal(t, want, w.Code, w.Body.String())
			return w.Body.String()
		}

		patch(`{"features": {"search": {"force": "off"}}}`, http.StatusOK)
		f.is(degrade.Normal, "search")
		assert.Equal(t, "fallback", call(f.t.Context(), f.feature("search"), nil))
		f.reported("search off (operator)")
		patch(`{"force_level": "warning", "features": {"ads": {"force": "on"}, "search": {"force": "auto"}}}`, http.StatusOK)
		f.traffic(10*time.Second, weir.Shedding, 2, 1000, 1000)
		f.is(degrade.Warning, "hints")
		call(f.t.Context(), f.feature("ads"), nil)
		assert.EqualValues(t, 1, f.feature("ads").Stats().Admitted, "a call counts while its feature is forced on")

		assert.Contains(t, patch(`{"force_level": "auto", "features": {"adz": {"force": "on"}}}`, http.StatusBadRequest), "adz")
		assert.Contains(t, patch(`{"force_level": "dire"}`, http.StatusBadRequest), "critical")
		f.is(degrade.Warning, "hints")
		patch(`{"force_level": "auto"}`, http.StatusOK)
		f.is(degrade.Critical, "hints reviews search")
		assert.Equal(t, []float64{3, 3}, []float64{f.Stats().Readings[0].Value, f.Stats().Readings[1].Value})
	})
}

// The service has 20 workers. A call takes 10 ms, and 30 ms more with the extra.
func TestCoreCallsSurviveDoubleLoad(t *testing.T) {
	const capacity = 500 // calls a second, with the extra
	synctest.Test(t, func(t *testing.T) {
		limiter, err := adaptive.New(adaptive.Config{})
		require.NoError(t, err)
		controller, err := degrade.New(degrade.Config{Gate: limiter, Features: map[string]degrade.FeatureConfig{"extra": {}, "next": {Rank: 1}}})
		require.NoError(t, err)
		defer controller.Close()
		extra, err := controller.Feature("extra")
		require.NoError(t, err)
		next, err := controller.Feature("next")
		require.NoError(t, err)

		workers, random := make(chan struct{}, 20), rand.New(rand.NewPCG(1, 2))
		offer := func(load float64, d time.Duration) (servedShare float64) {
			var wg sync.WaitGroup
			var sent, served atomic.Int64
			for start := time.Now(); time.Since(start) < d; sent.Add(1) {
				time.Sleep(time.Duration(random.ExpFloat64() / (load * capacity) * float64(time.Second)))
				wg.Go(func() {
					permit, err := limiter.Acquire(t.Context(), weir.Request{})
					if err != nil {
						return
					}
					workers <- struct{}{}
					if time.Sleep(10 * time.Millisecond); extra.Enabled() {
						time.Sleep(30 * time.Millisecond)
					}
					<-workers
					permit.Done(weir.Success)
					served.Add(1)
				})
			}
			wg.Wait()
			return float64(served.Load()) / float64(sent.Load())
		}

		offer(0.5, 5*time.Second)
		require.True(t, extra.Enabled())
		time.AfterFunc(time.Minute, func() {
			assert.False(t, extra.Enabled())
			assert.True(t, next.Enabled(), "the capacity measured with the extra on is forgotten")
		})
		served := offer(2, 90*time.Second)
		t.Logf("served %.2f%%", 100*served)
		assert.Greater(t, served, 0.99)
		offer(0.5, 15*time.Second)
		assert.True(t, extra.Enabled())
	})
}

func TestBadSettingsAreNamed(t *testing.T) {
	one := func(f degrade.FeatureConfig) map[string]degrade.FeatureConfig {
		return map[string]degrade.FeatureConfig{"ads": f}
	}
	for want, c := range map[string]degrade.Config{
		"Features":     {},
		"name":         {Features: map[string]degrade.FeatureConfig{"": {}}},
		"RecoverAfter": {Features: one(degrade.FeatureConfig{}), RecoverAfter: 5},
		"ForceLevel":   {Features: one(degrade.FeatureConfig{}), ForceLevel: 9},
		`"ads": OffAt`: {Features: one(degrade.FeatureConfig{OffAt: degrade.Normal})},
		"Probes":       {Features: one(degrade.FeatureConfig{Breaker: breaker.Config{Probes: -1}})},
	} {
		_, err := degrade.New(c)
		require.ErrorContains(t, err, want)
	}
	run(t, func(f *fixture) {
		assert.ErrorContains(t, f.Update(degrade.Config{Features: one(degrade.FeatureConfig{})}), "none can be removed")
	})
}
