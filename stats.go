package weir

import (
	"slices"
	"time"

	"github.com/weir/weir/internal/enum"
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
	// Oldest is the age of the oldest permit. One that only grows has leaked.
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

func (l Level) String() string { return enum.Name([]string{"safe", "busy", "shedding"}, l) }

// MarshalText spells the level's name in lower case.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

func statsOf(g Gate) Stats {
	if r, ok := g.(Reporter); ok {
		return r.Stats()
	}
	return Stats{}
}

// merge adds another gate's amounts to s, and keeps the worse of each other figure.
func (s *Stats) merge(o *Stats) {
	s.Limit += o.Limit
	s.InFlight += o.InFlight
	s.Queued += o.Queued
	s.Capacity += o.Capacity
	s.Oldest = max(s.Oldest, o.Oldest)
	s.Mean, s.Baseline = max(s.Mean, o.Mean), max(s.Baseline, o.Baseline)
	s.P50, s.P90, s.P99 = max(s.P50, o.P50), max(s.P90, o.P90), max(s.P99, o.P99)
	s.TargetP90, s.TargetP99 = max(s.TargetP90, o.TargetP90), max(s.TargetP99, o.TargetP99)
	s.TargetUnreachable = s.TargetUnreachable || o.TargetUnreachable
	if s.Cause == "" || o.Cause != "" && o.Level > s.Level {
		s.Cause = o.Cause
	}
	s.Utilisation, s.Level = max(s.Utilisation, o.Utilisation), max(s.Level, o.Level)
	s.add(&o.Counts)
	for _, r := range o.Readings {
		if i := slices.IndexFunc(s.Readings, func(have Reading) bool { return have.Name == r.Name }); i >= 0 {
			s.Readings[i].Value += r.Value
		} else {
			s.Readings = append(s.Readings, r)
		}
	}
}

// totals returns only the figures that never fall.
func (s *Stats) totals() *Stats {
	return &Stats{Counts: s.Counts, Readings: slices.DeleteFunc(s.Readings, func(r Reading) bool { return !r.Counter })}
}

func (c *Counts) add(o *Counts) {
	c.Admitted += o.Admitted
	c.Rejected += o.Rejected
	addEach(c.Completed[:], o.Completed[:])
	for reason := range c.RejectedBy {
		addEach(c.RejectedBy[reason][:], o.RejectedBy[reason][:])
	}
	for cause, n := range o.Changes {
		if c.Changes == nil {
			c.Changes = map[Cause]uint64{}
		}
		c.Changes[cause] += n
	}
	c.Latency.add(&o.Latency)
	c.Wait.add(&o.Wait)
	c.FirstEvent.add(&o.FirstEvent)
	c.Gap.add(&o.Gap)
}

func addEach(to, from []uint64) {
	for i, n := range from {
		to[i] += n
	}
}
