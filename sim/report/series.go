package report

import (
	"encoding/csv"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

// unlimited is the default MaxLimit, which a limiter shows while it admits everything.
const unlimited = 100_000

// digits keeps the count of a busy interval exact.
const digits = 9

// A figure is one value of a series, or NaN where there is none.
type figure float64

func (f figure) String() string {
	if math.IsNaN(float64(f)) {
		return ""
	}
	return strconv.FormatFloat(display.Round(float64(f), digits), 'f', -1, 64)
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

func limit(n int) figure { return known(n > 0 && n < unlimited, float64(n)) }

func latency(p sim.Point, d time.Duration) figure { return known(p.Served > 0, millis(d)) }

type column struct {
	name string
	of   func(sim.Point) figure
}

// columns are the time series, for both CSV and the charts.
var columns = []column{
	{"seconds", func(p sim.Point) figure { return figure(p.End.Seconds()) }},
	{"offered_per_second", func(p sim.Point) figure { return perSecond(p, p.Offered) }},
	{"goodput_per_second", func(p sim.Point) figure { return perSecond(p, p.Served) }},
	{"rejected_per_second", func(p sim.Point) figure { return perSecond(p, p.Rejected) }},
	{"timed_out_per_second", func(p sim.Point) figure { return perSecond(p, p.TimedOut) }},
	{"failed_per_second", func(p sim.Point) figure { return perSecond(p, p.Failed) }},
	{"capacity_per_second", func(p sim.Point) figure { return figure(p.Capacity) }},
	{"limit", func(p sim.Point) figure { return limit(p.Limit) }},
	{"in_flight", func(p sim.Point) figure { return figure(p.InFlight) }},
	{"capacity_in_flight", func(p sim.Point) figure { return figure(p.Knee) }},
	{"p50_ms", func(p sim.Point) figure { return latency(p, p.P50) }},
	{"p90_ms", func(p sim.Point) figure { return latency(p, p.P90) }},
	{"p99_ms", func(p sim.Point) figure { return latency(p, p.P99) }},
}

// counts follow the rates in the CSV. Each sums to the row's total.
var counts = []column{
	{"interval_seconds", func(p sim.Point) figure { return figure(p.Length.Seconds()) }},
	{"offered", func(p sim.Point) figure { return figure(p.Offered) }},
	{"served", func(p sim.Point) figure { return figure(p.Served) }},
	{"late", func(p sim.Point) figure { return figure(p.Late) }},
	{"rejected", func(p sim.Point) figure { return figure(p.Rejected) }},
	{"timed_out", func(p sim.Point) figure { return figure(p.TimedOut) }},
	{"failed", func(p sim.Point) figure { return figure(p.Failed) }},
}

// points returns the row's series. The last calls may end a moment after the last
// arrival, so their interval is filled out, or they would show as a wild rate.
func (r Row) points() []sim.Point {
	points := slices.Clone(r.Series)
	if n := len(points) - 1; n > 0 && points[n].End > r.Length {
		extra := max(points[0].Length-points[n].Length, 0)
		points[n].Resources = slices.Clone(points[n].Resources)
		for i := range points[n].Resources {
			points[n].Resources[i].Busy *= float64(points[n].Length) / float64(points[n].Length+extra)
		}
		points[n].End, points[n].Length = points[n].End+extra, points[n].Length+extra
	}
	return points
}

// WriteCSV writes each contender's time series, one line to an interval.
func (r *Report) WriteCSV(w io.Writer) error {
	line := func(first, middle string, cell func(column) string) []string {
		var cells []string
		for _, c := range slices.Concat(columns, counts) {
			cells = append(cells, cell(c))
		}
		return slices.Concat([]string{asText(first)}, cells[:len(columns)], []string{asText(middle)}, cells[len(columns):])
	}
	lines := [][]string{line("algorithm", "cuts", func(c column) string { return c.name })}
	for _, row := range r.Rows {
		points := row.points()
		for i, causes := range cuts(points) {
			lines = append(lines, line(row.Name, strings.Join(causes, " "), func(c column) string { return c.of(points[i]).String() }))
		}
	}
	return csv.NewWriter(w).WriteAll(lines)
}

// asText keeps a spreadsheet from running a name as a formula.
func asText(cell string) string {
	if cell = display.Text(cell); strings.IndexAny(cell, "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
