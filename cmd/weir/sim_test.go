package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

const smallScenario = "version: 1\ntimeout: 1s\nworkers: 4\nservice: 20ms\nphases: [{for: 3s, rate: 80/s}, {for: 5s, rate: 600/s}]\n"

type invocation struct {
	status   int
	out, err string
}

func invoke(t *testing.T, input string, args ...string) invocation {
	t.Helper()
	var out, err strings.Builder
	status := run(t.Context(), args, streams{strings.NewReader(input), &out, &err})
	return invocation{status, out.String(), err.String()}
}

func scenarioFile(t *testing.T, text string) string {
	t.Helper()
	return file(t, "my.yaml", text)
}

func file(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestHelpAndVersion(t *testing.T) {
	for want, args := range map[string][]string{`Commands:`: {"help"}, `--report=FILE`: {"help", "sim"}, `^weir \S*\n$`: {"--version"}} {
		got := invoke(t, "", args...)
		assert.Zero(t, got.status, args)
		assert.Regexp(t, want, got.out)
	}
}

func TestSimListsAndPrintsTheBuiltins(t *testing.T) {
	testkit.LongSimulation(t)
	assert.Regexp(t, `(?m)^surge +Traffic`, invoke(t, "", "sim", "--list").out)
	printed := scenarioFile(t, invoke(t, "", "sim", "--print", "slow-calls").out)
	fromFile, builtin := invoke(t, "", "sim", printed, "--seed", "3"), invoke(t, "", "sim", "slow-calls", "--seed", "3")
	assert.Contains(t, builtin.out, "vegas")
	assert.Equal(t, strings.TrimPrefix(builtin.out, "slow-calls"), strings.TrimPrefix(fromFile.out, "my"))
}

func TestSimExitStatusFollowsExpectationsAndFilesAreStillWritten(t *testing.T) {
	assert.Zero(t, invoke(t, "", "sim", scenarioFile(t, smallScenario+"expect: {goodput: 50%}")).status)

	dir := t.TempDir()
	page, series := filepath.Join(dir, "out.html"), filepath.Join(dir, "out.csv")
	got := invoke(t, "", "sim", scenarioFile(t, smallScenario+"expect: {p99: 1ms}"), "--json", "--report", page, "--csv", series)
	assert.Equal(t, 1, got.status)
	assert.True(t, json.Valid([]byte(got.out)))
	assert.FileExists(t, page)
	assert.FileExists(t, series)
}

func TestToolsNameWhatIsWrong(t *testing.T) {
	for want, args := range map[string][]string{
		"did you mean surge?":                    {"sim", "surje"},
		"missing.yaml":                           {"sim", "missing.yaml"},
		"my.yaml: line 6":                        {"tune", scenarioFile(t, smallScenario+"retrys: 1")},
		"--workers":                              {"replay", "-"},
		"--workers, from 1":                      {"replay", "-", "--workers", "0"},
		"--speed is 0":                           {"replay", "-", "--workers", "1", "--speed", "0"},
		"want a duration":                        {"replay", "-", "--workers", "1", "--timeout", "5"},
		`no column is called "tim"`:              {"replay", "-", "--workers", "1", "--time", "tim"},
		"more than the limit of a y":             {"replay", "-", "--workers", "1", "--time-unit", "1d"},
		"--p99 is 3h":                            {"replay", "-", "--workers", "1", "--p99", "3h"},
		"--duration-unit is 48h":                 {"replay", "-", "--workers", "1", "--duration-unit", "2d"},
		"--candidates is 5":                      {"tune", "surge", "--candidates", "5"},
		"no route matches any of the scenario's": {"replay", "-", "--scenario", "report-flood"},
		"give --workers":                         {"tune", file(t, "calls.csv", "time_s,latency_ms\n0,5\n")},
		"describe the service":                   {"tune", "surge", "--speed", "2"},
		`no route matches "/x"`:                  {"replay", "-", "--workers", "1", "--pooled", "/x"},
		"want a URL":                             {"capacity", "nothing"},
	} {
		got := invoke(t, "time_s,latency_ms\n0,5\n900,5\n", args...)
		assert.NotZero(t, got.status, want)
		assert.Contains(t, got.err, want)
	}
}

func TestReplayCountsTheCallsThatItRead(t *testing.T) {
	const calls = "at_s,tokens\n0,1\n0.5,2\n0.2,3\n"
	for _, service := range [][]string{{"--workers", "2", "--p99", "1s"}, {"--scenario", scenarioFile(t, smallScenario)}} {
		got := invoke(t, calls, append([]string{"replay", "-", "--json", "--duration", "tokens", "--duration-unit", "30ms"}, service...)...)
		var result struct {
			Calls   int
			Notes   []string
			Results []struct {
				Mean float64 `json:"mean_ms"`
			}
		}
		require.NoError(t, json.Unmarshal([]byte(got.out), &result), got.err)
		assert.Equal(t, 3, result.Calls)
		assert.InDelta(t, 60, result.Results[0].Mean, 0.01)
		assert.Contains(t, strings.Join(result.Notes, " "), "modelled as 30ms")
	}
}

func TestTunePrintsSettingsThatAScenarioAccepts(t *testing.T) {
	testkit.LongSimulation(t)
	got := invoke(t, "", "tune", scenarioFile(t, smallScenario), "--p99", "400ms", "--candidates", "12")
	require.Zero(t, got.status, got.err)
	assert.Contains(t, got.out, "adaptive.New(adaptive.Config{")
	assert.Contains(t, got.err, "simulating")
	_, settings, found := strings.Cut(got.out, "# YAML")
	require.True(t, found)
	assert.Zero(t, invoke(t, "", "sim", scenarioFile(t, smallScenario+"#"+settings)).status)
}

func TestCapacitySendsTheGivenCallAndWritesAScenario(t *testing.T) {
	var wrong atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method != http.MethodPost || r.Header.Get("Accept") != "a, b" || string(body) != "hi" {
			wrong.Add(1)
		}
	}))
	defer server.Close()
	path := filepath.Join(t.TempDir(), "model.yaml")
	got := invoke(t, "", "capacity", server.URL, "-X", "post", "-H", "Accept: a, b", "--body", "hi", "--max-rate", "40/s", "--step", "100ms", "--scenario", path)
	require.Zero(t, got.status, got.err)
	assert.Zero(t, wrong.Load())
	assert.Contains(t, got.out, "Limit level:")
	assert.Zero(t, invoke(t, "", "sim", path).status)
}

