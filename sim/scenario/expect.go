package scenario

import (
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/sim"
)

// An Expectation bounds the result of a run. A nil or zero field asks nothing.
type Expectation struct {
	// Source narrows Served, P90 and P99 to the calls of one source.
	Source string
	// Goodput is the least, and Loss the most, as defined by [sim.Result].
	Goodput, Loss *float64
	// Served is the least share of the tries that are served.
	Served *float64
	// P90 and P99 are the most that served tries may take.
	P90, P99 time.Duration
}

// Validate returns an error if the expectation has no meaning.
func (e Expectation) Validate() error {
	for i, share := range []*float64{e.Goodput, e.Loss, e.Served} {
		if share != nil && (*share < 0 || *share > 1) {
			return fmt.Errorf("%s is %v, and must be a share such as 95%% or 0.95", []string{"Goodput", "Loss", "Served"}[i], *share)
		}
	}
	switch {
	case e.P90 < 0 || e.P99 < 0:
		return errors.New("a percentile cannot be negative")
	case e == Expectation{Source: e.Source}:
		return errors.New("expect at least one of goodput, loss, served, p90 and p99")
	case e.Source != "" && (e.Goodput != nil || e.Loss != nil):
		return errors.New("a Source has no goodput or loss of its own: expect served, p90 or p99")
	}
	return nil
}

// A Check is one bound of an [Expectation], and how a run did.
type Check struct {
	// What reads like "p99 at most 200ms", and Got like "153ms".
	What string `json:"what"`
	Got  string `json:"got"`
	Met  bool   `json:"met"`
}

// Check holds r against the file's expectations.
func (f File) Check(r sim.Result) (checks []Check) {
	for _, e := range f.Expect {
		checks = append(checks, e.check(r)...)
	}
	return checks
}

func (e Expectation) check(r sim.Result) (checks []Check) {
	summary, whose := r.Summary, ""
	if e.Source != "" {
		summary, whose = sim.Summary{}, e.Source+": "
		for _, s := range r.Sources {
			if s.Name == e.Source {
				summary = s.Summary
			}
		}
	}
	share := func(what string, want *float64, got, sign float64) {
		if want != nil {
			checks = append(checks, Check{fmt.Sprintf("%s%s %.6g%%", whose, what, 100**want), fmt.Sprintf("%.2f%%", 100*got), sign*(got-*want) >= 0})
		}
	}
	latency := func(what string, want, got time.Duration) {
		if want == 0 {
			return
		}
		c := Check{fmt.Sprintf("%s%s at most %v", whose, what, want), got.Round(10 * time.Microsecond).String(), got <= want}
		if summary.Served == 0 {
			c.Got, c.Met = "nothing served", false
		}
		checks = append(checks, c)
	}
	share("goodput at least", e.Goodput, r.Goodput, 1)
	share("loss at most", e.Loss, r.Loss, -1)
	if r.Ideal == 0 {
		for i := range checks {
			checks[i].Got, checks[i].Met = "nothing could be served", false
		}
	}
	share("served at least", e.Served, float64(summary.Served)/float64(max(summary.Offered, 1)), 1)
	latency("p90", e.P90, summary.P90)
	latency("p99", e.P99, summary.P99)
	return checks
}
