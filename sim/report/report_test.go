package report_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/report"
	"github.com/weir/weir/sim/scenario"
)

const overload = "version: 1\ntimeout: 1s\nworkers: 10\nservice: 20ms\nphases: [{for: 4s, rate: 200}, {for: 6s, rate: 1500}]\n"

func parse(t *testing.T, text string) scenario.File {
	t.Helper()
	f, err := scenario.Parse([]byte(text))
	require.NoError(t, err)
	return f
}

func compare(t *testing.T, text string, o sim.Options, more ...report.Contender) *report.Report {
	t.Helper()
	r, err := report.Compare(parse(t, text), o, more...)
	require.NoError(t, err)
	return r
}

func written(t *testing.T, writers ...func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	for _, write := range writers {
		require.NoError(t, write(&out))
	}
	return out.String()
}

func TestASeedGivesTheSameBytesOnAnyNumberOfCores(t *testing.T) {
	all := func(seed uint64, cores int) string {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
		r := compare(t, overload, sim.Options{Seed: seed})
		return written(t, r.WriteText, r.WriteJSON, r.WriteCSV, r.WriteHTML)
	}
	first := all(1, 1)
	assert.Equal(t, first, all(1, 4))
	assert.NotEqual(t, first, all(2, 4))
}

func TestExpectationsApplyToTheGatesAsWritten(t *testing.T) {
	const expect = "expect: {goodput: 60%}\n"
	assert.True(t, compare(t, overload+expect, sim.Options{}).Met())

	r := compare(t, overload+expect+"gates: {adaptive: {algorithm: {fixed: 1}}}", sim.Options{})
	assert.False(t, r.Met())
	assert.Regexp(t, `(?s)as written .*MISSED +goodput at least 60%`, written(t, r.WriteText))

	r = compare(t, overload+"gates: {adaptive: {algorithm: vegas}}", sim.Options{})
	assert.NotContains(t, written(t, r.WriteText), "as written", "it has a row already")
}

func TestATotalOutageHasNoLossOrGoodput(t *testing.T) {
	for _, outage := range []string{"stalled: true", "error_share: 100%"} {
		r := compare(t, "version: 1\ntimeout: 1s\nworkers: 10\nservice: 20ms\nexpect: {goodput: 50%, loss: 50%}\n"+
			"phases: [{for: 2s, rate: 100, "+outage+"}]", sim.Options{})
		text, page := written(t, r.WriteText), written(t, r.WriteHTML)
		assert.Regexp(t, `\nauto +- +- `, text)
		assert.Regexp(t, `MISSED +goodput.*\nMISSED +loss.*nothing could be served`, text)
		assert.Regexp(t, `"loss": null,\s+"goodput": null`, written(t, r.WriteJSON))
		assert.Contains(t, page, "loss -, goodput -, P99 -")
		assert.NotContains(t, page, "the loss is")
	}
}

func TestJSONAccountsForEveryTry(t *testing.T) {
	var got struct {
		Calls   int
		Results []struct {
			Offered, Served, Rejected, Failed int
			TimedOut                          int `json:"timed_out"`
			Sources                           []struct{ Offered int }
		}
	}
	r := compare(t, overload+"error_share: 5%\nsources: [{name: a, share: 1}, {name: b, share: 2}]", sim.Options{})
	require.NoError(t, json.Unmarshal([]byte(written(t, r.WriteJSON)), &got))
	require.Len(t, got.Results, 6)
	for _, row := range got.Results {
		assert.Equal(t, got.Calls, row.Served+row.Rejected+row.TimedOut+row.Failed)
		assert.Equal(t, row.Offered, row.Sources[0].Offered+row.Sources[1].Offered)
	}
}

func TestCSVHasTheSeriesAndKeepsNamesAsText(t *testing.T) {
	r := compare(t, overload, sim.Options{Points: 10}, report.Contender{Name: "=1+1", Limiter: scenario.With(adaptive.Fixed(12))})
	lines, err := csv.NewReader(strings.NewReader(written(t, r.WriteCSV))).ReadAll()
	require.NoError(t, err)
	column := func(algorithm, name string) (cells []string) {
		for _, line := range lines {
			if line[0] == algorithm {
				cells = append(cells, line[slices.Index(lines[0], name)])
			}
		}
		return cells
	}
	assert.Equal(t, slices.Repeat([]string{"12"}, 10), column("'=1+1", "limit"))
	assert.Equal(t, slices.Repeat([]string{"500"}, 10), column("auto", "capacity_per_second"))
	offered, err := strconv.ParseFloat(column("auto", "offered_per_second")[8], 64)
	require.NoError(t, err)
	assert.InEpsilon(t, 1500, offered, 0.1)
	assert.Empty(t, column("auto", "cuts")[1])
	assert.NotEmpty(t, column("auto", "cuts")[4], "the surge begins")
}

// evenly yields calls of 10 ms, and counts them.
func evenly(n int, gap time.Duration, read *int) sim.Options {
	return sim.Options{Calls: func(yield func(sim.Call) bool) {
		for i := 0; i < n && yield(sim.Call{At: time.Duration(i) * gap, Work: 10 * time.Millisecond}); i++ {
			*read++
		}
	}}
}

func TestRecordedCallsAreReadOnceAndReachEveryContender(t *testing.T) {
	var read int
	r := compare(t, overload, evenly(20_000, 2*time.Millisecond, &read))
	assert.Equal(t, 20_000, read)
	require.Len(t, r.Rows, 5)
	for _, row := range r.Rows {
		assert.Equal(t, 20_000, row.Served, row.Name)
	}
}

func TestAContenderThatFailsStopsTheReading(t *testing.T) {
	var read int
	broken := report.Contender{Limiter: func(adaptive.Config) (weir.Gate, error) { return nil, errors.New("broken") }}
	_, err := report.Compare(parse(t, overload), evenly(1e9, time.Second, &read), broken)
	require.ErrorContains(t, err, "broken")
	assert.Less(t, read, 100_000)
}

func TestPageDrawsOfflineInChromiumAndKeepsTextAsText(t *testing.T) {
	chromium := testkit.Program(t, "chromium")
	const markup = `</script><b id=mine>`
	r := compare(t, overload+"name: '"+markup+"'\ngates: {adaptive: {target: {p99: 90ms}}}", sim.Options{},
		report.Contender{Name: markup, Limiter: scenario.NoLimiter})
	dir := t.TempDir()
	page := filepath.Join(dir, "report.html")
	html := written(t, r.WriteHTML)
	require.NoError(t, os.WriteFile(page, []byte(html), 0o600))
	assert.NotRegexp(t, `<[^>]+ (src|href)=`, html)

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--enable-logging=stderr", "--user-data-dir=" + filepath.Join(dir, "profile"), "--dump-dom", "file://" + page,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log strings.Builder
	browser := exec.CommandContext(ctx, chromium, args...)
	browser.Stderr = &log
	out, err := browser.Output()
	require.NoError(t, err, log.String())
	assert.NotContains(t, log.String(), "CONSOLE")

	_, drawn, _ := strings.Cut(string(out), "<main>")
	drawn, _, _ = strings.Cut(drawn, "</main>")
	assert.Equal(t, 6*4, strings.Count(drawn, "<canvas"))
	assert.Contains(t, drawn, "P99 target")
	assert.Contains(t, drawn, "Why the limit was cut")
	assert.Contains(t, drawn, "&lt;/script&gt;&lt;b id=mine&gt;")
	assert.NotContains(t, string(out), `<b id="mine">`)
}
