package breaker

import (
	"cmp"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// Config configures a [Breaker]. The zero Config opens when half of at least
// 10 calls in 10 seconds fail, or 10 in a row where calls are rarer than that.
// It tries again after 5 seconds.
type Config struct {
	// FailureShare is the share of calls that must fail for the breaker to
	// open: above 0, up to 1. The default is 0.5.
	FailureShare float64
	// MinCalls is how many calls must have ended within Window before the share
	// means anything. While fewer have, this many failures in a row open the
	// breaker, however far apart. From 1 to a billion; the default is 10.
	MinCalls int
	// Window is how long an outcome counts towards the share: 10 ms to an hour.
	// It rolls on in tenths. The default is 10 s.
	Window time.Duration
	// OpenFor is how long the breaker stays open before it lets probes through,
	// and how long a probe may hold its place: 1 ms to a day. The default is 5 s.
	OpenFor time.Duration
	// Probes is how many trial calls may run at once, and how many must succeed
	// for the breaker to close: 1 to 1,000. The default is 3.
	Probes int
	// SlowCall makes a success that took longer count as a failure: up to a day.
	// A stream is timed to its first event. By default no call is too slow.
	SlowCall time.Duration
	// Force overrides the breaker's judgement. The default is Auto.
	Force Override
	// OnChange is told of each change of state. It runs on the goroutine whose
	// call caused the change, with no lock held, so its runs can overlap.
	OnChange func(from, to State)
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c Config) withDefaults() (Config, error) {
	const day = 24 * time.Hour
	c.FailureShare = cmp.Or(c.FailureShare, 0.5)
	c.MinCalls = cmp.Or(c.MinCalls, 10)
	c.Window = cmp.Or(c.Window, 10*time.Second)
	c.OpenFor = cmp.Or(c.OpenFor, 5*time.Second)
	c.Probes = cmp.Or(c.Probes, 3)
	return c, check.First("breaker",
		check.Range("FailureShare", c.FailureShare, 0, 1),
		check.Range("MinCalls", c.MinCalls, 1, 1e9),
		check.Range("Window", c.Window, 10*time.Millisecond, time.Hour),
		check.Range("OpenFor", c.OpenFor, time.Millisecond, day),
		check.Range("Probes", c.Probes, 1, 1000),
		check.Range("SlowCall", c.SlowCall, 0, day),
		check.Range("Force", c.Force, Auto, ForceClosed),
	)
}

// State is whether a breaker lets calls through.
type State string

// The states.
const (
	Closed   State = "closed"    // calls pass
	HalfOpen State = "half_open" // only probes pass
	Open     State = "open"      // nothing passes
)

// An Override is an operator's order to a breaker.
type Override uint8

// The overrides.
const (
	Auto        Override = iota // go by the outcomes of calls
	ForceOpen                   // refuse every call
	ForceClosed                 // admit every call
)

var overrideNames = []string{"auto", "open", "closed"}

func (o Override) String() string { return check.NameOf(overrideNames, o) }

// MarshalText spells the override as auto, open or closed.
func (o Override) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads auto, open or closed, in any letter case.
func (o *Override) UnmarshalText(text []byte) error { return check.ParseName(overrideNames, text, o) }
