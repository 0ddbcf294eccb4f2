package admin

import (
	"cmp"
	"encoding/json"
	"iter"
	"math"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/tunable"
)

// shownKeys is how many of a keyed gate's keys its state lists.
const shownKeys = 100

// state is the JSON form of an entry. Its names are those of the metrics.
type state struct {
	Name  string     `json:"name"`
	Mode  string     `json:"mode,omitempty"`
	Level weir.Level `json:"level"`

	Limit    int        `json:"limit"`
	Cause    weir.Cause `json:"cause,omitempty"`
	InFlight int        `json:"in_flight"`
	Queued   int        `json:"queued"`
	Oldest   float64    `json:"oldest_permit_seconds"`

	P50               float64 `json:"p50_seconds,omitempty"`
	P90               float64 `json:"p90_seconds,omitempty"`
	P99               float64 `json:"p99_seconds,omitempty"`
	Baseline          float64 `json:"baseline_seconds,omitempty"`
	TargetUnreachable bool    `json:"target_unreachable,omitempty"`
	Capacity          float64 `json:"capacity_per_second,omitempty"`
	Utilisation       float64 `json:"utilisation"`

	Admitted       uint64                       `json:"admitted"`
	Rejected       uint64                       `json:"rejected"`
	Completed      map[string]uint64            `json:"completed,omitempty"`
	RejectedBy     map[string]map[string]uint64 `json:"rejected_by,omitempty"`
	DryRunRejected map[string]map[string]uint64 `json:"dry_run_rejected,omitempty"`
	Changes        map[weir.Cause]uint64        `json:"limit_changes,omitempty"`
	Readings       map[string]float64           `json:"readings,omitempty"`

	Config json.RawMessage `json:"config,omitempty"`
	Keys   []state         `json:"keys,omitempty"`
}

func stateOf(name string, entry weir.Reporter) state {
	s := stateFrom(name, entry.Stats())
	if g, ok := entry.(*Gate); ok {
		s.Mode, s.DryRunRejected = g.Mode().String(), byName(g.DryRunRejected())
	}
	s.Config = settingsOf(entry)
	return s
}

func stateFrom(name string, s weir.Stats) state {
	out := state{
		Name: name, Level: s.Level,
		Limit: s.Limit, Cause: s.Cause, InFlight: s.InFlight, Queued: s.Queued, Oldest: s.Oldest.Seconds(),
		P50: s.P50.Seconds(), P90: s.P90.Seconds(), P99: s.P99.Seconds(), Baseline: s.Baseline.Seconds(),
		TargetUnreachable: s.TargetUnreachable, Capacity: finite(s.Capacity), Utilisation: finite(s.Utilisation),
		Admitted: s.Admitted, Rejected: s.Rejected, RejectedBy: byName(s.RejectedBy), Changes: s.Changes,
		Completed: map[string]uint64{}, Readings: map[string]float64{},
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

// subject is what was given to Add or Watch.
func subject(entry weir.Reporter) any {
	if g, ok := entry.(*Gate); ok {
		return g.Unwrap()
	}
	return entry
}

// settingsOf returns nil if the entry has no settings that JSON can hold.
func settingsOf(entry weir.Reporter) json.RawMessage {
	live, ok := tunable.Of(subject(entry))
	if !ok {
		return nil
	}
	settings, _ := spelling.JSON(live.Config())
	return settings
}

// Keys yields the keys and gates within a registry's entry, if it is a
// [weir.Keyed] or a [Keyed], and nothing otherwise.
func Keys(entry weir.Reporter) iter.Seq2[string, weir.Reporter] {
	return func(yield func(string, weir.Reporter) bool) {
		keyed, ok := subject(entry).(interface {
			All() iter.Seq2[string, weir.Gate]
		})
		if !ok {
			return
		}
		for key, gate := range keyed.All() {
			if reporter, ok := gate.(weir.Reporter); ok && !yield(key, reporter) {
				return
			}
		}
	}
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
