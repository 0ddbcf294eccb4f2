package degrade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/internal/check"
)

// Config configures a [Controller]. Features is required.
type Config struct {
	// Gate is the gate whose water level is followed, usually the service's
	// concurrency limiter. With none, only failures and operators turn features off.
	Gate weir.Reporter `yaml:"-"`
	// Features holds the optional features by name: 1 to 1,000.
	Features map[string]FeatureConfig
	// RecoverAfter is how long the gate must be safe before each rank comes back,
	// once traffic has fallen: 100 ms to an hour. While it has not, a rank is
	// tried after 12 times as long, and twice as long again after each relapse.
	// The default is 5 s.
	RecoverAfter time.Duration
	// ForceLevel holds the level, whatever the gate reports. The default is Auto.
	ForceLevel Level
	// OnChange is told of each change, in order, on the controller's goroutine.
	// It should be quick, and must not call Close.
	OnChange func(Change)
}

// FeatureConfig configures a [Feature]. The zero value is one that goes first.
type FeatureConfig struct {
	// OffAt is the level that the feature's loss amounts to: Warning, which is the
	// default, Error or Critical. Features go off in that order. Those at Warning
	// go once the gate is busy, and the others only while it sheds.
	OffAt Level
	// Rank orders the features of one level: the lowest go off first and come back
	// last, and equals move together.
	Rank int
	// Force holds the feature on or off. The default is Auto.
	Force Override
	// Breaker says which share of failures turns the feature off, and for how long.
	// Its OnChange is not used.
	Breaker breaker.Config
}

func (c Config) withDefaults() (Config, error) {
	c.RecoverAfter = cmp.Or(c.RecoverAfter, 5*time.Second)
	errs := []error{
		check.Range("the number of Features", len(c.Features), 1, 1000),
		check.Range("RecoverAfter", c.RecoverAfter, tick, time.Hour),
		check.Range("ForceLevel", c.ForceLevel, Auto, Critical),
	}
	c.Features = maps.Clone(c.Features)
	for _, name := range slices.Sorted(maps.Keys(c.Features)) {
		f := c.Features[name]
		f.OffAt = cmp.Or(f.OffAt, Warning)
		c.Features[name] = f
		_, err := breaker.New(f.Breaker)
		if name == "" {
			err = errors.New("it needs a name")
		}
		if err := cmp.Or(err, check.Range("OffAt", f.OffAt, Warning, Critical), check.Range("Force", f.Force, Auto, ForceOff)); err != nil {
			errs = append(errs, fmt.Errorf("feature %.40q: %w", name, err))
		}
	}
	return c, check.First("degrade", errs...)
}

// Auto leaves a ForceLevel or a feature's Force to the controller.
const Auto = 0

// Level is how degraded a service is.
type Level uint8

// The levels. The controller is at the highest OffAt of the features that load
// has turned off, or at Critical if the gate sheds with all of them off.
const (
	Normal Level = iota + 1
	Warning
	Error
	Critical
)

var levelNames = []string{"auto", "normal", "warning", "error", "critical"}

func (l Level) String() string { return check.NameOf(levelNames, l) }

// MarshalText spells the level's name in lower case.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads a level's name in any letter case.
func (l *Level) UnmarshalText(text []byte) error { return check.ParseName(levelNames, text, l) }

// An Override is an operator's order about one feature.
type Override uint8

// The overrides.
const (
	ForceOn  Override = iota + 1 // on, whatever happens
	ForceOff                     // off until further notice
)

var overrideNames = []string{"auto", "on", "off"}

func (o Override) String() string { return check.NameOf(overrideNames, o) }

// MarshalText spells the override as auto, on or off.
func (o Override) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads auto, on or off, in any letter case.
func (o *Override) UnmarshalText(text []byte) error { return check.ParseName(overrideNames, text, o) }
