package adaptive

import (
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
// the limiter calls it under its own lock, so it must be quick.
type Controller interface {
	// Update returns the limit that should follow w. The first call, before any
	// admission, has a Window that holds only the time and the highest limit.
	Update(w Window) Decision
}

// A Window is what a limiter measured since the window before.
//
// Its latencies are those of a cohort: calls that were admitted under the
// present limit, judged once 95% of them have ended. The rest count at their
// age so far. So a controller sees the effect of a decision before it makes the
// next, and a slow call weighs as much as a fast one.
type Window struct {
	// End is the time since the Unix epoch, on which a fleet roughly agrees.
	End time.Duration
	// Length is how long the window lasted.
	Length time.Duration
	// Limit is the limit in force: the last Decision's, within the limiter's
	// bounds and under any cap from its Target.
	Limit float64

	// Admitted, Refused and Served count the window's admissions, refusals and
	// successes. A call that has to wait counts as refused, and again when admitted.
	Admitted, Refused, Served int

	// InFlight is the mean number in flight as the cohort's calls were admitted,
	// themselves included, and Peak is the highest.
	InFlight, Peak float64
	// Samples counts the cohort's calls that succeeded or are still running.
	// If it is zero, so are Mean, Typical and Spread.
	Samples int
	// Mean is their mean latency, and Typical the geometric mean, which a few
	// slow calls hardly move.
	Mean, Typical time.Duration
	// Spread is the standard deviation of the logarithms of their latencies.
	Spread     float64
	Coupling   float64
	ServedMean time.Duration
	// Overloads counts the cohort's calls that ended in weir.Overload, or were
	// overdue when their callers gave up.
	Overloads int

	// Alarm is set when overdue calls interrupt a window. Then only it, End and
	// Limit are filled in, and the window goes on unless the limit changes.
	Alarm Alarm
}

// An Alarm reports that most calls are overdue. It needs none of them to end,
// so it is raised when a backend hangs, too.
type Alarm struct {
	// Streak rises by one for each overdue call, in order of admission, and
	// falls by two for each that was not. It is zero if there is no alarm.
	Streak int
	Share float64
	// InFlight is the number of calls in flight now.
	InFlight float64
	// Offered and Throughput are calls a second, arriving and succeeding, since
	// the first call of the streak was admitted.
	Offered, Throughput float64
}

// A Decision is a controller's answer. Only Limit and Cause are needed.
type Decision struct {
	// Limit is the number of calls to allow in flight. The limiter keeps it
	// within its bounds, and meets a fraction on average. +Inf is no limit.
	Limit float64
	// Cause says why, if the limit has moved.
	Cause weir.Cause

	// Samples is the size to aim for in the next cohort. The default is 20.
	Samples int
	// Baseline is the mean latency of calls that meet no queue, if known. It sets
	// the length of windows, and a call that takes twice as long is overdue.
	Baseline time.Duration
	// Patience is the streak of overdue calls that raises an [Alarm], and then
	// another with each further call. Zero asks for no alarms.
	Patience int
	// Wake is a time at which to be consulted.
	Wake time.Duration
	// Capacity is the calls a second that the backend can serve, if known.
	Capacity float64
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
