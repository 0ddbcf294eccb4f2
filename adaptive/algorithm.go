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
// the limiter calls it under its own lock, so it must be quick. If it panics, the
// limit stays, and Stats gives [CausePanicked].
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

	// Admitted, Rejected and Served count the window's admissions, refusals and
	// successes. A call that had to wait counts as refused, even if it was admitted.
	Admitted, Rejected, Served int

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
	Spread float64
	// Overloads counts the cohort's calls that ended in weir.Overload, were
	// overdue when their callers gave up, or hung.
	Overloads int

	// A sample's company is the number in flight at its start plus that at its end.
	// These are the means of it, its square, and its product with log latency.
	company, companySquared, companyByLog float64
	// idle is the time with nothing in flight.
	idle time.Duration
	// servedMean is the mean latency of the successes that ended in the window.
	servedMean time.Duration
	// quick is the log latency of the quicker samples.
	quick float64
	// abandoned counts all calls that ended in overload. Their work may still be running.
	abandoned int
	// busy means that the server was short of cores.
	busy bool
	// patient means that calls wait as long as they must, and are not refused.
	patient bool
}

func (w Window) throughput() float64 { return float64(w.Served) / max(w.Length, 1).Seconds() }

func (w Window) offered() float64 { return float64(w.Admitted+w.Rejected) / max(w.Length, 1).Seconds() }

// A Decision is a controller's answer.
type Decision struct {
	// Limit is the number of calls to allow in flight. The limiter keeps it
	// within its bounds, and meets a fraction on average. +Inf is no limit.
	Limit float64
	// Cause says why, if the limit has moved.
	Cause weir.Cause
	// Baseline is the mean latency of calls that meet no queue, and Capacity the
	// calls a second that the backend can serve. They are for Stats, and may be
	// zero. A window lasts at least a baseline, or else a mean latency.
	Baseline time.Duration
	Capacity float64

	samples int           // the size to aim for in the next cohort
	skew    float64       // Baseline over the typical latency
	wakeAt  time.Duration // see watcher
	calm    float64       // a number in flight that lately met no queue
	unsure  bool          // Baseline may be far off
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
