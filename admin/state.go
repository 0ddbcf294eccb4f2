package admin

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
)

// shownKeys is how many of a keyed gate's keys its state lists.
const shownKeys = 100

// state is the JSON form of an entry. Its names are those of the metrics, and a
// figure that is not known is absent.
type state struct {
	Name        string     `json:"name"`
	Mode        string     `json:"mode,omitempty"`
	Level       weir.Level `json:"level"`
	Explanation string     `json:"explanation,omitempty"`

	Limit    int        `json:"limit,omitempty"`
	Cause    weir.Cause `json:"cause,omitempty"`
	InFlight int        `json:"in_flight"`
	Queued   int        `json:"queued"`
	Oldest   float64    `json:"oldest_permit_seconds,omitempty"`

	P50               float64  `json:"p50_seconds,omitempty"`
	P90               float64  `json:"p90_seconds,omitempty"`
	P99               float64  `json:"p99_seconds,omitempty"`
	Baseline          float64  `json:"baseline_seconds,omitempty"`
	TargetUnreachable bool     `json:"target_unreachable,omitempty"`
	Capacity          float64  `json:"capacity_per_second,omitempty"`
	Utilisation       *float64 `json:"utilisation,omitempty"`

	Admitted       uint64                       `json:"admitted"`
	Rejected       uint64                       `json:"rejected"`
	Completed      map[string]uint64            `json:"completed,omitempty"`
	RejectedBy     map[string]map[string]uint64 `json:"rejected_by,omitempty"`
	DryRunRejected map[string]map[string]uint64 `json:"dry_run_rejected,omitempty"`
	Changes        map[weir.Cause]uint64        `json:"limit_changes,omitempty"`
	Readings       map[string]float64           `json:"readings,omitempty"`

	Config json.RawMessage `json:"config,omitempty"`

	Routes    []route    `json:"routes,omitempty"`
	Decisions []decision `json:"decisions,omitempty"`
	Keys      []state    `json:"keys,omitempty"`
}

type route struct {
	Route       string          `json:"route"`
	State       weir.RouteState `json:"state"`
	Explanation string          `json:"explanation,omitempty"`
	Limit       int             `json:"limit,omitempty"`
	InFlight    int             `json:"in_flight"`
	Streams     int             `json:"streams"`
	Baseline    float64         `json:"baseline_seconds,omitempty"`
	Latency     float64         `json:"latency_seconds,omitempty"`
	Admitted    uint64          `json:"admitted"`
	Rejected    uint64          `json:"rejected"`
}

type decision struct {
	At          time.Time       `json:"at"`
	Key         string          `json:"key,omitempty"`
	Route       string          `json:"route"`
	State       weir.RouteState `json:"state"`
	Explanation string          `json:"explanation,omitempty"`
}

func stateOf(name string, entry weir.Reporter, stats weir.Stats) state {
	s := stateFrom(name, stats)
	if g, ok := entry.(*Gate); ok {
		s.Mode, s.DryRunRejected = g.Mode().String(), byName(g.DryRunRejected())
	}
	s.Config = settingsOf(entry)
	return s
}

// detailOf adds the lists that are too long to give for every gate.
func detailOf(name string, entry weir.Reporter) state {
	stats := entry.Stats()
	s := stateOf(name, entry, stats)
	for _, r := range stats.Routes {
		s.Routes = append(s.Routes, route{
			Route: r.Route, State: r.State, Explanation: r.Explanation, Limit: r.Limit, InFlight: r.InFlight, Streams: r.Streams,
			Baseline: r.Baseline.Seconds(), Latency: r.Latency.Seconds(), Admitted: r.Admitted, Rejected: r.Rejected,
		})
	}
	for _, d := range stats.Decisions {
		s.Decisions = append(s.Decisions, decision(d))
	}
	s.Keys = worstKeys(entry)
	return s
}

func stateFrom(name string, s weir.Stats) state {
	out := state{
		Name: name, Level: s.Level, Explanation: s.Explanation,
		Limit: s.Limit, Cause: s.Cause, InFlight: s.InFlight, Queued: s.Queued, Oldest: s.Oldest.Seconds(),
		P50: s.P50.Seconds(), P90: s.P90.Seconds(), P99: s.P99.Seconds(), Baseline: s.Baseline.Seconds(),
		TargetUnreachable: s.TargetUnreachable, Capacity: finite(s.Capacity),
		Admitted: s.Admitted, Rejected: s.Rejected, RejectedBy: byName(s.RejectedBy), Changes: s.Changes,
		Completed: map[string]uint64{}, Readings: map[string]float64{},
	}
	if s.Capacity > 0 || s.Utilisation > 0 {
		out.Utilisation = new(finite(s.Utilisation))
	}
	for o, n := range s.Completed {
		if n > 0 {
			out.Completed[weir.Outcome(o).String()] = n
		}
	}
	for _, r := range s.Readings {
		out.Readings[r.Name] = finite(r.Value)
	}
	return out
}

// finite brings f within what JSON can hold.
func finite(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return min(max(f, -math.MaxFloat64), math.MaxFloat64)
}

func byName(counts Rejections) map[string]map[string]uint64 {
	named := map[string]map[string]uint64{}
	for reason := range counts {
		priorities := map[string]uint64{}
		for rank, n := range counts[reason] {
			if n > 0 {
				priorities[(weir.Sheddable + weir.Priority(rank)).String()] = n
				named[weir.Reason(reason).String()] = priorities
			}
		}
	}
	return named
}

// worstKeys returns the keys that have refused most calls, then the busiest.
func worstKeys(entry weir.Reporter) []state {
	type ranked struct {
		key                string
		gate               weir.Reporter
		rejected, admitted uint64
	}
	var all []ranked
	for key, gate := range Keys(entry) {
		s := gate.Stats()
		all = append(all, ranked{key, gate, s.Rejected, s.Admitted})
	}
	slices.SortFunc(all, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.rejected, a.rejected), cmp.Compare(b.admitted, a.admitted), cmp.Compare(a.key, b.key))
	})
	var worst []state
	for _, r := range all[:min(len(all), shownKeys)] {
		worst = append(worst, stateFrom(r.key, r.gate.Stats()))
	}
	return worst
}
