// Package loss compares the traffic that weir, failsafe-go and no limiter lose,
// under overload and in harmless trouble. The limiters run their real code in
// virtual time, so the figures do not depend on the machine. They are tests, as only
// a test can have a fake clock, and print their tables with -v:
//
//	go test ./loss -v -run BuiltIn -seeds 3
//	go test ./loss -v -run Random -random 100
//	go test ./loss -v -run NoHarm/backend -random 1000
package loss

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the traffic, and of the first random scenario")
	seeds  = flag.Uint64("seeds", 1, "number of seeds that each built-in scenario is played on")
	random = flag.Uint64("random", 0, "number of random scenarios of each kind (default: a few)")
)

// mostHarm is how much more than no limiter a limiter may lose, and still be said to do no harm.
const mostHarm = 0.03

// kindOf says which table a scenario belongs in.
func kindOf(s sim.Scenario) string {
	has := func(is func(sim.Step) bool) bool {
		return slices.ContainsFunc(s.Routes, func(r sim.Route) bool { return slices.ContainsFunc(r.Steps, is) })
	}
	switch {
	case has(func(s sim.Step) bool { return s.Call != "" }):
		return "chains"
	case has(func(s sim.Step) bool { return s.Stream.Events > 0 || s.Stream.Gap > 0 }):
		return "streams"
	case len(s.Routes) > 0:
		return "routes"
	case scenario.Harmless(s.Name):
		return "harmless"
	}
	return "overload"
}

// builtIn returns the scenarios of a kind that leave the choice of gates to the
// contender, and have no priorities or tenants.
func builtIn(t *testing.T, kind string) (scenarios []sim.Scenario) {
	for _, name := range scenario.Names() {
		file, err := scenario.Builtin(name)
		require.NoError(t, err)
		text, _ := scenario.Text(name)
		if kindOf(file.Scenario) == kind && !strings.Contains(string(text), "gates:") && (len(file.Routes) > 0 || len(file.Phases[0].Sources) == 0) {
			scenarios = append(scenarios, file.Scenario)
		}
	}
	require.NotEmpty(t, scenarios)
	return scenarios
}

func TestBuiltInScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	for _, kind := range []string{"overload", "harmless", "routes", "streams", "chains"} {
		t.Run(kind, func(t *testing.T) {
			contenders := forSystems
			if kind == "overload" || kind == "harmless" {
				contenders = forOneBackend
			}
			rows, out := play(t, builtIn(t, kind), contenders, *seeds), newTable("loss: "+kind, contenders)
			out.addEach("", rows)
			means := out.add("mean", rows, loss, mean)
			out.add("worst", rows, loss, worst)
			if kind == "overload" { // in the others, the overload passes by itself
				out.add("mean where no limiter loses over 10%", only(rows, func(r row) bool { return r.loss[none.name] > 0.1 }), loss, mean)
			}
			if kind == "chains" {
				out.add("mean share of work wasted", rows, wasted, mean)
			}
			out.print()

			assert.Less(t, 2*means[auto.name], means[peerDefault.name])
			if tuned, played := means[peerTuned.name]; played && kind == "overload" {
				assert.Less(t, 2*means[auto.name], tuned)
			}
			for _, r := range rows {
				assert.LessOrEqual(t, r.harm(), mostHarm, r.scenario)
			}
		})
	}
}

// A generator makes one kind of random scenario.
type generator struct {
	kind       string
	make       func(seed uint64) sim.Scenario
	contenders []contender
	few        uint64 // are quick enough for every run of the tests
}

var generators = []generator{
	{"backend", sim.Random, forOneBackend, 6},
	{"routes", sim.RandomRoutes, forSystems, 2},
	{"streams", sim.RandomStreams, forSystems, 2},
	{"graph", sim.RandomGraph, forSystems, 2},
}

func (g generator) scenarios() (scenarios []sim.Scenario) {
	for i := range cmp.Or(*random, g.few) {
		scenarios = append(scenarios, g.make(*seed+i))
	}
	return scenarios
}

func TestRandomScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	for _, g := range generators {
		t.Run(g.kind, func(t *testing.T) {
			rows, out := play(t, g.scenarios(), g.contenders, 1), newTable("loss: random "+g.kind, g.contenders)
			overloads, harmless := only(rows, func(r row) bool { return !r.harmless() }), only(rows, row.harmless)
			fair := only(overloads, func(r row) bool { return r.loss[oracle.name] < 0.04 })
			means := out.add(fmt.Sprint("mean of all ", len(rows)), rows, loss, mean)
			out.add(fmt.Sprintf("%d overloads: mean", len(overloads)), overloads, loss, mean)
			out.add("  worst", overloads, loss, worst)
			out.add(fmt.Sprintf("%d where the oracle loses under 4%%: mean", len(fair)), fair, loss, mean)
			out.add("  worst", fair, loss, worst)
			out.addEach("  auto's worst: ", highest(3, fair, func(r row) float64 { return r.loss[auto.name] }))
			out.add(fmt.Sprintf("%d harmless: mean", len(harmless)), harmless, loss, mean)
			out.add("  worst", harmless, loss, worst)
			out.add("  mean share refused", harmless, refused, mean)
			out.addEach("  auto's worst: ", highest(1, harmless, row.harm))
			out.print()
			checkHarm(t, rows)
			if len(rows) >= 20 { // a mean of fewer is mostly chance
				assert.Less(t, 2*means[auto.name], means[peerDefault.name])
			}
		})
	}
}

// TestNoHarm plays only auto and no limiter, so that a thousand scenarios are quick.
func TestNoHarm(t *testing.T) {
	if *random == 0 {
		t.Skip("it needs -random; TestRandomScenarios checks the first few")
	}
	pair := []contender{auto, none}
	for _, g := range generators {
		t.Run(g.kind, func(t *testing.T) {
			rows, out := play(t, g.scenarios(), pair, 1), newTable("loss: random "+g.kind, pair)
			out.add("mean", rows, loss, mean)
			out.addEach("", highest(20, only(rows, row.harmed), row.harm))
			out.print()
			checkHarm(t, rows)
		})
	}
}

// checkHarm prints the share of scenarios in which auto does no harm, and allows one in a hundred.
func checkHarm(t *testing.T, rows []row) {
	harmed := len(only(rows, row.harmed))
	fmt.Printf("In %s of %d, auto loses at most %.0f points more than no limiter.\n",
		display.Percent(1-float64(harmed)/float64(len(rows))), len(rows), 100*mostHarm)
	assert.LessOrEqual(t, harmed, (len(rows)+99)/100, "scenarios harmed")
}
