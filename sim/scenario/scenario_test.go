package scenario_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

const (
	ms = time.Millisecond
	// head is four lines.
	head  = "version: 1\ntimeout: 1s\nworkers: 10\nservice: 10ms\n"
	brief = "phases: {for: 2s, rate: 3k/s}\n"
	tiers = "version: 1\ntimeout: 1s\ntiers:\n- {name: web, workers: 4, service: 1ms}\n- {name: db, workers: 2, service: 5ms}\n"
)

func parse(t *testing.T, text string) scenario.File {
	t.Helper()
	f, err := scenario.Parse([]byte(text))
	require.NoError(t, err)
	return f
}

func run(t *testing.T, f scenario.File, limiter scenario.Limiter) sim.Result {
	t.Helper()
	r, err := f.Run(limiter, sim.Options{Seed: 1})
	require.NoError(t, err)
	return r
}

func TestValuesCarryOverButRampsAndStallsEnd(t *testing.T) {
	f := parse(t, head+`phases:
- {for: 1 min, rate: 6k/min, ramp_to: 300, stalled: true}
- {for: 2s, workers: 3, network: 5ms}
- {for: 3s, service: {mean: 1s, sigma: 0}, ramp_to: 0}
- {for: 4s}`)
	usual := []sim.Class{{Share: 1, Mean: 10 * ms, Sigma: 0.4}}
	slow := []sim.Backend{{Workers: 3, Network: 5 * ms, Service: []sim.Class{{Share: 1, Mean: time.Second}}}}
	assert.Equal(t, []sim.Phase{
		{Length: time.Minute, Rate: 100, RampTo: 300, Backends: []sim.Backend{{Workers: 10, Service: usual, Stalled: true}}},
		{Length: 2 * time.Second, Rate: 300, Backends: []sim.Backend{{Workers: 3, Service: usual, Network: 5 * ms}}},
		{Length: 3 * time.Second, Rate: 300, RampTo: 1e-9, Backends: slow},
		{Length: 4 * time.Second, Backends: slow},
	}, f.Phases)
}

func TestAPhaseChangesOnlyTheTierThatItNames(t *testing.T) {
	f := parse(t, tiers+"phases:\n- {for: 1s, rate: 10, tiers: {db: {workers: 8, stalled: true}}}\n- {for: 1s}")
	web, db := f.Phases[1].Backends[0], f.Phases[1].Backends[1]
	assert.Equal(t, []int{4, 8}, []int{web.Workers, db.Workers})
	assert.Equal(t, 5*ms, db.Service[0].Mean)
	assert.True(t, f.Phases[0].Backends[1].Stalled)
	assert.False(t, db.Stalled)
}

func TestServiceGivenByPercentilesHasThem(t *testing.T) {
	r := run(t, parse(t, "version: 1\ntimeout: 1m\nworkers: 1000\nservice: {p50: 20ms, p99: 150ms}\nphases: {for: 10s, rate: 5k}"), scenario.NoLimiter)
	assert.InEpsilon(t, 20*ms, r.P50, 0.05)
	assert.InEpsilon(t, 150*ms, r.P99, 0.07)
}

