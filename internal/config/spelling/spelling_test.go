package spelling_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/config/spelling"
	_ "github.com/weir/weir/internal/tunable" // for the names of the algorithms
	"github.com/weir/weir/vegas"
)

type common struct{ Name string }

type sample struct {
	common
	Rate      float64
	Share     float64
	Count     int
	Seed      uint64
	TTLJitter time.Duration
	On        bool `yaml:"enabled"`
	Priority  weir.Priority
	Limiter   *adaptive.Config
	Stages    []stage
	Named     map[string]stage
	OnChange  func()
}

type stage struct{ Workers, MaxBacklog int }

func (s stage) Validate() error { return check.Range("MaxBacklog", s.MaxBacklog, 0, 10) }

func read(t *testing.T, document string) sample {
	t.Helper()
	var s sample
	require.NoError(t, spelling.Decode([]byte(document), &s), document)
	return s
}

const everything = `name: "007"
rate: 100/min
share: 0.4
count: 1500
seed: 18446744073709551615
ttl_jitter: 5m
enabled: true
priority: critical
limiter:
  algorithm:
    fixed: 8
  target:
    p99: 250ms
  tenant_weights:
    Acme: 2
    "no": 0.5
stages:
  - workers: 2
  - {}
named:
  a:
    max_backlog: 3
`

func TestWritesWhatItReads(t *testing.T) {
	s := read(t, everything)
	assert.Equal(t, sample{
		common: common{"007"}, Rate: 100.0 / 60, Share: 0.4, Count: 1500, Seed: 1<<64 - 1, TTLJitter: 5 * time.Minute,
		On: true, Priority: weir.Critical, Stages: []stage{{Workers: 2}, {}}, Named: map[string]stage{"a": {MaxBacklog: 3}},
		Limiter: &adaptive.Config{
			Algorithm: adaptive.Fixed(8), Target: adaptive.Target{P99: 250 * time.Millisecond},
			TenantWeights: map[string]float64{"Acme": 2, "no": 0.5},
		},
	}, s)

	asYAML, err := spelling.Marshal(s)
	require.NoError(t, err)
	assert.Equal(t, strings.Split(everything, "\n"), strings.Split(string(asYAML), "\n"))
	asJSON, err := spelling.JSON(s)
	require.NoError(t, err)
	assert.Equal(t, s, read(t, string(asJSON)))
}

func TestFormMakesNoDifference(t *testing.T) {
	want := read(t, everything)
	for name, document := range map[string]string{
		"byte order mark": "\ufeff" + everything,
		"CRLF":            strings.ReplaceAll(everything, "\n", "\r\n"),
		"markers":         "# title\n---\n" + everything + "---\n",
		"names":           strings.NewReplacer("ttl_jitter", "TTLJitter", "max_backlog", "Max-Backlog", "fixed", "FIXED").Replace(everything),
		"values":          strings.NewReplacer("0.4", "40%", "1500", "1.5k", "5m", "5 Minutes", "true", "Yes", "critical", "Critical").Replace(everything),
	} {
		assert.Equal(t, want, read(t, document), name)
	}
	assert.Equal(t, 3, read(t, "{\n\t\"count\": 3\n}").Count, "JSON indented with tabs")
}

func TestRatesAndDurations(t *testing.T) {
	for text, want := range map[string]float64{
		"100": 100, "100/s": 100, "6k/min": 100, "6K / Min": 100, "3.6M/h": 1000, "1/250ms": 4, "30r/m": 0.5,
		"100 rps": 100, "20 req/sec": 20, "7200 per hour": 2, "86400/day": 1, "1e3/10s": 100,
	} {
		assert.InDelta(t, want, read(t, "rate: "+text).Rate, 1e-9, text)
	}
	for _, text := range []string{"fast", "10/", "10/0s", "10/month", "1,000/s", "5%", ".nan", "5m", "10/-1s", "İİ/s", strings.Repeat("Ⱥ", 40)} {
		require.ErrorContains(t, spelling.Decode([]byte("rate: "+text), new(sample)), "want a rate", text)
	}
	for text, want := range map[string]time.Duration{
		"0": 0, "250ms": 250 * time.Millisecond, "1.5 s": 1500 * time.Millisecond, "2min": 2 * time.Minute, "1h 30m": 90 * time.Minute,
		"10µs": 10 * time.Microsecond, "30 Seconds": 30 * time.Second, "1.5d": 36 * time.Hour, "5MS": 5 * time.Millisecond,
	} {
		assert.Equal(t, want, read(t, "ttl_jitter: "+text).TTLJitter, text)
	}
}

