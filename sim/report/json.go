package report

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"

	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

// The JSON form is read by users' scripts, so its names do not follow the Go ones.
type (
	jsonReport struct {
		Scenario     string           `json:"scenario"`
		Seed         uint64           `json:"seed"`
		Calls        int              `json:"calls"`
		Seconds      float64          `json:"seconds"`
		Verdict      string           `json:"verdict"`
		Warnings     []string         `json:"warnings,omitempty"`
		Results      []jsonRow        `json:"results"`
		Expectations []scenario.Check `json:"expectations,omitempty"`
		Notes        []string         `json:"notes,omitempty"`
	}
	jsonRow struct {
		Name    string   `json:"name"`
		Loss    *float64 `json:"loss"`
		Goodput *float64 `json:"goodput"`
		Calls   int      `json:"calls"`
		Wasted  *float64 `json:"wasted_work"`
		jsonSummary
		FirstEvent *jsonPercentiles `json:"first_event,omitempty"`
		Routes     []jsonRoute      `json:"routes,omitempty"`
		Resources  []jsonResource   `json:"resources,omitempty"`
		Decisions  []decision       `json:"decisions,omitempty"`
		Sources    []jsonSource     `json:"sources,omitempty"`
		Tiers      []jsonTier       `json:"tiers,omitempty"`
	}
	jsonRoute struct {
		Name string   `json:"name"`
		Loss *float64 `json:"loss"`
		jsonSummary
		FirstEvent *jsonPercentiles `json:"first_event,omitempty"`
	}
	jsonResource struct {
		Name        string  `json:"name"`
		Utilisation float64 `json:"utilisation"`
	}
	jsonPercentiles struct {
		P50 float64 `json:"p50_ms"`
		P90 float64 `json:"p90_ms"`
		P99 float64 `json:"p99_ms"`
	}
	jsonSource struct {
		Name string `json:"name"`
		jsonSummary
	}
	jsonTier struct {
		Name     string `json:"name"`
		Offered  int    `json:"offered"`
		Rejected int    `json:"rejected"`
	}
	jsonSummary struct {
		Offered  int     `json:"offered"`
		Served   int     `json:"served"`
		Late     int     `json:"late"`
		Rejected int     `json:"rejected"`
		TimedOut int     `json:"timed_out"`
		Failed   int     `json:"failed"`
		Mean     float64 `json:"mean_ms"`
		P50      float64 `json:"p50_ms"`
		P90      float64 `json:"p90_ms"`
		P99      float64 `json:"p99_ms"`
	}
)

func summaryOf(s sim.Summary) jsonSummary {
	return jsonSummary{s.Offered, s.Served, s.Late, s.Rejected, s.TimedOut, s.Failed, millis(s.Mean), millis(s.P50), millis(s.P90), millis(s.P99)}
}

func firstEventOf(e sim.Effort) *jsonPercentiles {
	if p := e.FirstEvent; p.P99 > 0 {
		return &jsonPercentiles{millis(p.P50), millis(p.P90), millis(p.P99)}
	}
	return nil
}

func jsonRowOf(row Row) jsonRow {
	out := jsonRow{
		Name: row.Name, Loss: ofIdeal(row.Loss, row.Ideal), Goodput: ofIdeal(row.Goodput, row.Ideal), Calls: row.Calls, Wasted: ofIdeal(wasted(row.Effort), float64(row.Work)),
		jsonSummary: summaryOf(row.Summary), FirstEvent: firstEventOf(row.Effort), Decisions: row.decisions(),
	}
	for _, r := range row.Routes {
		out.Routes = append(out.Routes, jsonRoute{r.Name, ofIdeal(r.Loss, r.Ideal), summaryOf(r.Summary), firstEventOf(r.Effort)})
	}
	for _, i := range row.namedResources() {
		out.Resources = append(out.Resources, jsonResource{row.Resources[i].Name, row.Resources[i].Utilisation})
	}
	for _, s := range row.Sources {
		out.Sources = append(out.Sources, jsonSource{s.Name, summaryOf(s.Summary)})
	}
	for _, t := range row.Tiers {
		if len(row.Tiers) > 1 {
			out.Tiers = append(out.Tiers, jsonTier{t.Name, t.Offered, t.Rejected})
		}
	}
	return out
}

// unseen matches what JSON may hold as it is, and a terminal would act on.
var unseen = regexp.MustCompile(`[\x{7f}-\x{9f}\x{61c}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// WriteJSON writes the results, without their time series, as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	out := jsonReport{
		Scenario: r.Name, Seed: r.Seed, Seconds: r.Rows[0].Length.Seconds(),
		Verdict: r.verdict().Headline, Warnings: r.Warnings, Expectations: r.Checks, Notes: r.Notes,
	}
	for _, row := range r.Rows {
		out.Results, out.Calls = append(out.Results, jsonRowOf(row)), max(out.Calls, row.Calls)
	}
	text, err := json.MarshalIndent(out, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(w, unseen.ReplaceAllStringFunc(string(text), func(s string) string { return fmt.Sprintf(`\u%04x`, []rune(s)[0]) }))
	}
	return err
}
