package weir

import (
	"time"

	"github.com/weir/weir/internal/check"
)

// RouteStats is one route's part of a limiter's [Stats]. A figure that is not
// known is zero.
type RouteStats struct {
	// Route is the Request's Route. It is empty for calls that name none.
	Route string
	State RouteState
	// Explanation gives the evidence for any State but Healthy.
	Explanation string
	// Limit is the number of its calls allowed in flight, or zero for no limit.
	Limit int
	// InFlight counts its calls that hold a permit, and Streams those of them that
	// have had an event.
	InFlight, Streams int
	// Baseline is its typical latency when it meets no queue, and Latency is its
	// typical latency now. A stream's is the time to its first event.
	Baseline, Latency time.Duration
	// Admitted and Rejected are totals, and never fall.
	Admitted, Rejected uint64
}

// RouteState is what a limiter makes of a route.
type RouteState uint8

// The states of a route.
const (
	Healthy  RouteState = iota // its calls are as quick as usual
	Troubled                   // they are slow or failing, but refusing some would not help
	Held                       // it is held to a limit
)

func (s RouteState) String() string { return check.NameOf([]string{"healthy", "troubled", "held"}, s) }

// MarshalText spells the state's name in lower case.
func (s RouteState) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// A Decision records that a route's state changed, and on what evidence.
type Decision struct {
	At time.Time
	// Key is the key of the gate that decided, if that is within a [Keyed].
	Key         string
	Route       string
	State       RouteState
	Explanation string
}
