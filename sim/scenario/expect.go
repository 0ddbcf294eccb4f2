package scenario

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/sim"
)

// An Expectation bounds the result of a run. A nil or zero field asks nothing.
type Expectation struct {
	// Source narrows Served, P90 and P99 to the calls of one source.
	Source string
	// Route narrows every figure to users' calls to one route.
	Route string
	// Goodput is the least, and Loss the most, as defined by [sim.Result].
	Goodput, Loss *float64
	// Served is the least share of the tries that are served.
	Served *float64
	// Wasted is the largest share of the work that may go to tries that are not served.
	Wasted *float64
	// P90 and P99 are the most that served tries may take.
	P90, P99 time.Duration
	// FirstEvent is the most that the median stream may take to begin.
	FirstEvent time.Duration
}

// Validate returns an error if the expectation has no meaning.
func (e Expectation) Validate() error {
	for i, share := range []*float64{e.Goodput, e.Loss, e.Served, e.Wasted} {
		if share != nil && (*share < 0 || *share > 1) {
			return fmt.Errorf("%s is %v, and must be a share such as 95%% or 0.95", []string{"Goodput", "Loss", "Served", "Wasted"}[i], *share)
		}
	}
	switch {
	case e.P90 < 0 || e.P99 < 0 || e.FirstEvent < 0:
		return errors.New("a percentile cannot be negative")
	case e == Expectation{Source: e.Source, Route: e.Route}:
		return errors.New("expect at least one of goodput, loss, served, wasted, p90, p99 and first_event")
	case e.Source != "" && e.Route != "":
		return errors.New("an expectation is about a Source or a Route, not both")
	case e.Source != "" && (e.Goodput != nil || e.Loss != nil || e.Wasted != nil || e.FirstEvent != 0):
		return errors.New("of a Source, expect only served, p90 or p99")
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

// subject returns the figures that e is about, and how to introduce them.
func (e Expectation) subject(r sim.Result) (of sim.RouteResult, whose string) {
	switch {
	case e.Source != "":
		if i := slices.IndexFunc(r.Sources, func(s sim.SourceResult) bool { return s.Name == e.Source }); i >= 0 {
			of.Summary = r.Sources[i].Summary
		}
		return of, e.Source + ": "
	case e.Route != "":
		if i := slices.IndexFunc(r.Routes, func(route sim.RouteResult) bool { return route.Name == e.Route }); i >= 0 {
			of = r.Routes[i]
		}
		return of, e.Route + ": "
	}
	return sim.RouteResult{Ideal: r.Ideal, Loss: r.Loss, Goodput: r.Goodput, Summary: r.Summary, Effort: r.Effort}, ""
}

func (e Expectation) check(result sim.Result) (checks []Check) {
	r, whose := e.subject(result)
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
		if got == 0 {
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
	share("served at least", e.Served, float64(r.Served)/float64(max(r.Offered, 1)), 1)
	share("wasted work at most", e.Wasted, float64(r.Wasted)/float64(max(r.Work, 1)), -1)
	latency("p90", e.P90, r.P90)
	latency("p99", e.P99, r.P99)
	latency("median time to the first event", e.FirstEvent, r.FirstEvent.P50)
	return checks
}
