// Package sim plays traffic against real gates in virtual time.
//
// A [Scenario] describes callers and the tiers of a service, and how both
// change. [Run] plays it against one kind of gate, as a sequence of discrete
// events on one core, and the same seed always gives the same [Result]. The
// gates are the ones that run in production, on another [weir.Clock].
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
	// Tiers are the services that a call passes through, in order. The default
	// is one zero Tier.
	Tiers []Tier
	// Phases follow each other in time, and are played Repeat times (at least once).
	Phases []Phase
	Repeat int
}

// A NewGate makes one gate that runs on the given clock.
type NewGate func(weir.Clock) (weir.Gate, error)

// NoGate admits everything.
func NoGate(weir.Clock) (weir.Gate, error) { return weir.Chain(), nil }

// A Tier is a backend behind gates. It does its own work for a call and then
// calls the next tier, whose refusals it sees as [weir.Overload].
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
	Length time.Duration
	// Rate is Poisson arrivals a second, which do not slow down when the service
	// does. If RampTo is set, the rate moves steadily to it.
	Rate, RampTo float64
	// Callers each make one call at a time, pausing for a mean of Think between.
	Callers int
	Think   time.Duration
	// Sources says who the calls are from. By default they are all ordinary.
	Sources []Source
	// Backends has one element for each tier.
	Backends []Backend
}

// A Source is one part of the traffic.
type Source struct {
	// Name labels its line in Result.Sources.
	Name string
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
	// ErrorShare of calls fail almost at once, whatever the load.
	ErrorShare float64
}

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

func (s Scenario) tiers() []Tier {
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

// idle is the mean latency of a call that meets no queue.
func (p *Phase) idle() (idle time.Duration) {
	for _, b := range p.Backends {
		idle += b.Network + b.mean()
	}
	return idle
}

// capacity is the most calls a second that the tiers can finish.
func (p *Phase) capacity(tiers []Tier) float64 {
	capacity, later := math.Inf(1), time.Duration(0)
	for i := len(tiers) - 1; i >= 0; i-- {
		b := p.Backends[i]
		held := b.mean()
		if tiers[i].Blocking {
			held += later
		}
		if b.Stalled {
			return 0
		} else if len(b.Service) > 0 {
			capacity = min(capacity, float64(b.Workers)/held.Seconds())
		}
		later += b.Network + b.mean()
	}
	return capacity
}

func (b Backend) mean() time.Duration {
	var sum, shares float64
	for _, c := range b.Service {
		sum, shares = sum+c.Share*float64(c.Mean), shares+c.Share
	}
	return time.Duration(math.Round(sum / cmp.Or(shares, 1)))
}

// Draw returns one service time.
func (c Class) Draw(rng *rand.Rand) time.Duration {
	if c.Exponential {
		return time.Duration(float64(c.Mean) * rng.ExpFloat64())
	}
	return time.Duration(float64(c.Mean) * math.Exp(c.Sigma*(rng.NormFloat64()-c.Sigma/2)))
}

// pick draws the index of one of items, in proportion to its share.
func pick[T any](rng *rand.Rand, items []T, share func(*T) float64) int {
	if len(items) == 1 {
		return 0
	}
	var total float64
	for i := range items {
		total += share(&items[i])
	}
	left := rng.Float64() * total
	for i := range items {
		if left -= share(&items[i]); left < 0 {
			return i
		}
	}
	return len(items) - 1
}
