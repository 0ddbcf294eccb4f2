package adaptive_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/vegas"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the simulated traffic")
	seedCount = flag.Uint64("seeds", 3, "the number of seeds that each behaviour must hold on")
)

// A trial is a test on one seed. A bound in one should hold on every seed, which
// go test -seed 100 -seeds 20 checks.
type trial struct {
	*testing.T
	seed uint64
}

func overSeeds(t *testing.T, check func(trial)) {
	for i := range *seedCount {
		onSeed(t, "", *firstSeed+i, check)
	}
}

// overCases is for variants of one behaviour that are slow to play. They take the
// seeds in turn, until every case and every seed has been played.
func overCases[Case any](t *testing.T, cases []Case, check func(trial, Case)) {
	for i := range max(*seedCount, uint64(len(cases))) {
		onSeed(t, "", *firstSeed+i, func(t trial) { check(t, cases[i%uint64(len(cases))]) })
	}
}

func onSeed(t *testing.T, prefix string, seed uint64, check func(trial)) {
	t.Run(fmt.Sprint(prefix, "seed ", seed), func(t *testing.T) { check(trial{t, seed}) })
}

// rules are the algorithms that steer within Auto's states.
var rules = []struct {
	name string
	adaptive.Algorithm
}{{"aimd", aimd.Algorithm{}}, {"gradient", gradient.Algorithm{}}, {"vegas", vegas.Algorithm{}}}

// overAlgorithms runs check with Auto on every seed. The other rules share all but
// their steering with it, so they take the seeds in turn.
func overAlgorithms(t *testing.T, c adaptive.Config, check func(trial, adaptive.Config)) {
	for i := range max(*seedCount, uint64(len(rules))) {
		if i < *seedCount {
			onSeed(t, "auto ", *firstSeed+i, func(t trial) { check(t, c) })
		}
		rule, ruled := rules[i%uint64(len(rules))], c
		ruled.Algorithm = rule.Algorithm
		onSeed(t, rule.name+" ", *firstSeed+i, func(t trial) { check(t, ruled) })
	}
}

func (t trial) rand() *rand.Rand { return rand.New(rand.NewPCG(t.seed, 0)) }

// pool is a backend whose calls wait for one of its workers.
func pool(workers int, mean time.Duration, sigma float64) sim.Backend {
	return sim.Backend{Workers: workers, Service: []sim.Class{{Share: 1, Mean: mean, Sigma: sigma}}}
}

// usual serves 2,000 calls a second.
var usual = pool(20, 10*ms, 0.3)

func phase(length time.Duration, rate float64, b sim.Backend) sim.Phase {
	return sim.Phase{Length: length, Rate: rate, Backends: []sim.Backend{b}}
}

func stalled(b sim.Backend) sim.Backend {
	b.Stalled = true
	return b
}

func story(phases ...sim.Phase) sim.Scenario {
	return sim.Scenario{Timeout: 5 * time.Second, Phases: phases}
}

// on is a route that works on a resource or, if that is empty, only takes time.
func on(resource, name string, mean time.Duration) sim.Route {
	return sim.Route{Name: name, Steps: []sim.Step{{Resource: resource, Service: []sim.Class{{Share: 1, Mean: mean, Sigma: 0.3}}}}}
}

// rates gives the calls a second of each route.
type rates map[string]float64

func traffic(length time.Duration, of rates) sim.Phase {
	p := sim.Phase{Length: length}
	for _, route := range slices.Sorted(maps.Keys(of)) {
		p.Rate, p.Sources = p.Rate+of[route], append(p.Sources, sim.Source{Route: route, Share: of[route]})
	}
	return p
}

// A run is a scenario played against a limiter, with a point for each second.
type run struct{ sim.Result }

func (t trial) play(c adaptive.Config, s sim.Scenario) run {
	t.Helper()
	return t.playGate(s, func(clock weir.Clock) (weir.Gate, error) {
		c.Clock = clock
		return adaptive.New(c)
	})
}

// playAltered plays s with the defaults, and alters each request on its way to the limiter.
func (t trial) playAltered(s sim.Scenario, alter func(*weir.Request)) run {
	t.Helper()
	return t.playGate(s, func(clock weir.Clock) (weir.Gate, error) {
		l, err := adaptive.New(adaptive.Config{Clock: clock})
		return altered{l, alter}, err
	})
}

// statsAtEnd plays s with the defaults, and returns Stats as its last second begins.
// Those of a run are taken later, when no call is left in flight.
func (t trial) statsAtEnd(s sim.Scenario) (stats weir.Stats) {
	t.Helper()
	t.playGate(s, func(clock weir.Clock) (weir.Gate, error) {
		at := clock.Now() + s.Length() - time.Second
		l, err := adaptive.New(adaptive.Config{Clock: clock})
		return altered{l, func(*weir.Request) {
			if stats.Routes == nil && clock.Now() >= at {
				stats = l.Stats()
			}
		}}, err
	})
	return stats
}

type altered struct {
	*adaptive.Limiter
	alter func(*weir.Request)
}

func (l altered) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	l.alter(&r)
	return l.Limiter.Acquire(ctx, r)
}

func (t trial) playGate(s sim.Scenario, gate sim.NewGate) (r run) {
	t.Helper()
	testkit.LongSimulation(t)
	require.NotPanics(t, func() { // a panic would end every other test too
		var err error
		r.Result, err = sim.Run(s, gate, sim.Options{Seed: t.seed, Points: min(max(int(s.Length()/time.Second), 2), 100_000)})
		require.NoError(t, err)
	})
	return r
}

func (r run) route(name string) sim.RouteResult {
	return r.Routes[slices.IndexFunc(r.Routes, func(r sim.RouteResult) bool { return r.Name == name })]
}

func refusedOf(s sim.Summary) float64 { return share(s.Rejected, s.Offered) }
func servedOf(s sim.Summary) float64  { return share(s.Served, s.Offered) }

func (r run) stats() weir.Stats { return r.Tiers[0].Gates[0] }

// mean averages a figure over the seconds from start up to end.
func (r run) mean(start, end int, figure func(sim.Point) float64) (mean float64) {
	for _, p := range r.Series[start:end] {
		mean += figure(p) / float64(end-start)
	}
	return mean
}

func limit(p sim.Point) float64   { return float64(p.Limit) }
func served(p sim.Point) float64  { return float64(p.Served) }
func p99(p sim.Point) float64     { return p.P99.Seconds() }
func refused(p sim.Point) float64 { return share(p.Rejected, p.Offered) }

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

// misses is for a goal that Auto is known to miss on some seeds, as docs/algorithms.md
// says. It logs a figure over the goal, and fails on one over the worst seen so far.
func (t trial) misses(what string, got, goal, worst float64) {
	t.Helper()
	if got > goal {
		t.Logf("goal missed: %s is %.3f, and should be at most %v", what, got, goal)
	}
	assert.LessOrEqual(t, got, worst, what)
}
