// Package sim plays traffic against real gates in virtual time.
//
// A [Scenario] describes callers, the tiers of a service and perhaps its routes,
// and how they change. [Run] plays it against one kind of gate, as a sequence of
// discrete events on one core, and the same seed always gives the same [Result].
// The gates are the ones that run in production, on another [weir.Clock].
//
// The headline figure is loss: the share of the calls that the service could
// have served which were refused, timed out or late. Shedding too much and
// shedding too little both cost.
package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

const defaultBackoff = 100 * time.Millisecond

// A Scenario is traffic, and the service that it meets.
type Scenario struct {
	Name, About string
	// Timeout is how long a caller waits for each try. It is required. The work
	// of an abandoned call still runs.
	Timeout time.Duration
	// Retries is how many more times a caller tries after any kind of failure.
	Retries int
	// Backoff is the mean pause after a failure. The default is 100 ms.
	Backoff time.Duration
	// Tiers are services, each behind its own gates. Without Routes, every call
	// passes through them all in order. The default is one zero Tier.
	Tiers []Tier
	// Routes are the kinds of call, and take the place of the phases' Backends.
	// They work on Resources and call each other.
	Routes    []Route
	Resources []Resource
	// Drift makes the service times of each backend or resource wander, and Bursts
	// the rate of arrivals. Several variations multiply.
	Drift, Bursts []Variation
	// Phases follow each other in time, and are played Repeat times (at least once).
	Phases []Phase
	Repeat int
}

// A NewGate makes one gate that runs on the given clock.
type NewGate func(weir.Clock) (weir.Gate, error)

// NoGate admits everything.
func NoGate(weir.Clock) (weir.Gate, error) { return weir.Chain(), nil }

// A Tier is a backend behind gates. It does its own work for a call and then
// calls the next tier, whose refusals it sees as [weir.Overload]. In a scenario
// with Routes it has only a Name, Gate and Fleet.
type Tier struct {
	Name string
	// Gate makes this tier's gates. By default they are the kind under test.
	Gate NewGate
	// Fleet is the number of independent gates that share the backend.
	Fleet int
	// Sharing makes all calls share the workers, like cores. Otherwise they wait
	// for one in order of arrival, like a pool.
	Sharing bool
	// Contention slows shared workers as they fill: with n calls on c workers,
	// throughput is divided by 1 + Contention × (n/c − 1).
	Contention float64
	// Blocking keeps a pool's worker busy while the call is in later tiers.
	Blocking bool
}

// A Phase is a stretch of time. It stands alone: nothing carries over.
type Phase struct {
	// Name labels it in Result.Phases.
	Name   string
	Length time.Duration
	// Rate is Poisson arrivals a second, which do not slow down when the service
	// does. If RampTo is set, the rate moves steadily to it.
	Rate, RampTo float64
	// Callers each make one call at a time, pausing for a mean of Think between.
	Callers int
	Think   time.Duration
	// Sources says who the calls are from, and for which routes. By default they
	// are all ordinary.
	Sources []Source
	// Backends has one element for each tier, or none in a scenario with Routes.
	Backends []Backend
	// Resources says, by name, which resources are not in their usual condition.
	Resources map[string]Condition
}

// A Source is one part of the traffic.
type Source struct {
	// Name labels its line in Result.Sources. A source of a Route needs none.
	Name string
	// Route is what it calls. It is required in a scenario with Routes.
	Route string
	// Share is its part of the calls, relative to the other sources.
	Share    float64
	Priority weir.Priority
	// Tenant is also the request's Key. If Tenants is set, calls are spread
	// evenly over that many tenants whose names begin with Tenant.
	Tenant  string
	Tenants int
}

// A Backend is the state of a tier during a phase. One with no Service does no
// work, which models a client or gateway that only has gates.
type Backend struct {
	Workers int
	Service []Class
	// Network is latency that occupies no worker.
	Network time.Duration
	// Stalled freezes all work.
	Stalled bool
	// ErrorShare of calls fail whatever the load, and use no worker.
	ErrorShare float64
	ErrorKind  ErrorKind
}

// ErrorKind is how a call fails when load is not the cause.
type ErrorKind uint8

// The kinds of error.
const (
	QuickError ErrorKind = iota // it fails almost at once, like a 500
	Pushback                    // the same, but it looks like overload, like a 503
	Hang                        // it is never answered
	Impatient                   // its caller allows a tenth of the usual latency
)

var errorKindNames = []string{"error", "pushback", "hang", "impatient"}

func (k ErrorKind) String() string { return check.NameOf(errorKindNames, k) }

// UnmarshalText reads the name that String gives.
func (k *ErrorKind) UnmarshalText(text []byte) error { return check.ParseName(errorKindNames, text, k) }

// A Class is one kind of work.
type Class struct {
	// Share is its part of the calls, relative to the other classes.
	Share float64
	Mean  time.Duration
	// Sigma is the spread of a log-normal service time: 0 is constant, 0.4 is
	// usual, and at 1.4 the P99 is 25 times the median.
	Sigma float64
	// Exponential replaces the log-normal with the time of queueing theory.
	Exponential bool
}

func (s Scenario) allTiers() []Tier {
	if len(s.Tiers) == 0 {
		return []Tier{{}}
	}
	return s.Tiers
}

// Length is how long calls keep arriving.
func (s Scenario) Length() (length time.Duration) {
	for _, p := range s.Phases {
		length += p.Length
	}
	return length * time.Duration(max(s.Repeat, 1))
}

func (b Backend) mean() time.Duration { return time.Duration(math.Round(moments(b.Service).mean)) }

// A spread is the mean and variance of a time, in nanoseconds.
type spread struct{ mean, variance float64 }

func moments(classes []Class) spread {
	var sum, squares, shares float64
	for _, c := range classes {
		mean, excess := float64(c.Mean), math.Exp(c.Sigma*c.Sigma)
		if c.Exponential {
			excess = 2
		}
		sum, squares, shares = sum+c.Share*mean, squares+c.Share*mean*mean*excess, shares+c.Share
	}
	shares = cmp.Or(shares, 1)
	return spread{sum / shares, max(squares/shares-sum*sum/shares/shares, 0)}
}

// Draw returns one service time.
func (c Class) Draw(rng *rand.Rand) time.Duration {
	if c.Exponential {
		return time.Duration(float64(c.Mean) * rng.ExpFloat64())
	}
	return time.Duration(float64(c.Mean) * math.Exp(c.Sigma*(rng.NormFloat64()-c.Sigma/2)))
}

// drawFrom returns one service time from a mix of classes, or zero from none.
func drawFrom(rng *rand.Rand, classes []Class) time.Duration {
	switch len(classes) {
	case 0:
		return 0
	case 1:
		return classes[0].Draw(rng)
	}
	var total float64
	for i := range classes {
		total += classes[i].Share
	}
	i, left := 0, rng.Float64()*total
	for ; i < len(classes)-1 && left >= classes[i].Share; i++ {
		left -= classes[i].Share
	}
	return classes[i].Draw(rng)
}
