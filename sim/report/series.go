package report

import (
	"encoding/csv"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/target"
	"github.com/weir/weir/sim"
)

// unlimited is the default MaxLimit, which a limiter shows while it admits everything.
const unlimited = 100_000

// A figure is one value of a series, or NaN where there is none.
type figure float64

func (f figure) String() string {
	if math.IsNaN(float64(f)) {
		return ""
	}
	return strconv.FormatFloat(math.Round(float64(f)*1e4)/1e4, 'f', -1, 64)
}

func (f figure) MarshalJSON() ([]byte, error) {
	if math.IsNaN(float64(f)) {
		return []byte("null"), nil
	}
	return []byte(f.String()), nil
}

func known(ok bool, value float64) figure {
	if !ok {
		return figure(math.NaN())
	}
	return figure(value)
}

func perSecond(p sim.Point, calls int) figure { return figure(float64(calls) / p.Length.Seconds()) }

func latency(p sim.Point, d time.Duration) figure { return known(p.Served > 0, millis(d)) }

// columns are the time series, for both CSV and the charts.
var columns = []struct {
	name string
	of   func(sim.Point) figure
}{
	{"seconds", func(p sim.Point) figure { return figure(p.End.Seconds()) }},
	{"offered_per_second", func(p sim.Point) figure { return perSecond(p, p.Offered) }},
	{"goodput_per_second", func(p sim.Point) figure { return perSecond(p, p.Served) }},
	{"rejected_per_second", func(p sim.Point) figure { return perSecond(p, p.Rejected) }},
	{"timed_out_per_second", func(p sim.Point) figure { return perSecond(p, p.TimedOut) }},
	{"failed_per_second", func(p sim.Point) figure { return perSecond(p, p.Failed) }},
	{"capacity_per_second", func(p sim.Point) figure { return figure(p.Capacity) }},
	{"limit", func(p sim.Point) figure { return known(p.Limit > 0 && p.Limit < unlimited, float64(p.Limit)) }},
	{"in_flight", func(p sim.Point) figure { return figure(p.InFlight) }},
	{"capacity_in_flight", func(p sim.Point) figure { return figure(p.Knee) }},
	{"p50_ms", func(p sim.Point) figure { return latency(p, p.P50) }},
	{"p90_ms", func(p sim.Point) figure { return latency(p, p.P90) }},
	{"p99_ms", func(p sim.Point) figure { return latency(p, p.P99) }},
}

// reasons explains the causes that lower a limit.
var reasons = map[weir.Cause]string{
	adaptive.CauseOverdue:  "calls were piling up unfinished",
	adaptive.CauseOverload: "calls timed out or were pushed back",
	adaptive.CauseLatency:  "latency stood above its baseline",
	adaptive.CauseProbe:    "a short dip, to measure the baseline",
	target.Breach:          "a latency target was missed",
	target.Near:            "a latency target was nearly missed",
}

// cuts returns the causes of the cuts in each interval. A cause of unknown
// meaning, from a user's algorithm, counts only where the limit has fallen.
func cuts(series []sim.Point) [][]string {
	all, before := make([][]string, len(series)), sim.Point{}
	for i, p := range series {
		for _, cause := range slices.Sorted(maps.Keys(p.Changes)) {
			if reasons[cause] != "" && p.Changes[cause] > before.Changes[cause] {
				all[i] = append(all[i], string(cause))
			}
		}
		if all[i] == nil && p.Limit < before.Limit && p.Cause != "" {
			all[i] = []string{string(p.Cause)}
		}
		before = p
	}
	return all
}

// WriteCSV writes each contender's time series, one line to an interval.
func (r *Report) WriteCSV(w io.Writer) error {
	lines := [][]string{{"algorithm"}}
	for _, c := range columns {
		lines[0] = append(lines[0], c.name)
	}
	lines[0] = append(lines[0], "cuts")
	for _, row := range r.Rows {
		for i, causes := range cuts(row.Series) {
			line := []string{asText(row.Name)}
			for _, c := range columns {
				line = append(line, c.of(row.Series[i]).String())
			}
			lines = append(lines, append(line, asText(strings.Join(causes, " "))))
		}
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// asText keeps a spreadsheet from running a name as a formula.
func asText(cell string) string {
	if strings.IndexAny(cell, "=+-@\t\r") == 0 {
		return "'" + cell
	}
	return cell
}
