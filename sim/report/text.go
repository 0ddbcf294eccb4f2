package report

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/display"
)

// printedDecisions is enough to show how a run began. Of more, those that refused
// calls are printed.
const printedDecisions = 6

// WriteText writes the verdict and the tables for a terminal. Names stay text,
// whatever they hold.
func (r *Report) WriteText(w io.Writer) error {
	var out bytes.Buffer
	paragraph := func(lines ...string) {
		if len(lines) > 0 && out.Len() > 0 {
			fmt.Fprintln(&out)
		}
		for _, line := range lines {
			fmt.Fprintln(&out, display.Text(line))
		}
	}
	v := r.verdict()
	paragraph(strings.TrimSuffix(r.Name+": "+strings.TrimSpace(r.About), ": "), r.extent())
	paragraph(r.Warnings...)
	paragraph(append([]string{v.Headline}, v.Details...)...)
	for _, t := range r.tables() {
		fmt.Fprintln(&out)
		if t.Title != "" {
			fmt.Fprintln(&out, t.Title)
		}
		display.Table(&out, t.Labels, append([][]string{t.Head}, t.Rows...))
	}
	paragraph(r.subject().decisionLines()...)
	paragraph(slices.Concat(r.legend(), r.Notes)...)
	_, err := out.WriteTo(w)
	return err
}

func (r Row) decisionLines() (lines []string) {
	all := r.decisions()
	shown := all
	if holds := slices.DeleteFunc(slices.Clone(all), func(d decision) bool { return d.State != weir.Held }); len(all) > printedDecisions && len(holds) > 0 {
		shown = holds
	}
	shown = shown[:min(len(shown), printedDecisions)]
	for i, d := range shown {
		if i == 0 {
			lines = append(lines, "What "+r.Name+" decided")
		}
		at := display.Duration(time.Duration(d.Seconds * float64(time.Second)))
		lines = append(lines, fmt.Sprintf("%7s  %s", at, strings.TrimPrefix(d.Tier+": ", ": ")+d.Explanation))
	}
	if more := len(all) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("%7s  and %d more, which the page and the JSON list", "", more))
	}
	return lines
}

func (r *Report) extent() string {
	first := r.Rows[0]
	calls := slices.MaxFunc(r.Rows, func(a, b Row) int { return a.Calls - b.Calls }).Calls
	upTo := ""
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Calls != calls }) {
		upTo = "Up to " // closed-loop callers make more calls when they are answered sooner
	}
	return fmt.Sprintf("%s%s over %s, seed %d", upTo, display.Calls(calls), display.Duration(first.Length), r.Seed)
}