func TestSharesAreEqualUnlessGiven(t *testing.T) {
	p := parse(t, head+"phases: {for: 1s, rate: 1, service: [1s, 2s], sources: [{name: a}, {name: b}]}").Phases[0]
	assert.Equal(t, []sim.Source{{Name: "a", Share: 1}, {Name: "b", Share: 1}}, p.Sources)
	assert.Equal(t, []sim.Class{{Share: 1, Mean: time.Second, Sigma: 0.4}, {Share: 1, Mean: 2 * time.Second, Sigma: 0.4}}, p.Backends[0].Service)
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"timeout: 1s":                    "version: 1",
		"version: 2\nnew_thing: 1":       `line 1: version: this weir reads version 1, not "2"`,
		"version: 1\n" + brief:           "how long callers wait",
		head:                             "at least one phase",
		head + "wrokers: 3\n" + brief:    `line 5: unknown setting "wrokers": did you mean workers?`,
		head + "fleet: -1\n" + brief:     "line 5: fleet is -1",
		head + "contention: 1\n" + brief: "line 5: contention needs sharing",
		head + "phases:\n- {for: 1s, rate: 5}\n- {for: 1s, rte: 5}":              `line 7: unknown setting "rte"`,
		head + "phases:\n- for: 1s\n  rate: 5\n  workers: -2":                    "line 8: workers is -2",
		head + "phases:\n- {for: 10, rate: 5}":                                   "line 6: for: want a duration",
		head + "phases:\n- {for: -1s, rate: 5}":                                  "line 6: for is -1s",
		head + "phases:\n- {rate: 5}":                                            "line 6: say how long the phase lasts",
		head + "phases:\n-\n- {for: 1s}":                                         "phase 1 is empty",
		head + "phases: {for: 1s}":                                               "no phase has any calls",
		head + "phases: {for: 1s, rate: 1, service: {p50: 1s}}":                  "line 5: service[0]: give both p50 and p99",
		head + "phases: {for: 1s, rate: 1, service: [1s, {mean: 2s, share: 3}]}": "line 5: share is 0",
		head + "phases: {for: 1s, rate: 1, tiers: {db: {}}}":                     "line 5: a phase can change tiers only if",
		head + "gates:\n- adaptive: {algorithm: vgas}\n" + brief:                 "line 6: gates[0].adaptive.algorithm: unknown algorithm",
		head + "gates:\n- adaptive: {min_limit: 9, max_limit: 2}\n" + brief:      "line 6: gates[0]: adaptive: min_limit is 9",
		head + "gates:\n- {key: path}\n" + brief:                                 "line 6: gates[0]: in a scenario key can only be tenant",
		head + brief + "expect: {goodput: 95}":                                   "line 6: expect[0]: goodput is 95, and must be a share",
		head + brief + "expect: {source: nobody, p99: 1s}":                       `none of the sources is called "nobody"`,
		head + brief + "expect: {}":                                              "line 6: expect[0]: expect at least one",
		tiers + "workers: 3\n" + brief:                                           "go in a tier",
		tiers + "- {name: db}\n" + brief:                                         `two tiers are called "db"`,
		tiers + "- {name: cache, workers: 1, fleet: 1M}\n" + brief:               "line 6: tiers[2]: fleet is 1000000",
		tiers + "phases:\n- {for: 1s, tiers: {dv: {workers: 1}}}":                `line 7: none of the tiers is called "dv"`,
		tiers + "phases:\n- {for: 1s, workers: 1}":                               "line 7: name the tier that changes",
		"version: 1\ntimeout: 1s\nworkers: 2\n" + brief:                          "needs the time that a call takes",
		"version: 1\ntimeout: 1s\n" + brief:                                      "calls take no time",
		head + "phases: {for: 30d, rate: 100k/s}":                                "line 5: the scenario could make 2.59e+11 calls, and the limit is",
		head + "repeat: 50k\nphases: {for: 1h, rate: 1}":                         "limit of a year",
		head + "phases: {for: 10s, rate: 5M/s}":                                  "in flight at once, and the limit is",
	} {
		_, err := scenario.Parse([]byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAFileSavedOnWindowsReadsTheSame(t *testing.T) {
	path := filepath.Join(t.TempDir(), "checkout.yaml")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(strings.ToUpper(head)+brief, "\n", "\r\n")), 0o600))
	f, err := scenario.Load(path)
	require.NoError(t, err)
	assert.Equal(t, "checkout", f.Name)
	assert.Equal(t, parse(t, head+brief).Phases, f.Phases)
}

