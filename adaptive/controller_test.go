package adaptive_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

// erratic is a user's algorithm that returns nonsense, under ever new names.
type erratic struct{ windows int }

func (*erratic) NewController() (adaptive.Controller, error) { return &erratic{}, nil }

func (e *erratic) Update(adaptive.Window) adaptive.Decision {
	e.windows++
	limits := []float64{math.NaN(), -5, math.Inf(1), 0, 2.5}
	return adaptive.Decision{Limit: limits[e.windows%len(limits)], Cause: weir.Cause(fmt.Sprint("cause_", e.windows))}
}

func TestAUsersAlgorithmIsHeldWithinBounds(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{Algorithm: &erratic{}, MaxLimit: 50}, story(phase(time.Minute, 500, usual)))
		for _, p := range r.Series {
			assert.True(t, p.Limit >= 1 && p.Limit <= 50, "limit %d", p.Limit)
		}
		assert.Len(t, r.stats().Changes, 33)
	})
}

func TestAnAlgorithmThatPanicsLeavesTheLimiterWorking(t *testing.T) {
	overSeeds(t, func(t trial) {
		broken := adaptive.Rule(func(adaptive.Round) (float64, weir.Cause) { panic("bug") })
		r := t.play(adaptive.Config{Algorithm: broken}, story(phase(5*time.Second, 4000, usual)))
		assert.Positive(t, r.stats().Changes["algorithm_panicked"])
		assert.Greater(t, r.Goodput, 0.8)
	})
}

// passThrough shows its controller nothing but the exported methods of another.
type passThrough struct{ inner adaptive.Controller }

func (passThrough) NewController() (adaptive.Controller, error) {
	inner, err := adaptive.Auto{}.NewController()
	return passThrough{inner}, err
}

func (p passThrough) Update(w adaptive.Window) adaptive.Decision { return p.inner.Update(w) }

func TestAControllerThatWrapsAutoFaresTheSame(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := story(phase(2*time.Second, 1000, usual), phase(10*time.Second, 2400, usual))
		direct, wrapped := t.play(adaptive.Config{}, s), t.play(adaptive.Config{Algorithm: passThrough{}}, s)
		assert.Positive(t, direct.Rejected)
		assert.Equal(t, direct.Summary, wrapped.Summary)
	})
}

func TestAControllersGroupHoldsOnlyItsRoutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newHolding(t, adaptive.Config{MaxLimit: 50}, 4, "held")
		assert.Equal(t, 4, admitted(l, 10, weir.Request{Route: "held"}))
		assert.Equal(t, 46, admitted(l, 100, weir.Request{Route: "open"}), "MaxLimit is for both")
		stats := l.Stats()
		assert.Equal(t, 4, routeOf(t, stats, "held").Limit)
		assert.Zero(t, routeOf(t, stats, "open").Limit)
	})
}

func TestTheRoutesOfAGroupShareItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newHolding(t, adaptive.Config{}, 100, "a", "b")
		assert.Equal(t, 100, admitted(l, 500, weir.Request{Route: "a"}))
		assert.Positive(t, admitted(l, 5, weir.Request{Route: "b"}), "the route that has had less may go over")
		assert.Less(t, admitted(l, 500, weir.Request{Route: "b"}), 50, "but only a little")
	})
}

func TestAControllerIsToldOfEachRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen []adaptive.Route
		l := newLimiter(t, adaptive.Config{Algorithm: controller(func(w adaptive.Window) adaptive.Decision {
			seen = nil
			for _, r := range w.Routes {
				seen = append(seen, *r)
			}
			return adaptive.Decision{Limit: 2, Next: ms}
		})})
		serve(t, l, 20*ms, "b", "a", "b")
		admitted(l, 3, weir.Request{Route: "a", Nested: true})
		time.Sleep(10 * ms)
		l.Stats()

		require.Len(t, seen, 2)
		b, a := seen[0], seen[1]
		assert.Equal(t, []string{"b", "a"}, []string{b.Name, a.Name})
		assert.Equal(t, []int{3, 1, 1, 2, 2}, []int{a.Admitted, a.Rejected, a.Ended, a.Nested, a.InFlight})
		assert.Equal(t, 2, b.Calls.Served)
		assert.Equal(t, 20*ms, b.Calls.Mean)
		require.Len(t, a.Calls.Recent, 3)
		assert.Equal(t, 20*ms, a.Calls.Recent[0].Took)
		assert.Zero(t, a.Calls.Recent[2].Took, "it is still running")
		assert.EqualValues(t, 2, a.Calls.Recent[2].InFlight)
	})
}

type panickingEvidence struct{}

func (panickingEvidence) String() string { panic("bug") }

