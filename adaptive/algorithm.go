package adaptive

import (
	"fmt"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// An Algorithm is an immutable recipe for finding a limit. One value may serve
// many limiters.
type Algorithm interface {
	// NewController returns the state for one limiter, or an error that names
	// an invalid setting.
	NewController() (Controller, error)
}

// A Controller finds one limiter's limit. It needs no lock, clock or goroutine:
// the limiter calls it under its own lock, so it must be quick. If it panics, the
// limit stays, and Stats gives [CausePanicked].
type Controller interface {
	// Update returns the limit that should follow w. The first call, before any
	// admission, has a Window that holds no measurements.
	Update(w Window) Decision
}

// A Decision is a controller's answer. Only Limit is required.
type Decision struct {
	// Limit is the number of calls to allow in flight, on all routes together. The
	// limiter keeps it within its bounds, and meets a fraction on average. +Inf is
	// no limit.
	Limit float64
	// Cause says why, if the limit has moved.
	Cause weir.Cause
	// Baseline is the mean latency of calls that meet no queue, and Capacity the
	// calls a second that the backend can serve. They are for Stats, and may be
	// zero. A cohort fills for at least a baseline, or else a mean latency.
	Baseline time.Duration
	Capacity float64

	// Groups are limits that each hold only some routes.
	Groups []Group
	// Routes has an element for each of the Window's Routes, or none.
	Routes []RouteDecision
	// Next asks for a Window after this long, even if no cohort has ended by then.
	Next time.Duration
	// Swamped, unless it is zero, is a further limit while calls report [weir.CPUSwamped].
	Swamped int
	// OnCall, if set, is told of every call that succeeds or meets overload, as it
	// ends. It returns a new Limit and Cause.
	OnCall func(Call) (limit float64, cause weir.Cause)
}

// A Group is a limit on the calls in flight for the routes that share a
// bottleneck. The limiter shares it among them by work: the route that has had
// the most is refused first, and the others may go a little over the limit.
type Group struct {
	// Limit and Cause are as in a [Decision]. Limit may be less than 1.
	Limit float64
	Cause weir.Cause
}

// A RouteDecision is the part of a [Decision] that is about one route.
type RouteDecision struct {
	// Group counts from 1 in the Decision's Groups. Zero is none.
	Group int
	// Cost is how long one of its calls holds a slot when it meets no queue.
	Cost time.Duration
	// Baseline is its typical latency when it meets no queue, or zero if that is unknown.
	Baseline time.Duration
	// Capacity is the calls a second that its bottleneck could serve if the route
	// had that to itself, or zero if that is unknown.
	Capacity float64
	// Evidence says why it is in a group or, if it is in none, what trouble it is in.
	// It is read under the limiter's lock.
	Evidence fmt.Stringer
}

// Fixed is a limit that does not adapt: a semaphore with a limiter's
// measurements, queue and fairness. It is never exceeded. A Target still lowers it.
type Fixed int

// NewController implements [Algorithm].
func (f Fixed) NewController() (Controller, error) {
	return f, check.Range("Fixed", int(f), 1, ceiling)
}

// Update implements [Controller].
func (f Fixed) Update(Window) Decision { return Decision{Limit: float64(f), Cause: "fixed"} }
