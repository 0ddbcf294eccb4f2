package sim_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// assertSeriesSums checks that the points and the routes both add up to the totals.
func assertSeriesSums(t *testing.T, r sim.Result) {
	t.Helper()
	type counts [6]int
	add := func(to *counts, n counts) {
		for i := range to {
			to[i] += n[i]
		}
	}
	of := func(s sim.Summary) counts {
		return counts{s.Offered, s.Served, s.Rejected, s.TimedOut, s.Failed, s.Late}
	}
	var total, ofRoutes counts
	routes, tiers := make([]counts, len(r.Routes)), make([]counts, len(r.Tiers))
	for _, p := range r.Series {
		require.Positive(t, p.Length)
		add(&total, of(p.Summary))
		for i, route := range p.Routes {
			add(&routes[i], counts{route.Offered, route.Served, route.Rejected, route.TimedOut, route.Failed, route.Late})
		}
		for i, tier := range p.Tiers {
			add(&tiers[i], counts{tier.Offered, tier.Rejected})
		}
	}
	assert.Equal(t, of(r.Summary), total)
	for i, route := range r.Routes {
		assert.Equal(t, of(route.Summary), routes[i], route.Name)
		add(&ofRoutes, routes[i])
	}
	if len(r.Routes) > 0 {
		assert.Equal(t, total, ofRoutes)
	}
	for i, tier := range r.Tiers {
		assert.Equal(t, counts{tier.Offered, tier.Rejected}, tiers[i], tier.Name)
	}
}

func replay(t *testing.T, workers int, gate sim.NewGate, calls []sim.Call) sim.Result {
	t.Helper()
	r, err := sim.Run(markov(workers, 1, 1), gate, sim.Options{Calls: slices.Values(calls), Points: 16})
	require.NoError(t, err)
	assertSeriesSums(t, r)
	return r
}

// steadily repeats a call at the given rate between two times.
func steadily(c sim.Call, rate int, from, to time.Duration) (calls []sim.Call) {
	for c.At = from; c.At < to; c.At += time.Second / time.Duration(rate) {
		calls = append(calls, c)
	}
	return calls
}

func inOrder(calls ...[]sim.Call) []sim.Call {
	all := slices.Concat(calls...)
	slices.SortStableFunc(all, func(a, b sim.Call) int { return int(a.At - b.At) })
	return all
}

func TestTheSeriesShowsAnOverloadAtTheVeryEnd(t *testing.T) {
	const calm = 57 * time.Minute
	r := replay(t, 2, limiter(adaptive.Config{Algorithm: adaptive.Fixed(2)}), slices.Concat(
		steadily(sim.Call{Work: 10 * ms}, 1, 0, calm), steadily(sim.Call{Work: 10 * ms, Route: "late"}, 500, calm, calm+25*time.Second)))
	last := r.Series[len(r.Series)-2]
	assert.Equal(t, r.Length, last.End)
	assert.Greater(t, last.Rejected, 7000)
	assert.Equal(t, last.Rejected, last.Routes[1].Rejected)
	assert.LessOrEqual(t, len(r.Series), 17)
}

func TestRecordingsOfOneInstantHaveASeries(t *testing.T) {
	assert.Equal(t, 3, replay(t, 1, sim.NoGate, []sim.Call{{Work: ms}, {Work: ms}, {}}).Served)
	assert.Equal(t, 1, replay(t, 1, sim.NoGate, []sim.Call{{NoWorker: true}}).Served)
	assert.Zero(t, replay(t, 1, sim.NoGate, nil).Offered)
}

func TestRecordedRoutesShareTheWorkersFairly(t *testing.T) {
	const length = 100 * time.Second
	r := replay(t, 4, sim.NoGate, inOrder(
		steadily(sim.Call{Route: "light", Work: 10 * ms}, 100, 0, length),
		steadily(sim.Call{Route: "heavy", Work: 100 * ms}, 100, ms, length),
		steadily(sim.Call{Route: "static", Work: time.Second, NoWorker: true}, 50, 2*ms, length),
		steadily(sim.Call{Route: "broken", Outcome: weir.Failure, NoWorker: true}, 5, 3*ms, length)))
	light, heavy, static, broken := r.Routes[0], r.Routes[1], r.Routes[2], r.Routes[3]
	assert.InDelta(t, 10_000, light.Ideal, 1)
	assert.InEpsilon(t, 3000, heavy.Ideal, 0.02)
	assert.Equal(t, []float64{5000, 0}, []float64{static.Ideal, static.Loss})
	assert.Equal(t, []int{500, 0}, []int{broken.Failed, int(broken.Ideal)})
}

