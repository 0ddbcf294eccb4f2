package sim

import (
	"time"

	"github.com/weir/weir"
)

// A Result is how one kind of gate fared in one run.
//
// Loss and Goodput are shares of the ideal: every call while the service can
// keep up, and its capacity while it cannot. Routes divide that capacity by
// max-min fairness: each is entitled to an equal part of the work of a full
// resource, or to what it asks if that is less.
type Result struct {
	// Ideal is how many calls could have been served. If none could, Loss and
	// Goodput have no meaning, and are zero.
	Ideal float64
	// Loss is the share of the ideal that was not served on time. A call is on
	// time if it took at most twice as long as on an idle service; a short call
	// may always wait for one mean latency, and a call of a Route for 25 ms. What
	// one route gets beyond its share does not make up for another's loss.
	Loss float64
	// RouteLoss is the mean of the routes' Loss. It weighs them equally, so that a
	// rare one cannot be starved unseen. With no routes it is Loss.
	RouteLoss float64
	// Goodput is the share of the ideal that was served before its timeout.
	Goodput float64
	// Start is the time on the gates' clock when the run began, and Length how long
	// calls kept arriving.
	Start  time.Time
	Length time.Duration
	// Calls counts calls, however many tries each had.
	Calls int
	// InFlight is the mean number of tries under way.
	InFlight float64
	Summary
	Effort
	// Phases lists the phases as they were played. Recorded calls have none.
	Phases []PhaseResult
	// Routes is empty if no call names a route.
	Routes []RouteResult
	// Resources are the scenario's or, if it has no Routes, each tier's backend.
	Resources []ResourceResult
	// Sources breaks the summary down by Source name, in order of appearance.
	Sources []SourceResult
	// Tiers has one element for each tier.
	Tiers []TierResult
	// Series is empty unless Options.Points asks for it.
	Series []Point
}

// A Summary counts users' tries by how they ended. One that a tier further in
// refuses counts as rejected.
type Summary struct {
	// Offered is the sum of the next four.
	Offered, Served, Rejected, TimedOut, Failed int
	// Late counts those served that were not on time.
	Late int
	// These are of served tries, as the caller saw them, waiting included.
	Mean, P50, P90, P99 time.Duration
}

// A SourceResult is the summary of one Source.
type SourceResult struct {
	Name string
	Summary
}

// A TierResult is what one tier's gates did.
type TierResult struct {
	Name              string
	Offered, Rejected int
	// Gates is the final state of each gate that is a [weir.Reporter].
	Gates []weir.Stats
	// Decisions are those of the first gate, oldest first. A gate keeps only its
	// latest, so a long run has them all only with Options.Points.
	Decisions []weir.Decision
}

// Effort is what users' tries took from the service, and how soon streams began.
type Effort struct {
	// Work is the time that they had on resources that can fill, and Wasted the
	// part of it that went to tries which were then not served.
	Work, Wasted time.Duration
	// FirstEvent is of the time from the start of a try to its first event.
	FirstEvent Percentiles
}

// Percentiles describe some durations, and are zero if there were none.
type Percentiles struct{ P50, P90, P99 time.Duration }

// A PhaseResult is when a phase was played, from the start of the run.
type PhaseResult struct {
	Name       string
	Start, End time.Duration
}

// A RouteResult is how users' calls to one route fared, with all the calls that
// were made for them. Its figures mean what those of a [Result] do.
type RouteResult struct {
	Name, Tier           string
	Ideal, Loss, Goodput float64
	Summary
	Effort
	// Nested counts the calls that other routes made to it, and NestedRejected
	// those of them that its gates refused.
	Nested, NestedRejected int
}

// A ResourceResult is how full a resource was.
type ResourceResult struct {
	Name string
	// Utilisation is the share of its workers' time that was in use, or zero if it
	// never fills.
	Utilisation float64
}