func TestAFilesNameNeverActsOnTheTerminal(t *testing.T) {
	const name = "a\x1b[2J\nb"
	for _, args := range [][]string{
		{"sim", file(t, name+".yaml", smallScenario)},
		{"sim", file(t, name+".yaml", "nonsense")},
		{"tune", file(t, name+".yaml", smallScenario), "--candidates", "12"},
		{"replay", file(t, name, "time_s,took\n1,1s"), "--workers", "1"},
		{"replay", name, "--workers", "1"},
	} {
		got := invoke(t, "", args...)
		assert.NotRegexp(t, "\x1b|J\nb", got.out+got.err, args[0])
		assert.Contains(t, got.out+got.err, "[2J", args[0])
	}
}

func TestCapacityTakesSeveralURLs(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /a", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("PUT /b", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	defer server.Close()
	path := filepath.Join(t.TempDir(), "model.yaml")
	got := invoke(t, "", "capacity", server.URL+"/a?x=1,2", "put "+server.URL+"/b", "--max-rate", "40/s", "--step", "100ms", "--scenario", path, "--json")
	require.Zero(t, got.status, got.err)
	assert.Regexp(t, `(?s)"urls".*"GET".*/a\?x=1,2".*"PUT".*/b"`, got.out)
	assert.Regexp(t, `(?s)By route.*PUT /b`, invoke(t, "", "sim", path).out)
}