func TestARecordedCallReachesTheGateWithItsRouteEventsAndOutcome(t *testing.T) {
	var gate spy
	r := replay(t, 9, gate.gate, []sim.Call{
		{Route: "chat", Work: 100 * ms, FirstEvent: 40 * ms, Events: 3},
		{Route: "missing", Work: ms, Outcome: weir.Ignore},
		{Route: "busy", Work: ms, Outcome: weir.Overload},
	})
	assert.Equal(t, "chat", gate.calls[0].Route)
	assert.Equal(t, []time.Duration{40 * ms, 70 * ms, 100 * ms}, gate.calls[0].events)
	assert.Equal(t, []string{"success", "ignore", "overload"}, gate.outcomes())
	assert.Equal(t, []int{2, 1}, []int{r.Served, r.Failed})
}

func TestRecordedRoutesAreBounded(t *testing.T) {
	calls := steadily(sim.Call{Work: ms}, 100, 0, 20*time.Second)
	for i := range calls {
		calls[i].Route = strconv.Itoa(i)
	}
	r := replay(t, 1, sim.NoGate, calls)
	require.Len(t, r.Routes, 501)
	assert.Equal(t, "(other)", r.Routes[500].Name)
	assert.Equal(t, 1500, r.Routes[500].Served)
}

func TestTheSeriesShowsWhichResourceWasFullWhen(t *testing.T) {
	s := asking(sim.Scenario{
		Timeout: time.Second, Resources: []sim.Resource{{Name: "db", Workers: 10}, {Name: "disk", Workers: 10}},
		Routes: []sim.Route{route("query", on("db", 10*ms)), route("read", on("disk", 10*ms))},
	}, 10*time.Second, 400, 400)
	s.Phases = append(s.Phases, s.Phases[0])
	s.Phases[1].Name, s.Phases[1].Resources = "small disk", map[string]sim.Condition{"disk": {Workers: 2}}
	r, err := sim.Run(s, sim.NoGate, sim.Options{Points: 2})
	require.NoError(t, err)
	assert.Equal(t, sim.PhaseResult{Name: "small disk", Start: 10 * time.Second, End: 20 * time.Second}, r.Phases[1])
	before, after := r.Series[0], r.Series[1]
	assert.InDeltaSlice(t, []float64{4, 4, 2}, []float64{before.Resources[1].Busy, after.Resources[0].Busy, after.Resources[1].Busy}, 0.3)
	assert.InDelta(t, 2000, after.Resources[1].Waiting, 300)
	assert.InDeltaSlice(t, []float64{0, 0, 200}, []float64{before.Routes[1].Fair, after.Routes[0].Fair, after.Routes[1].Fair}, 1e-6)
	assert.InDelta(t, 10*ms, after.Routes[0].Mean, float64(ms))
}

// forgetful makes a decision at each call, and remembers only the last three.
type forgetful struct {
	clock weir.Clock
	stats weir.Stats
	reads *int
}

func (g *forgetful) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	kept := g.stats.Decisions[max(len(g.stats.Decisions)-2, 0):]
	g.stats.Decisions = append(slices.Clone(kept), weir.Decision{At: time.Unix(0, int64(g.clock.Now()))})
	return weir.Permit{}, nil
}

func (g *forgetful) Stats() weir.Stats {
	*g.reads++
	return g.stats
}

func TestEveryDecisionIsKeptOnce(t *testing.T) {
	gate := func(clock weir.Clock) (weir.Gate, error) { return &forgetful{clock: clock, reads: new(int)}, nil }
	r := replay(t, 1, gate, steadily(sim.Call{Work: ms}, 1, 0, 10*time.Second))
	require.Len(t, r.Tiers[0].Decisions, 10)
	assert.Equal(t, 9*time.Second, r.Tiers[0].Decisions[9].At.Sub(r.Start))
}

func TestALargeFleetCostsOnlyWhatItsCallsDo(t *testing.T) {
	s := markov(2, 1, 200)
	s.Tiers = []sim.Tier{{Fleet: 10_000}}
	made, reads := 0, 0
	_, err := sim.Run(s, func(clock weir.Clock) (weir.Gate, error) {
		made++
		return &forgetful{clock: clock, reads: &reads}, nil
	}, sim.Options{Points: 160})
	require.NoError(t, err)
	assert.Less(t, made, 400)
	assert.Less(t, reads, 2000)
}
