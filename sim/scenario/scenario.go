// Package scenario reads the simulator's scenario files, and holds the built-in
// ones. A file gives a service, its gates, and phases in which things change:
//
//	version: 1
//	timeout: 1s
//	workers: 40
//	service: 25ms
//	phases:
//	  - {for: 10s, rate: 800/s}
//	  - {for: 30s, rate: 4k/s}
//	expect: {goodput: 95%, p99: 150ms}
//
// docs/simulator.md lists every setting.
package scenario

import (
	"cmp"
	"embed"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/sim"
)

// A File is a scenario with its gates and expectations.
type File struct {
	// Scenario can be given to [sim.Run]. The gate under test then stands in for
	// all the gates of each tier that has an adaptive one.
	sim.Scenario
	// Expect is what a run of the gates as written should achieve.
	Expect []Expectation

	gates [][]gate // of each tier
}

// Parse reads a scenario. Its errors give the line at fault.
func Parse(data []byte) (File, error) {
	var d document
	if err := spelling.Decode(data, &d); err != nil {
		return File{}, err
	}
	return d.file()
}

// Load reads the scenario file at path. Unless it names itself, it takes the file's name.
func Load(path string) (File, error) {
	var d document
	if err := spelling.Load(path, &d); err != nil {
		return File{}, err
	}
	f, err := d.file()
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	f.Name = cmp.Or(f.Name, oneLine(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))))
	return f, nil
}

// Of returns s with a limiter of the given settings at each tier that has no Gate.
func Of(s sim.Scenario, limiter adaptive.Config) File {
	if len(s.Tiers) == 0 {
		s.Tiers = []sim.Tier{{}}
	}
	f := File{Scenario: s, gates: make([][]gate, len(s.Tiers))}
	for i, t := range s.Tiers {
		if t.Gate == nil {
			f.gates[i] = []gate{{Adaptive: &limiter}}
		}
	}
	return f
}

//go:embed builtin/*.yaml
var builtin embed.FS

// Names lists the built-in scenarios in alphabetical order.
func Names() (names []string) {
	entries, _ := builtin.ReadDir("builtin") // it is embedded
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	return names
}

// Harmless reports whether a built-in or random scenario's name says that nothing
// in it should be shed.
func Harmless(name string) bool { return strings.HasPrefix(name, "healthy-") }

// Text returns the file of a built-in scenario.
func Text(name string) ([]byte, error) {
	names := Names()
	i, err := spelling.OneOf(name, names...)
	if err != nil {
		return nil, fmt.Errorf("unknown scenario %w", err)
	}
	return builtin.ReadFile("builtin/" + names[i] + ".yaml")
}

// Builtin returns a built-in scenario.
func Builtin(name string) (File, error) {
	text, err := Text(name)
	if err != nil {
		return File{}, err
	}
	f, err := Parse(text)
	f.Name = name
	return f, err
}

// A Limiter makes the gate that takes the place of one of a file's adaptive
// gates. It is given that gate's settings, with the simulator's Clock.
type Limiter func(adaptive.Config) (weir.Gate, error)

// AsWritten is the [Limiter] that changes nothing.
func AsWritten(c adaptive.Config) (weir.Gate, error) { return adaptive.New(c) }

// NoLimiter is the [Limiter] that admits everything. Gates of other kinds stay.
func NoLimiter(adaptive.Config) (weir.Gate, error) { return weir.Chain(), nil }

// With returns the [Limiter] that changes only the algorithm.
func With(algorithm adaptive.Algorithm) Limiter {
	return func(c adaptive.Config) (weir.Gate, error) {
		c.Algorithm = algorithm
		return adaptive.New(c)
	}
}

// Run plays the scenario, with limiter in place of each adaptive gate.
func (f File) Run(limiter Limiter, o sim.Options) (sim.Result, error) {
	s, first := f.Scenario, sim.NewGate(nil)
	s.Tiers = slices.Clone(s.Tiers)
	for i, gates := range f.gates {
		switch {
		case s.Tiers[i].Gate != nil:
		case first == nil: // left as the tier under test, whose limit the series follows
			first = chain(gates, limiter)
		default:
			s.Tiers[i].Gate = chain(gates, limiter)
		}
	}
	if first == nil {
		first = chain([]gate{{}}, limiter)
	}
	return sim.Run(s, first, o)
}

// Limiters returns the settings of the file's adaptive gates, outermost first.
func (f File) Limiters() (limiters []adaptive.Config) {
	for _, g := range slices.Concat(f.gates...) {
		if c, ok := g.limiter(); ok {
			limiters = append(limiters, c)
		}
	}
	return limiters
}