// mistakes each spoil a Decision that holds the first two routes in one group.
var mistakes = map[string]func(*adaptive.Decision){
	"Limit is NaN":               func(d *adaptive.Decision) { d.Limit = math.NaN() },
	"Limit is -Inf":              func(d *adaptive.Decision) { d.Limit = math.Inf(-1) },
	"Baseline is negative":       func(d *adaptive.Decision) { d.Baseline = math.MinInt64 },
	"Baseline is huge":           func(d *adaptive.Decision) { d.Baseline = math.MaxInt64 },
	"Capacity is NaN":            func(d *adaptive.Decision) { d.Capacity = math.NaN() },
	"Capacity is +Inf":           func(d *adaptive.Decision) { d.Capacity = math.Inf(1) },
	"Capacity is negative":       func(d *adaptive.Decision) { d.Capacity = -1 },
	"Next is negative":           func(d *adaptive.Decision) { d.Next = math.MinInt64 },
	"Next is huge":               func(d *adaptive.Decision) { d.Next = math.MaxInt64 },
	"Swamped is negative":        func(d *adaptive.Decision) { d.Swamped = -1 },
	"Groups is empty":            func(d *adaptive.Decision) { d.Groups = nil },
	"a group's Limit is NaN":     func(d *adaptive.Decision) { d.Groups[0].Limit = math.NaN() },
	"a group's Limit is -1":      func(d *adaptive.Decision) { d.Groups[0].Limit = -1 },
	"a group's Limit is +Inf":    func(d *adaptive.Decision) { d.Groups[0].Limit = math.Inf(1) },
	"Routes is too short":        func(d *adaptive.Decision) { d.Routes = d.Routes[:1] },
	"Routes is too long":         func(d *adaptive.Decision) { d.Routes = slices.Repeat(d.Routes, 10) },
	"Group is negative":          func(d *adaptive.Decision) { d.Routes[0].Group = -1 },
	"Group is too high":          func(d *adaptive.Decision) { d.Routes[0].Group = 2 },
	"Cost is zero":               func(d *adaptive.Decision) { d.Routes[0].Cost = 0 },
	"Cost is negative":           func(d *adaptive.Decision) { d.Routes[0].Cost = math.MinInt64 },
	"Cost is huge":               func(d *adaptive.Decision) { d.Routes[0].Cost = math.MaxInt64 },
	"a route's Baseline is -1":   func(d *adaptive.Decision) { d.Routes[0].Baseline = -1 },
	"a route's Capacity is NaN":  func(d *adaptive.Decision) { d.Routes[0].Capacity = math.NaN() },
	"a route's Capacity is tiny": func(d *adaptive.Decision) { d.Routes[0].Capacity = math.SmallestNonzeroFloat64 },
	"Evidence panics":            func(d *adaptive.Decision) { d.Routes[0].Evidence = panickingEvidence{} },
	"OnCall returns NaN": func(d *adaptive.Decision) {
		d.OnCall = func(adaptive.Call) (float64, weir.Cause) { return math.NaN(), "" }
	},
	"OnCall panics": func(d *adaptive.Decision) {
		d.OnCall = func(adaptive.Call) (float64, weir.Cause) { panic("bug") }
	},
	"Update panics": func(*adaptive.Decision) { panic("bug") },
}

func TestAMistakeInADecisionLeavesTheLimiterWorking(t *testing.T) {
	const most = 20
	for name, spoil := range mistakes {
		t.Run(name, func(t *testing.T) {
			spoilt := controller(func(adaptive.Window) adaptive.Decision {
				held := adaptive.RouteDecision{Group: 1, Cost: 10 * ms}
				d := adaptive.Decision{Limit: most, Next: ms, Groups: []adaptive.Group{{Limit: 5}}, Routes: []adaptive.RouteDecision{held, held}}
				spoil(&d)
				return d
			})
			synctest.Test(t, func(t *testing.T) {
				l := newLimiter(t, adaptive.Config{Algorithm: spoilt, MaxLimit: most})
				var last int
				require.NotPanics(t, func() {
					for range 10 {
						last = rounds(t, l, most)
					}
				})
				assert.Positive(t, last, "calls are still admitted")

				stats := l.Stats()
				assert.Zero(t, stats.InFlight)
				_, err := json.Marshal(stats)
				require.NoError(t, err, "every figure is finite")
				assert.GreaterOrEqual(t, min(stats.Capacity, stats.Utilisation, stats.Baseline.Seconds(), stats.Routes[0].Baseline.Seconds()), 0.0)
			})
		})
	}
}

// rounds floods two routes with swamped calls for 100 ms, of which a few meet
// overload. It checks that at most the given number are in flight, and counts them all.
func rounds(t *testing.T, l *adaptive.Limiter, most int) (count int) {
	for round := range 10 {
		var permits []weir.Permit
		for i := range 2 * most {
			if permit, err := l.Acquire(t.Context(), weir.Request{Route: strconv.Itoa(i % 2), CPU: weir.CPUSwamped}); err == nil {
				permits = append(permits, permit)
			}
		}
		assert.LessOrEqual(t, len(permits), most)
		time.Sleep(10 * ms)
		for i, permit := range permits {
			if i+round == 0 {
				permit.Done(weir.Overload)
			}
			permit.Done(weir.Success)
		}
		count += len(permits)
	}
	return count
}
