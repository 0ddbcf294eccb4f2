package weir

import (
	"time"

	"github.com/weir/weir/internal/check"
)

// A Reporter describes itself. Every gate in this module is one, and metrics,
// the admin handler and the simulator need nothing else from a gate.
type Reporter interface {
	Stats() Stats
}

// Stats is a gate's state at one instant. A field that does not apply to a
// kind of gate is zero.
type Stats struct {
	// Limit is the number of calls allowed in flight.
	Limit int
	// InFlight and Queued count the calls that hold a permit and that wait for one.
	InFlight, Queued int
	// Oldest is the age of the oldest permit that has had no event. One that only
	// grows may have leaked.
	Oldest time.Duration

	// Mean, P50, P90 and P99 describe recent successful calls, from admission
	// to Done. Time spent waiting for admission is not included.
	Mean, P50, P90, P99 time.Duration
	// Baseline is the mean latency learned for calls that meet no queue.
	Baseline time.Duration
	// TargetP90 and TargetP99 are the latency targets.
	TargetP90, TargetP99 time.Duration
	// TargetUnreachable reports that a target is missed however little is admitted.
	TargetUnreachable bool

	// Capacity estimates the calls per second that can be served, or is zero
	// while that is unknown.
	Capacity float64
	// Utilisation is offered load over capacity. It exceeds 1 under overload.
	Utilisation float64
	// Level is how close the gate is to shedding.
	Level Level
	// Cause is why the limit last moved.
	Cause Cause

	// Explanation says in plain words what the gate is holding back and why, or
	// what trouble it has decided that shedding would not help with. It is empty
	// while all is well.
	Explanation string
	// Routes has the figures of each route, in order of name.
	Routes []RouteStats
	// Decisions are the last few dozen times that the gate began or ceased to hold
	// a route back, or decided not to, oldest first.
	Decisions []Decision

	Counts
	// Readings are figures particular to one kind of gate.
	Readings []Reading
}

// Counts are a gate's totals since it was made. They never fall.
type Counts struct {
	// Admitted and Rejected add up to the calls that the gate has answered.
	Admitted, Rejected uint64
	// Completed is indexed by Outcome.
	Completed [NumOutcomes]uint64
	// RejectedBy is indexed by Reason, then by the Priority's Rank.
	RejectedBy [NumReasons][NumPriorities]uint64
	// Changes counts the moves of the limit.
	Changes map[Cause]uint64
	// Latency is of successful calls, and Wait of those that waited for admission.
	Latency, Wait Histogram
	// FirstEvent is of the time that streams took to their first event, and Gap of
	// a sample of the gaps between their later ones.
	FirstEvent, Gap Histogram
}

// A Reading is one named figure.
type Reading struct {
	// Name is in snake case, ends in its unit if it has one, and comes from a
	// small fixed set.
	Name string
	// Help says in a sentence what it measures.
	Help  string
	Value float64
	// Counter marks a total that never falls.
	Counter bool
	// Headroom marks an amount that could still be admitted. A chain has the least
	// of its gates' headroom, and the sum of their other readings.
	Headroom bool
}

// Cause is why a limit moved: a word or two in snake case, from a small fixed set.
type Cause string

// Level is a gate's water level. It rises at once and falls slowly.
type Level uint8

// The water levels.
const (
	Safe     Level = iota // there is room to spare
	Busy                  // near the limit
	Shedding              // calls are being refused
)

func (l Level) String() string { return check.NameOf([]string{"safe", "busy", "shedding"}, l) }

// MarshalText spells the level's name in lower case.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }
