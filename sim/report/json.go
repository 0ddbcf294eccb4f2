package report

import (
	"encoding/json"
	"io"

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
		Results      []jsonRow        `json:"results"`
		Expectations []scenario.Check `json:"expectations,omitempty"`
		Notes        []string         `json:"notes,omitempty"`
	}
	jsonRow struct {
		Name    string   `json:"name"`
		Loss    *float64 `json:"loss"`
		Goodput *float64 `json:"goodput"`
		Calls   int      `json:"calls"`
		jsonSummary
		Sources []jsonSource `json:"sources,omitempty"`
		Tiers   []jsonTier   `json:"tiers,omitempty"`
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

// WriteJSON writes the results, without their time series, as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	out := jsonReport{Scenario: r.Name, Seed: r.Seed, Seconds: r.Rows[0].Length.Seconds(), Expectations: r.Checks, Notes: r.Notes}
	for _, row := range r.Rows {
		result := jsonRow{Name: row.Name, Loss: row.ofIdeal(row.Loss), Goodput: row.ofIdeal(row.Goodput), Calls: row.Calls, jsonSummary: summaryOf(row.Summary)}
		for _, s := range row.Sources {
			result.Sources = append(result.Sources, jsonSource{s.Name, summaryOf(s.Summary)})
		}
		for _, t := range row.Tiers {
			if len(row.Tiers) > 1 {
				result.Tiers = append(result.Tiers, jsonTier{t.Name, t.Offered, t.Rejected})
			}
		}
		out.Results, out.Calls = append(out.Results, result), max(out.Calls, row.Calls)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(out)
}
