package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// raises are the causes that never lower a limit. Any other may.
var raises = []weir.Cause{adaptive.CauseRoom, adaptive.CauseRecovered, adaptive.CauseTargetRecovery, adaptive.CauseTargetUnreachable}

// plainCauses spells out the commonest. Any other is shown by its name.
var plainCauses = map[string]string{
	"overdue":       "calls were piling up unfinished",
	"overload":      "calls timed out or were pushed back",
	"latency":       "latency stood above its baseline",
	"probe":         "a short dip, to measure the baseline",
	"target_breach": "a latency target was missed",
	"target_near":   "a latency target was nearly missed",
}

func explain(cause string) string {
	return cmp.Or(plainCauses[cause], strings.ReplaceAll(cause, "_", " "))
}

// cuts returns, for each interval over which the limit fell, what lowered it.
func cuts(series []sim.Point) [][]string {
	all, before := make([][]string, len(series)), sim.Point{}
	for i, p := range series {
		for _, cause := range slices.Sorted(maps.Keys(p.Changes)) {
			fell := p.Limit > 0 && p.Limit < cmp.Or(before.Limit, unlimited)
			if fell && p.Changes[cause] > before.Changes[cause] && !slices.Contains(raises, cause) {
				all[i] = append(all[i], string(cause))
			}
		}
		before = p
	}
	return all
}

// A decision is a [weir.Decision] in the time of the run.
type decision struct {
	Seconds     float64         `json:"seconds"`
	Tier        string          `json:"tier,omitempty"`
	Route       string          `json:"route,omitempty"`
	State       weir.RouteState `json:"state"`
	Explanation string          `json:"explanation"`
}

// decisions returns those of all tiers, oldest first.
func (r Row) decisions() (all []decision) {
	for _, t := range r.Tiers {
		if len(r.Tiers) == 1 {
			t.Name = ""
		}
		for _, d := range t.Decisions {
			text := cmp.Or(d.Explanation, fmt.Sprintf("%s is %v.", cmp.Or(d.Route, "The service"), d.State))
			all = append(all, decision{d.At.Sub(r.Start).Round(time.Millisecond).Seconds(), t.Name, d.Route, d.State, text})
		}
	}
	slices.SortStableFunc(all, func(a, b decision) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return all
}
