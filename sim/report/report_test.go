package report_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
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
	testkit.LongSimulation(t)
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
		assert.NotContains(t, page, "are lost")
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

func columnsOf(t *testing.T, r *report.Report) func(algorithm, name string) []string {
	t.Helper()
	lines, err := csv.NewReader(strings.NewReader(written(t, r.WriteCSV))).ReadAll()
	require.NoError(t, err)
	return func(algorithm, name string) (cells []string) {
		for _, line := range lines {
			if line[0] == algorithm {
				cells = append(cells, line[slices.Index(lines[0], name)])
			}
		}
		return cells
	}
}

func TestCSVHasTheSeriesAndKeepsNamesAsText(t *testing.T) {
	r := compare(t, overload, sim.Options{Points: 10}, report.Contender{Name: "=1+1", Limiter: scenario.With(adaptive.Fixed(12))})
	column := columnsOf(t, r)
	assert.Equal(t, slices.Repeat([]string{"12"}, 10), column("'=1+1", "limit")[:10])
	assert.Equal(t, slices.Repeat([]string{"500"}, 10), column("auto", "capacity_per_second")[:10])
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
	r := compare(t, overload, evenly(60_000, 2*time.Millisecond, &read))
	assert.Equal(t, 60_000, read)
	require.Len(t, r.Rows, 5)
	for _, row := range r.Rows {
		assert.Equal(t, 60_000, row.Served, row.Name)
		assert.Equal(t, 10*time.Millisecond, row.Mean, "none came out of turn, and so waited")
	}
}

func TestAContenderThatFailsStopsTheReading(t *testing.T) {
	var read int
	broken := report.Contender{Limiter: func(adaptive.Config) (weir.Gate, error) { return nil, errors.New("broken") }}
	_, err := report.Compare(parse(t, overload), evenly(1e9, time.Second, &read), broken)
	require.ErrorContains(t, err, "broken")
	assert.Less(t, read, 100_000)
}

// lateSurge is 57 calm minutes, and then 25 s at four times capacity on two routes.
func lateSurge(yield func(sim.Call) bool) {
	const calm = 57 * time.Minute
	for i, at := 0, time.Duration(0); at < calm+25*time.Second; i++ {
		if !yield(sim.Call{At: at, Work: 200 * time.Millisecond, Route: []string{"GET /a", "GET /b"}[i%2]}) {
			return
		}
		if at += 5 * time.Millisecond; at < calm {
			at += time.Second
		}
	}
}

func TestEverySeriesSumsToItsTable(t *testing.T) {
	testkit.LongSimulation(t)
	number := func(cell string) float64 {
		n, err := strconv.ParseFloat(cell, 64)
		require.NoError(t, err)
		return n
	}
	for _, o := range []sim.Options{{}, {Calls: lateSurge}} {
		r := compare(t, overload+"error_share: 2%", o)
		column, drawn := columnsOf(t, r), drawnBy(t, r)
		assert.Positive(t, r.Rows[1].Rejected)
		for i, row := range r.Rows {
			for count, total := range map[string]int{"offered": row.Offered, "served": row.Served, "rejected": row.Rejected, "timed_out": row.TimedOut, "failed": row.Failed} {
				rates := column(row.Name, strings.Replace(count, "served", "goodput", 1)+"_per_second")
				var counted, integrated float64
				for j, length := range column(row.Name, "interval_seconds") {
					counted, integrated = counted+number(column(row.Name, count)[j]), integrated+number(rates[j])*number(length)
				}
				assert.InDelta(t, total, counted, 0, "%s %s", row.Name, count)
				assert.InDelta(t, total, integrated, 0.01, "%s %s", row.Name, count)
				if row.Name == "oracle" {
					continue
				}
				assert.InDelta(t, total, drawn[i].sum(count), 0, "%s %s on the page", row.Name, count)
				if o.Calls != nil {
					assert.InDelta(t, total, drawn[i].Routes[0].sum(count)+drawn[i].Routes[1].sum(count), 0, "%s %s by route", row.Name, count)
				}
			}
		}
	}
}

func TestTheVerdictSaysWhatHappened(t *testing.T) {
	testkit.LongSimulation(t)
	const calm = "version: 1\ntimeout: 1s\nworkers: 10\nservice: 20ms\nphases: [{for: 4s, rate: 100}]\n"
	const batch = "version: 1\ntimeout: 5s\nworkers: 4\nservice: 10ms\nsharing: true\ncontention: 0.05\n" +
		"gates: {adaptive: {algorithm: {fixed: 4}, queue: {backpressure: true}}}\nphases: [{for: 10s, callers: 1000}]\n"
	for text, want := range map[string]string{
		overload:                        `^The default limiter \(auto\) loses \d?\d\.\d% .* With no limiter, \d\d\.\d% are lost.\nOf all .* rejected. The service could have served only about 3,\d\d0`,
		calm:                            `makes little difference.*\nNo call was rejected`,
		batch:                           `^The limiter as written gives a goodput of \d+\.\d%`,
		overload + "gates: []":          `^This scenario has no adaptive gate`,
		overload + "expect: {p99: 1ms}": `^Expected, and missed: p99 at most 1ms \(got `,
	} {
		assert.Regexp(t, want, strings.Split(written(t, compare(t, text, sim.Options{}).WriteText), "\n\n")[1])
	}
	assert.NotContains(t, written(t, compare(t, overload+"gates: []", sim.Options{}).WriteText), "auto")
}