func TestOnlyAdaptiveGatesAreReplaced(t *testing.T) {
	f := parse(t, head+brief+"gates: [token_bucket: {rate: 500/s, burst: 1}, adaptive: {max_limit: 77}]")
	var given []int
	r := run(t, f, func(c adaptive.Config) (weir.Gate, error) {
		given = append(given, c.MaxLimit)
		return weir.Chain(), nil
	})
	assert.Equal(t, []int{77}, given)
	assert.InDelta(t, 900, r.Served, 110, "two seconds at the bucket's rate")
}

func TestABreakerRunsInVirtualTime(t *testing.T) {
	r := run(t, parse(t, head+`gates: [breaker: {}]
rate: 100/s
phases: [{for: 1m, error_share: 1, sources: {name: outage}}, {for: 2m, error_share: 0}, {for: 1m, sources: {name: after}}]`), scenario.AsWritten)
	assert.Greater(t, r.Sources[0].Rejected, 3000)
	assert.Zero(t, r.Sources[1].Rejected)
}

func TestEachTierHasItsOwnLimiterUnlessItListsNone(t *testing.T) {
	f := parse(t, tiers+"- {name: disk, workers: 9, service: 1ms, gates: []}\n"+brief)
	r := run(t, f, scenario.With(adaptive.Fixed(3)))
	assert.Equal(t, 3, r.Tiers[0].Gates[0].Limit)
	assert.Equal(t, 3, r.Tiers[1].Gates[0].Limit)
	assert.Empty(t, r.Tiers[2].Gates)
}

func TestAKeyedGateLimitsEachTenantApart(t *testing.T) {
	r := run(t, parse(t, head+brief+`gates: {token_bucket: {rate: 100/s, burst: 20}, key: tenant}
sources: [{tenant: small, share: 1}, {tenant: big, share: 99}]`), scenario.AsWritten)
	assert.Zero(t, r.Sources[0].Rejected)
	assert.InDelta(t, 220, r.Sources[1].Served, 5)
}

func TestExpectationsAreHeldAgainstTheResult(t *testing.T) {
	f := parse(t, head+brief+`sources: {name: all}
expect: [{goodput: 90%, loss: 0, p99: 50ms}, {source: all, served: 50%, p90: 1s}]`)
	result := sim.Result{Ideal: 1, Goodput: 0.9, Loss: 0.1, Served: 1, P99: 51 * ms}
	result.Sources = []sim.SourceResult{{Name: "all", Offered: 4}}
	assert.Equal(t, []scenario.Check{
		{What: "goodput at least 90%", Got: "90.00%", Met: true},
		{What: "loss at most 0%", Got: "10.00%"},
		{What: "p99 at most 50ms", Got: "51ms"},
		{What: "all: served at least 50%", Got: "0.00%"},
		{What: "all: p90 at most 1s", Got: "nothing served"},
	}, f.Check(result))
}

func TestEveryBuiltinRunsAndRepeats(t *testing.T) {
	testkit.LongSimulation(t)
	require.Contains(t, scenario.Names(), "surge")
	for _, name := range scenario.Names() {
		f, err := scenario.Builtin(name)
		require.NoError(t, err, name)
		assert.NotEmpty(t, f.About, name)
		for i := range f.Phases {
			f.Phases[i].Length /= 40
		}
		first := run(t, f, scenario.AsWritten)
		assert.Positive(t, first.Served, name)
		assert.Equal(t, first.Summary, run(t, f, scenario.AsWritten).Summary, name)
	}
	_, err := scenario.Builtin("surje")
	assert.ErrorContains(t, err, "did you mean surge?")
}

func FuzzParse(f *testing.F) {
	for _, name := range scenario.Names() {
		text, err := scenario.Text(name)
		require.NoError(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if file, err := scenario.Parse(text); err == nil {
			require.NoError(t, file.Validate())
		}
	})
}

func TestTheManualsFilesAreValid(t *testing.T) {
	manual, err := os.ReadFile("../../docs/simulator.md")
	require.NoError(t, err)
	files := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	require.NotEmpty(t, files)
	for _, file := range files {
		parse(t, file[1])
	}
}