func TestMistakesNameTheirPlace(t *testing.T) {
	for document, want := range map[string]string{
		"count: 1\nlimiter:\n  max_limt: 3": `line 3: limiter: unknown setting "max_limt": did you mean max_limit?`,
		"limiter: {target: {median: 1s}}":   `line 1: limiter.target: unknown setting "median": choose from p90, p99, window`,
		"limiter: {algorithm: vegs}":        `line 1: limiter.algorithm: unknown algorithm "vegs": did you mean vegas?`,
		"limiter: {algorithm: custom}":      `unknown algorithm "custom"`,
		"limiter: {clock: 1}":               `unknown setting "clock"`,
		"count: 1\n\nCount: 2":              `line 3: "Count" is already set on line 1`,
		"\nttl_jitter: 250":                 `line 2: ttl_jitter: want a duration with its unit, such as 250ms or 1.5s, not "250"`,
		"count: 1.5":                        `want a whole number`,
		"count: 1e30":                       `want a whole number`,
		"seed: -1":                          `want a whole number`,
		"share: 0,4":                        `want a number`,
		"enabled: maybe":                    `want true or false`,
		"count: [1]":                        `want one value, not a list`,
		"limiter: 3":                        `want names with values`,
		"stages:\n- {}\n- workers: 1\n  maxBacklog: 11": `line 4: stages[1]: max_backlog is 11, and must be from 0 to 10`,
		"limiter:\n\tmax_limit: 3":                      `line 2: found character that cannot start any token (indent with spaces`,
		"name: caf\xe9 x":                               `save the file as UTF-8`,
		"count: 1\n---\ncount: 2":                       `line 3: a second document`,
		"count:\u00a01\nname: a":                        `no-break spaces`,
		"# nothing":                                     `the document is empty`,
	} {
		assert.ErrorContains(t, spelling.Decode([]byte(document), new(sample)), want, document)
	}
}

func TestLimits(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 10; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	for document, want := range map[string]string{
		bomb: "limit of 200000 values",
		"stages: " + strings.Repeat("[", 40) + strings.Repeat("]", 40): "limit of 32 levels",
		"stages: &self [*self]":                      "limit of 32 levels",
		"#" + strings.Repeat(" ", spelling.MaxBytes): "limit of 1048576 bytes",
	} {
		assert.ErrorContains(t, spelling.Read(strings.NewReader(document), new(sample)), want)
	}
}

func TestAnchorsAndShortForms(t *testing.T) {
	s := read(t, "named:\n  a: &a {workers: 1, max_backlog: 2}\n  b: {<<: *a, workers: 3}\n  c:\nstages: *a\nlimiter:")
	assert.Equal(t, map[string]stage{"a": {1, 2}, "b": {3, 2}, "c": {}}, s.Named)
	assert.Equal(t, []stage{{1, 2}}, s.Stages)
	assert.Equal(t, &adaptive.Config{}, s.Limiter)
}

func TestMergesWithoutTouchingTheOriginal(t *testing.T) {
	original := read(t, everything)
	merged := original
	require.NoError(t, spelling.Decode([]byte(`{count: null, limiter: {algorithm: vegas, target: {p90: 1ms}, tenant_weights: {Acme: null, b: 3}}}`), &merged))
	assert.Zero(t, merged.Count)
	assert.Equal(t, "007", merged.Name)
	assert.Equal(t, &adaptive.Config{
		Algorithm: vegas.Algorithm{}, Target: adaptive.Target{P90: time.Millisecond, P99: 250 * time.Millisecond},
		TenantWeights: map[string]float64{"b": 3, "no": 0.5},
	}, merged.Limiter)

	require.Error(t, spelling.Decode([]byte(`{count: 1, named: {a: {workers: 9}}, limiter: {min_limit: 2}, share: x}`), &original))
	assert.Equal(t, read(t, everything), original)
}

type ownAlgorithm struct{ adaptive.Fixed }

func TestKeepsAnAlgorithmItCannotSpell(t *testing.T) {
	c := adaptive.Config{Algorithm: ownAlgorithm{4}}
	written, err := spelling.JSON(c)
	require.NoError(t, err)
	assert.JSONEq(t, `{"algorithm": "custom"}`, string(written))
	require.NoError(t, spelling.Decode(written, &c))
	assert.Equal(t, ownAlgorithm{4}, c.Algorithm)
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mine.yaml")
	require.NoError(t, os.WriteFile(path, []byte("cont: 1"), 0o600))
	assert.ErrorContains(t, spelling.Load(path, new(sample)), "mine.yaml: line 1: unknown setting")
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(everything))
	f.Add([]byte("named: {a: &a {workers: 1}, b: {<<: [*a]}}\nrate: 6k per 2 min\nlimiter: {algorithm: {vegas: {}}}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second sample
		if spelling.Decode(data, &first) != nil {
			return
		}
		written, err := spelling.Marshal(first)
		require.NoError(t, err)
		require.NoError(t, spelling.Decode(written, &second), "%s", written)
		again, err := spelling.Marshal(second)
		require.NoError(t, err)
		assert.Equal(t, string(written), string(again))
	})
}

func TestALongValueCannotBeMultipliedThroughAliases(t *testing.T) {
	document := "name: &n " + strings.Repeat("1", 500_000) + "\nstages: [" + strings.Repeat("{workers: *n},", 1000) + "]"
	assert.ErrorContains(t, spelling.Decode([]byte(document), new(sample)), "with its aliases written out")
}

func TestAnErrorShowsAKeyAsText(t *testing.T) {
	err := spelling.Decode([]byte(`named: {"a\e[2J\n": {workers: x}}`), new(sample))
	assert.ErrorContains(t, err, `named."a\x1b[2J\n".workers`)
}