func TestRoomIsNoReasonForACut(t *testing.T) {
	testkit.LongSimulation(t)
	cuts := strings.Fields(strings.Join(columnsOf(t, compare(t, overload+"fleet: 4", sim.Options{}))("auto", "cuts"), " "))
	assert.NotEmpty(t, cuts)
	assert.NotContains(t, cuts, string(adaptive.CauseRoom))
}

// A decider holds a route back a second after it is made, in the given words.
type decider struct {
	weir.Gate
	clock weir.Clock
	at    time.Duration
	words string
}

func deciding(words string) scenario.Limiter {
	return func(c adaptive.Config) (weir.Gate, error) {
		return decider{weir.Chain(), c.Clock, c.Clock.Now() + time.Second, words}, nil
	}
}

func (d decider) Stats() weir.Stats {
	if d.clock.Now() < d.at {
		return weir.Stats{}
	}
	return weir.Stats{Decisions: []weir.Decision{{At: time.Unix(0, int64(d.at)), Route: "GET /a", State: weir.Held, Explanation: d.words}}}
}

func TestDecisionsAreGivenInTheTimeOfTheRun(t *testing.T) {
	r := compare(t, overload, sim.Options{}, report.Contender{Name: "mine", Limiter: deciding("It is held.")})
	assert.Regexp(t, `"seconds": 1,\s+"route": "GET /a",\s+"state": "held",\s+"explanation": "It is held."`, written(t, r.WriteJSON))
	r.Rows[1] = r.Rows[5]
	assert.Regexp(t, `What mine decided\n +1s  It is held.`, written(t, r.WriteText))
}

func TestNamesNeverActOnATerminal(t *testing.T) {
	const name = "a\x1b[2J\nb\u009b\u202e"
	f := parse(t, overload)
	f.Name, f.About, f.Tiers[0].Name, f.Phases[0].Sources = name, name, name, []sim.Source{{Name: name, Share: 1}}
	r, err := report.Compare(f, sim.Options{Calls: slices.Values([]sim.Call{{Work: time.Second, Route: name}, {At: 5 * time.Second, Route: name}})},
		report.Contender{Name: name, Limiter: deciding(name)})
	require.NoError(t, err)
	r.Rows[1], r.Notes, r.Warnings = r.Rows[5], []string{name}, []string{name}
	assert.NotRegexp(t, "[\x1b\u009b\u202e]|\nb", written(t, r.WriteText, r.WriteJSON, r.WriteCSV))
	assert.GreaterOrEqual(t, strings.Count(written(t, r.WriteText), `a\x1b[2J\nb\u009b\u202e`), 8)
}

func TestTheVerdictNamesARouteThatTheTotalWouldHide(t *testing.T) {
	testkit.LongSimulation(t)
	r := compare(t, "version: 1\ntimeout: 1s\ngates: {adaptive: {algorithm: {fixed: 5000}}}\nresources: [{name: db, workers: 1}]\n"+
		"routes: [{name: home, rate: 2000, service: 1ms}, {name: export, rate: 30, resource: db, service: 100ms}]\nphases: [{for: 5s}]", sim.Options{})
	text := written(t, r.WriteText)
	assert.Contains(t, text, "The route that fares worst is export")
	assert.Regexp(t, `\nhome +as written +[\d,]+ +0.0% `, text)
	assert.Regexp(t, `\ndb +no limiter +\d+.\d% +\S+ to \S+s\n`, text)
}

func TestWastedWorkIsShownWhereCallsMakeCalls(t *testing.T) {
	r := compare(t, "version: 1\ntimeout: 200ms\nresources: [{name: db, workers: 1}]\n"+
		"routes: [{name: page, rate: 100, call: query, times: 2}, {name: query, resource: db, service: 20ms}]\nphases: [{for: 2s}]", sim.Options{})
	assert.Regexp(t, `wasted work\nno limiter .* [5-9]\d\.\d%\n`, written(t, r.WriteText))
	assert.Regexp(t, `"wasted_work": 0\.[5-9]`, written(t, r.WriteJSON))
	assert.NotContains(t, written(t, compare(t, overload, sim.Options{}).WriteText), "wasted")
}
