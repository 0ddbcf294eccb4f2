package adaptive

import (
	"math"
	"time"

	"github.com/weir/weir"
)

// A Window is all that a [Controller] is told.
//
// Its first fields sum up a cohort: calls on all routes that were admitted under
// the present limit, judged once 95% of them have ended. The rest count at their
// age so far. So a controller sees the effect of a decision before it makes the
// next, and a slow call weighs as much as a fast one. In a Window that a Decision's
// Next asked for, they are zero from Length to Overloads, except for Limit.
type Window struct {
	// End is the time since the Unix epoch, on which a fleet roughly agrees.
	End time.Duration
	// Length is the time since the last cohort was judged.
	Length time.Duration
	// Limit is the limit in force: the last Decision's, within the limiter's bounds.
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

	// Routes has what is known of each route, in order of first call. They are the
	// limiter's own records: read them only during Update, and change nothing.
	Routes []*Route
	// Backpressure reports that calls wait for as long as they must.
	Backpressure bool
	// CPU is the state of the cores as the last call found it, and Cores their number.
	CPU   weir.CPU
	Cores int
}

// A Route is the record of the calls that have one [weir.Request] Route.
type Route struct {
	Name string
	// InFlight counts its calls that hold a permit, and Streams those of them that
	// have had an event. Calls that are stuck are left out.
	InFlight, Streams int
	// Admitted, Rejected and Ended are totals since the limiter was made. Nested
	// counts the admitted calls that were marked so, and Overloads the calls that
	// ended in overload.
	Admitted, Rejected, Ended, Nested, Overloads int
	// Busy is the total time that its calls have spent in flight. It may overflow,
	// but the difference of two readings is right.
	Busy time.Duration
	// Calls is the latency of its calls, which for a stream is the time to its first
	// event. Gaps is the time between later events.
	Calls, Gaps Series
}

// A Series is one measure of a route's latency.
type Series struct {
	// Served is the total of successes.
	Served int
	// Mean is the mean latency of the last few dozen, and Log their mean natural
	// logarithm in nanoseconds.
	Mean time.Duration
	Log  float64
	// Recent is a sample of a few hundred calls in order of Start. It has every call
	// while few are in flight, and otherwise reaches back for several latencies.
	Recent []Call

	dropped int // the calls that have left Recent
}

// A Call is the record of one call.
type Call struct {
	// Start is when it was admitted, or for a gap when that ended.
	Start time.Duration
	// Took is its latency, or zero while it is running.
	Took time.Duration
	// InFlight is the number in flight on its route at its Start, itself included.
	// For a Decision's OnCall it is the number on all routes at its end.
	InFlight int32
	// Outcome is how it ended.
	Outcome weir.Outcome
}

const (
	// Recent holds from keptCalls to half as many again, which is enough to tell a
	// tenth more latency even under a heavy tail.
	keptCalls = 512
	// recentMemory calls make Mean and Log steady, yet they follow a growing queue.
	recentMemory = 32
)

// record adds c to the sample, and returns a number by which find knows it.
func (s *Series) record(c Call) int {
	if over := len(s.Recent) - keptCalls; over >= keptCalls/2 {
		s.Recent, s.dropped = s.Recent[:copy(s.Recent, s.Recent[over:])], s.dropped+over
	}
	s.Recent = append(s.Recent, c)
	return s.dropped + len(s.Recent)
}

// find returns the call that record gave a number, or nil if it has left the sample.
func (s *Series) find(number int) *Call {
	if number <= s.dropped {
		return nil
	}
	return &s.Recent[number-s.dropped-1]
}

func (s *Series) serve(took time.Duration, log float64) {
	weight := 1.0 / recentMemory
	if s.Served++; s.Served < recentMemory {
		weight = 1 / float64(s.Served)
	}
	s.Mean += scale(took-s.Mean, weight)
	s.Log += (log - s.Log) * weight
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func clamp[T float64 | time.Duration](x, low, high T) T { return max(min(x, high), low) }

// latest is the geometric mean of recent latencies, or zero if there are none.
func (s *Series) latest() time.Duration {
	if s.Served == 0 {
		return 0
	}
	return time.Duration(math.Exp(s.Log))
}
