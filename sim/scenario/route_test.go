package scenario_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

const (
	// shop is six lines, and more routes can follow.
	shop = `version: 1
timeout: 1s
resources: [{name: db, workers: 4}]
routes:
- {name: "GET /orders/{id}", rate: 100/s, resource: db, service: 5ms}
- {name: report, rate: 6/min, resource: db, service: 1s}
`
	once = "phases: {for: 1s}\n"
)

func TestRatesAndConditionsCarryOverByName(t *testing.T) {
	f := parse(t, shop+`phases:
- {for: 1s, rates: {report: 25/s}, resources: {db: {workers: 2, stalled: true}}}
- {for: 1s, ramp_to: 250/s, resources: {db: {slower: 3}}}
- {for: 1s, rates: {"GET /orders/{id}": 0}, resources: {db: null}}`)
	assert.Equal(t, []float64{125, 125, 50}, []float64{f.Phases[0].Rate, f.Phases[1].Rate, f.Phases[2].Rate})
	assert.Equal(t, []sim.Source{{Route: "GET /orders/{id}", Share: 100}, {Route: "report", Share: 25}}, f.Phases[1].Sources)
	assert.Equal(t, []sim.Source{{Route: "report", Share: 50}}, f.Phases[2].Sources)
	assert.Equal(t, sim.Condition{Workers: 2, Stalled: true}, f.Phases[0].Resources["db"])
	assert.Equal(t, sim.Condition{Workers: 2, Slower: 3}, f.Phases[1].Resources["db"])
	assert.Empty(t, f.Phases[2].Resources)
}

func TestStepsAreReadAsWritten(t *testing.T) {
	f := parse(t, shop+`- name: page
  steps:
  - {resource: db, service: {mean: 1ms, sigma: 0}, hold: true}
  - {call: report, times: 3, at_once: true, retries: 2}
  - {service: {mean: 1s, sigma: 0}, stream: {gap: 10ms, lead: 1ms, irregular: true}}
`+once)
	assert.Equal(t, []sim.Step{
		{Resource: "db", Service: []sim.Class{{Share: 1, Mean: ms}}, Hold: true},
		{Call: "report", Times: 3, AtOnce: true, Retries: 2},
		{Service: []sim.Class{{Share: 1, Mean: time.Second}}, Stream: sim.Stream{Gap: 10 * ms, Lead: []sim.Class{{Share: 1, Mean: ms, Sigma: 0.4}}, Irregular: true}},
	}, f.Routes[2].Steps)
}

func TestSourcesCanNameRoutes(t *testing.T) {
	r := run(t, parse(t, `version: 1
timeout: 1s
routes: [{name: a, service: 1ms}, {name: b, service: 1ms}]
sources: [{tenant: big, route: a, share: 3}, {tenant: small, route: b, share: 1}]
phases: {for: 4s, rate: 1k/s}`), scenario.NoLimiter)
	assert.InDelta(t, 3000, r.Routes[0].Served, 300)
	assert.Equal(t, r.Sources[1].Summary, r.Routes[1].Summary)
}

func TestMistakesInRoutesAreNamedWithTheirLine(t *testing.T) {
	deep := shop
	for i := range 17 {
		deep += fmt.Sprintf("- {name: r%d, call: r%d}\n", i, i+1)
	}
	for _, c := range [][2]string{
		{shop + "- {service: 1ms}\n" + once, "line 7: routes[2]: a route needs a name"},
		{shop + "- {name: x}\n" + once, "line 7: routes[2]: say what the route does"},
		{shop + "- {name: report, service: 1ms}\n" + once, `line 7: routes[2].name is "report", like that of another route`},
		{shop + "- {name: x, resource: bd, service: 1ms}\n" + once, `line 7: routes[2].steps[0].resource is "bd", and none of the resources is called that`},
		{shop + "- {name: x, call: y}\n" + once, `line 7: routes[2].steps[0].call is "y", and none of the routes`},
		{shop + "- {name: x, tier: back, service: 1ms}\n" + once, `line 7: routes[2].tier is "back", and none of the tiers`},
		{shop + "- {name: x, call: y}\n- {name: y, call: x}\n" + once, "line 7: routes[2].steps lead back to \"x\""},
		{shop + "- {name: x, call: report, service: 1ms}\n" + once, "line 7: routes[2].steps[0].call cannot go with work"},
		{shop + "- {name: x, service: 1ms, times: 2}\n" + once, "call is needed for times, at_once and retries"},
		{shop + "- {name: x, service: 1ms, stream: {}}\n" + once, "line 7: routes[2].stream: say how often it sends"},
		{shop + "- {name: x, service: 1ms, steps: {call: report}}\n" + once, "go in a step"},
		{shop + "- {name: x, call: report, times: 1k}\n- {name: y, call: x, times: 1k}\n" + once, "line 8: routes[3].steps lead to 1e+06 steps"},
		{deep + "- {name: r17, service: 1ms}\n" + once, "calls deep, and the limit is 16"},
		{shop + "workers: 3\n" + once, "workers and sharing belong to resources"},
		{shop + "phases:\n- for: 1s\n  rates:\n    report: 1\n    reprot: 5", `line 11: rates["reprot"] is for none of the routes`},
		{shop + "phases:\n- {for: 1s, resources: {bd: {workers: 1}}}", `line 8: resources["bd"] is none of the scenario's resources`},
		{shop + "phases:\n- {for: 1s, resources: {db: {slower: -1}}}", "line 8: resources.db: slower is -1"},
		{shop + "phases:\n- {for: 1s, resources: {db: {error_kind: boom}}}", `"boom" is not one of error, pushback, hang, impatient`},
		{shop + "phases:\n- {for: 1s, rate: 5}", "line 8: routes have rates of their own"},
		{shop + "phases:\n- {for: 1s, workers: 5}", "line 8: in a scenario with routes, name the resource that changes"},
		{shop + once + "expect: {route: nope, loss: 1%}", `users call no route named "nope"`},
		{shop + once + "drift: {sigma: 0.2}", "line 8: drift[0].lasts is 0s"},
		{shop + "bursts: {sigma: 0.2, lasts: 1us}\nphases: {for: 1h}", "conditions change 7.2e+09 times"},
		{"version: 1\ntimeout: 1s\nroutes: {name: a, service: 1ms}\n" + brief, "line 4: say which routes are called"},
		{head + "resources: {name: db}\n" + brief, "line 5: list the routes that use these resources"},
		{head + "phases: {for: 1s, rates: {a: 1}}", "only if the scenario lists routes"},
	} {
		_, err := scenario.Parse([]byte(c[0]))
		assert.ErrorContains(t, err, c[1], c[0])
	}
}

