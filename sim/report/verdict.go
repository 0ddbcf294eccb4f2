package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

// clearLead is more loss than usually separates two seeds.
const clearLead = 0.005

// A route stands out if it loses routeLead more than all do, and had at least fewCalls to lose.
const routeLead, fewCalls = 0.05, 20

// nothingToServe takes the place of what is said about loss and goodput.
const nothingToServe = "No call could have been served, so there is no loss or goodput."

// A goodput above wellOver is more than noise, and needs explaining.
const wellOver, overFull = 1.02, "Goodput is over 100% where calls that met a full service waited until it had room."

// A verdict is what a reader in a hurry should take away.
type verdict struct {
	Headline string
	Details  []string
	// Tone is "good", "bad" or "even".
	Tone string
}

func (r *Report) verdict() verdict {
	v := r.comparison()
	var missed []string
	for _, c := range r.Checks {
		if !c.Met {
			missed = append(missed, fmt.Sprintf("%s (got %s)", c.What, c.Got))
		}
	}
	if missed != nil {
		return verdict{"Expected, and missed: " + strings.Join(missed, "; ") + ".", append([]string{v.Headline}, v.Details...), "bad"}
	}
	return v
}

// comparison holds the gates as written against no limiter.
func (r *Report) comparison() verdict {
	none, subject := r.Rows[0], r.subject()
	who := cmp.Or(map[string]string{"auto": "The default limiter (auto)", asWritten: "The limiter as written"}[subject.Name], "The "+subject.Name+" limiter")
	tone := func(gain float64) string { return map[bool]string{true: "good", false: "bad"}[gain > 0] }
	var v verdict
	switch lossGain, goodputGain := none.Loss-subject.Loss, min(subject.Goodput, 1)-min(none.Goodput, 1); {
	case none.Ideal == 0:
		return verdict{Headline: nothingToServe, Tone: "even"}
	case r.written == 0:
		return verdict{
			fmt.Sprintf("This scenario has no adaptive gate. Without one, %s of the calls that could have been served are lost.", display.Percent(none.Loss)),
			[]string{"To compare limiters, add \"- adaptive: {}\" to its gates."}, "even",
		}
	case max(lossGain, -lossGain) >= clearLead:
		v.Headline = fmt.Sprintf("%s loses %s of the calls that could have been served. With no limiter, %s are lost.",
			who, display.Percent(subject.Loss), display.Percent(none.Loss))
		v.Tone = tone(lossGain)
	case max(goodputGain, -goodputGain) >= clearLead:
		v.Headline = fmt.Sprintf("%s gives a goodput of %s. With no limiter it is %s.", who, display.Percent(subject.Goodput), display.Percent(none.Goodput))
		v.Details, v.Tone = []string{"Loss counts a call that is served late like one that is not served, so here it cannot tell them apart."}, tone(goodputGain)
		if subject.Goodput > wellOver {
			v.Details = append(v.Details, overFull)
		}
	default:
		v.Headline = fmt.Sprintf("%s makes little difference here: it loses %s, and with no limiter %s are lost.",
			who, display.Percent(subject.Loss), display.Percent(none.Loss))
		v.Tone = "even"
	}
	v.Details = append(v.Details, subject.rejections())
	if route, ok := subject.worstRoute(); ok {
		v.Details = append(v.Details, fmt.Sprintf("The route that fares worst is %s, which loses %s.", route.Name, display.Percent(route.Loss)))
	}
	limiters := slices.DeleteFunc(slices.Clone(r.Rows[1:]), func(row Row) bool { return row.Name == oracle })
	if best := slices.MinFunc(limiters, func(a, b Row) int { return cmp.Compare(a.Loss, b.Loss) }); best.Loss < min(subject.Loss, none.Loss)-clearLead {
		v.Details = append(v.Details, fmt.Sprintf("Here %s does best, with a loss of %s.", best.Name, display.Percent(best.Loss)))
	}
	return v
}

// worstRoute returns one that loses clearly more than the rest, which a total would hide.
func (r Row) worstRoute() (worst sim.RouteResult, ok bool) {
	for _, route := range r.Routes {
		if route.Ideal >= fewCalls && route.Loss > max(worst.Loss, r.Loss+routeLead) {
			worst, ok = route, true
		}
	}
	return worst, ok
}

// rejections reconciles the share rejected with the loss, which is a share of something else.
func (r Row) rejections() string {
	if r.Rejected == 0 {
		return "No call was rejected."
	}
	text := fmt.Sprintf("Of all %s tries, %s were rejected.", display.Count(float64(r.Offered)), display.Percent(share(r.Rejected, r.Offered)))
	if r.Ideal < (1-clearLead)*float64(r.Offered) {
		text += fmt.Sprintf(" The service could have served only about %s, and turning away the rest is no loss.", display.Count(display.Round(r.Ideal, 3)))
	}
	return text
}

// legend says what each figure is a share of.
func (r *Report) legend() []string {
	if r.Rows[0].Ideal == 0 {
		return nil
	}
	lines := []string{
		"Goodput and loss are shares of the calls that the service had the capacity to serve.",
		"Goodput is those that were served. Loss is those that were rejected, timed out, or took over twice their idle time.",
		"Rejected and timed out are shares of all tries, beyond that capacity too. Percentiles are of served calls.",
	}
	if slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Goodput > wellOver }) {
		lines = append(lines, overFull)
	}
	if subject := r.subject(); subject.decisions() != nil {
		lines = append(lines, "A time of day in a decision is on the simulator's own clock, which began at "+subject.Start.UTC().Format("15:04:05 MST")+".")
	}
	if r.nested() {
		lines = append(lines, "Wasted work is the share of the workers' time that went to tries which were then not served.")
	}
	if r.Rows[len(r.Rows)-1].Name == oracle {
		lines = append(lines, "The oracle is a plain limit that is told the true capacity.")
	}
	return lines
}
