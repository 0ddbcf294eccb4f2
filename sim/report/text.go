package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

// A table's first Labels columns are words, and the rest are figures.
type table struct {
	Title  string
	Labels int
	Head   []string
	Rows   [][]string
}

// WriteText writes the results as tables for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var out bytes.Buffer
	fmt.Fprintln(&out, strings.TrimSuffix(r.Name+": "+r.About, ": "))
	fmt.Fprintln(&out, r.extent())
	for _, t := range r.tables() {
		fmt.Fprintln(&out)
		if t.Title != "" {
			fmt.Fprintln(&out, t.Title)
		}
		display.Table(&out, t.Labels, append([][]string{t.Head}, t.Rows...))
	}
	fmt.Fprintln(&out)
	for _, line := range slices.Concat(r.legend(), r.Notes) {
		fmt.Fprintln(&out, line)
	}
	_, err := out.WriteTo(w)
	return err
}

func (r *Report) extent() string {
	first := r.Rows[0]
	calls := slices.MaxFunc(r.Rows, func(a, b Row) int { return a.Calls - b.Calls }).Calls
	upTo := ""
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Calls != calls }) {
		upTo = "Up to " // closed-loop callers make more calls when they are answered sooner
	}
	return fmt.Sprintf("%s%s calls over %s, seed %d", upTo, display.Count(float64(calls)), display.Duration(first.Length), r.Seed)
}

// nothingToServe takes the place of what is said about loss and goodput.
const nothingToServe = "No call could have been served, so there is no loss or goodput."

func (r *Report) legend() []string {
	if r.Rows[0].Ideal == 0 {
		return []string{nothingToServe}
	}
	lines := []string{
		"Goodput is the calls served, as a share of those that the service could have served.",
		"Loss is the share of those that were rejected, timed out, or took over twice their idle time.",
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Goodput > 1.02 }) {
		lines = append(lines, "Goodput is over 100% where calls that met a full service waited until it had room.")
	}
	if r.Rows[len(r.Rows)-1].Name == oracle {
		lines = append(lines, "The oracle is a plain limit that is told the true capacity.")
	}
	return lines
}

func (r *Report) tables() []table {
	figures := []string{"rejected", "timed out", "failed", "p50", "p90", "p99"}
	verdict := table{Labels: 1, Head: append([]string{"", "loss", "goodput"}, figures...)}
	sources := table{Title: "By source", Labels: 2, Head: append([]string{"", "", "served"}, figures...)}
	tiers := table{Title: "By tier", Labels: 2, Head: []string{"", "", "received", "admitted", "rejected"}}
	checks := table{Title: "Expectations", Labels: 2, Head: []string{"", "", "got"}}
	for _, row := range r.Rows {
		verdict.add(row.Name, percent(row.ofIdeal(row.Loss)), append([]string{percent(row.ofIdeal(row.Goodput))}, cells(row.Summary)...)...)
		for _, s := range row.Sources {
			sources.add(row.Name, s.Name, append([]string{display.Percent(share(s.Served, s.Offered))}, cells(s.Summary)...)...)
		}
		for _, t := range row.Tiers {
			if len(row.Tiers) > 1 {
				tiers.add(row.Name, t.Name, display.Count(float64(t.Offered)), display.Count(float64(t.Offered-t.Rejected)), display.Percent(share(t.Rejected, t.Offered)))
			}
		}
	}
	for _, c := range r.Checks {
		checks.add(map[bool]string{true: "met", false: "MISSED"}[c.Met], c.What, c.Got)
	}
	if !slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Failed > 0 }) {
		verdict.drop("failed")
		sources.drop("failed")
	}
	return slices.DeleteFunc([]table{verdict, sources, tiers, checks}, func(t table) bool { return len(t.Rows) == 0 })
}

func (t *table) add(first, second string, rest ...string) {
	t.Rows = append(t.Rows, append([]string{first, second}, rest...))
}

func (t *table) drop(column string) {
	i := slices.Index(t.Head, column)
	t.Head = slices.Delete(t.Head, i, i+1)
	for j, row := range t.Rows {
		t.Rows[j] = slices.Delete(row, i, i+1)
	}
}

func percent(share *float64) string {
	if share == nil {
		return "-"
	}
	return display.Percent(*share)
}

func cells(s sim.Summary) (cells []string) {
	for _, n := range []int{s.Rejected, s.TimedOut, s.Failed} {
		cells = append(cells, display.Percent(share(n, s.Offered)))
	}
	for _, d := range []time.Duration{s.P50, s.P90, s.P99} {
		cells = append(cells, percentile(s, d))
	}
	return cells
}

func percentile(of sim.Summary, d time.Duration) string {
	if of.Served == 0 {
		return "-"
	}
	return display.Duration(d)
}