func TestFilesThatWouldMultiplyOutAreRefused(t *testing.T) {
	testkit.LongSimulation(t)
	list := func(n int, item string) string { return "[" + strings.Repeat(item+",", n) + "]\n" }
	for _, c := range [][2]string{
		{head + brief + "fleet: 10k\ngates: " + list(100, "{}"), "there are 100 gates, and the limit for a tier is 16"},
		{head + brief + "fleet: 10k\ngates: " + list(3, "{}"), "over the limit of 20000"},
		{head + brief + "sources: {tenant: " + strings.Repeat("x", 300) + "}", "the limit for a name is 256"},
		{head + "rate: 1\nsources: " + list(1000, "{}") + "phases: " + list(2100, "{for: 1s}"), "the phases so far, times the routes, sources"},
	} {
		_, err := scenario.Parse([]byte(c[0]))
		assert.ErrorContains(t, err, c[1])
	}
}

func TestNamesCannotActOnATerminal(t *testing.T) {
	f := parse(t, `version: 1
name: "a\e[2Jb"
about: "one\ntwo \e]0;title\a"
timeout: 1s
tiers: {name: "web\r\e[K"}
routes: {name: "x\u202Ey", service: 1ms}
sources: {name: "s\e", route: "x\u202Ey"}
phases: {name: "p\nq", for: 1s, rate: 5}
expect: {source: "s\e", served: 1%}`)
	assert.Equal(t,
		[]string{`a\x1b[2Jb`, `one two \x1b]0;title\a`, `web \x1b[K`, `x\u202ey`, `s\x1b`, "p q", `s\x1b`},
		[]string{f.Name, f.About, f.Tiers[0].Name, f.Routes[0].Name, f.Phases[0].Sources[0].Name, f.Phases[0].Name, f.Expect[0].Source})
}

func TestAnExpectationCanBeAboutOneRoute(t *testing.T) {
	f := parse(t, shop+once+"expect: {route: report, loss: 5%, wasted: 10%, first_event: 1s}")
	report := sim.RouteResult{Name: "report", Ideal: 1, Loss: 0.04, Work: 10, Wasted: 2, FirstEvent: sim.Percentiles{P50: 300 * ms}}
	assert.Equal(t, []scenario.Check{
		{What: "report: loss at most 5%", Got: "4.00%", Met: true},
		{What: "report: wasted work at most 10%", Got: "20.00%"},
		{What: "report: median time to the first event at most 1s", Got: "300ms", Met: true},
	}, f.Check(sim.Result{Ideal: 1, Loss: 1, Routes: []sim.RouteResult{{Name: "other"}, report}}))
}

func TestHarmlessBuiltinsNeedNoLimiter(t *testing.T) {
	testkit.LongSimulation(t)
	for _, name := range scenario.Names() {
		if scenario.Harmless(name) {
			f, err := scenario.Builtin(name)
			require.NoError(t, err)
			assert.Less(t, run(t, f, scenario.NoLimiter).RouteLoss, 0.005, name)
		}
	}
}

func TestBuiltinsMeetTheirExpectations(t *testing.T) {
	testkit.LongSimulation(t)
	for _, name := range scenario.Names() {
		f, err := scenario.Builtin(name)
		require.NoError(t, err)
		if len(f.Expect) == 0 {
			continue
		}
		for _, c := range f.Check(run(t, f, scenario.AsWritten)) {
			assert.True(t, c.Met, "%s: %s, got %s", name, c.What, c.Got)
		}
	}
}
