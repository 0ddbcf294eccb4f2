package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/sim"
)

// The limits on a file, beyond those of the engine.
const (
	maxGates    = 16     // in a tier
	maxAllGates = 20_000 // counting each member of a fleet
	// maxSettings counts what every phase holds or inherits, since each stands alone once read.
	maxSettings = 2e6
)

// A document is a file as it is written. With one tier, that tier's settings
// stand at the top. Each part checks itself as it is read, so that an error has
// the line of the value at fault, not of a phase that inherits it.
type document struct {
	Version       version
	Name          label
	About         string
	Timeout       time.Duration
	Retries       int
	Backoff       time.Duration
	Repeat        int
	Drift, Bursts []sim.Variation
	traffic
	tier
	Tiers     []namedTier
	Resources []resource
	Routes    []route
	// Phases are read last, each on top of the one before.
	Phases []yaml.Node
	Expect []Expectation
}

type version bool

func (v *version) UnmarshalText(text []byte) error {
	if *v = string(text) == "1"; !*v {
		return fmt.Errorf("this weir reads version 1, not %.20q", text)
	}
	return nil
}

type tier struct {
	Gates      []gate
	Fleet      int
	Sharing    bool
	Contention float64
	Blocking   bool
	backend
}

type namedTier struct {
	Name label
	tier
}

func (d *document) Validate() error {
	switch {
	case !bool(d.Version):
		return errors.New("a scenario starts with the line version: 1")
	case d.Timeout == 0:
		return errors.New("say how long callers wait, as in timeout: 1s")
	case len(d.Phases) == 0:
		return errors.New("list at least one phase, as in phases: [{for: 30s, rate: 500/s}]")
	case len(d.Tiers) > 0 && d.isSet():
		return errors.New("with Tiers, settings such as workers, service and gates go in a tier, not at the top")
	case len(d.Resources) > 0 && len(d.Routes) == 0:
		return errors.New("list the routes that use these Resources")
	}
	if err := d.checkStart(); err != nil {
		return err
	}
	gates := 0
	for i, t := range d.tiers() {
		switch gates += max(t.Fleet, 1) * len(t.Gates); {
		case d.hasTier(t.Name, i):
			return fmt.Errorf("two Tiers are called %.40q", t.Name)
		case gates > maxAllGates:
			return fmt.Errorf("the Gates of every member of every fleet come to over the limit of %d", maxAllGates)
		}
	}
	return nil
}

// hasTier reports whether one of the first n tiers has the name.
func (d *document) hasTier(name label, n int) bool {
	return slices.ContainsFunc(d.Tiers[:n], func(t namedTier) bool { return t.Name == name })
}

// checkStart validates what the phases inherit, which they may yet complete.
func (d *document) checkStart() error {
	for i, t := range d.tiers() {
		where := "Routes"
		if len(d.Tiers) > 0 {
			where = fmt.Sprintf("Tiers[%d]", i)
		}
		switch {
		case len(t.Gates) > maxGates:
			return fmt.Errorf("there are %d Gates, and the limit for a tier is %d", len(t.Gates), maxGates)
		case len(d.Routes) > 0 && t.works():
			return fmt.Errorf("%s: in a scenario with routes, workers and sharing belong to resources, and service to routes", where)
		}
	}
	s, start := d.scenario(), d.start()
	p := start.phase()
	if p.Length = time.Microsecond; len(d.Routes) > 0 && len(p.Sources) == 0 {
		p.Rate, p.Callers = 0, 0
	}
	for i := range p.Backends {
		p.Backends[i].Workers = cmp.Or(p.Backends[i].Workers, 1)
	}
	s.Phases = []sim.Phase{p}
	return validate(s)
}

func (t namedTier) Validate() error {
	if t.Name == "" {
		return errors.New("a tier needs a name")
	}
	return (&document{Timeout: time.Second, tier: t.tier}).checkStart()
}

// enginePath matches the lists of a sim.Scenario that a file does not have in the same form.
var enginePath = regexp.MustCompile(`^sim: ((Phases|Tiers)\[\d+\]\.(\w+\[\d+\]\.)*)?`)

// validate has the engine check s, and words its error as for a file.
func validate(s sim.Scenario) error {
	if err := s.Validate(); err != nil {
		return errors.New(strings.Replace(enginePath.ReplaceAllString(err.Error(), ""), "Length is", "For is", 1))
	}
	return nil
}

// works reports whether the tier has any setting of a backend.
func (t tier) works() bool { return t.backend.isSet() || t.Sharing || t.Contention != 0 || t.Blocking }

func (t tier) isSet() bool { return t.works() || t.Gates != nil || t.Fleet != 0 }

// tiers gives a tier that lists no gates the default one.
func (d *document) tiers() []namedTier {
	tiers := slices.Clone(d.Tiers)
	if len(tiers) == 0 {
		tiers = []namedTier{{tier: d.tier}}
	}
	for i := range tiers {
		if tiers[i].Gates == nil {
			tiers[i].Gates = []gate{{}}
		}
	}
	return tiers
}

// scenario returns all but the words, phases and gates.
func (d *document) scenario() sim.Scenario {
	s := sim.Scenario{Timeout: d.Timeout, Retries: d.Retries, Backoff: d.Backoff, Repeat: d.Repeat, Drift: d.Drift, Bursts: d.Bursts}
	for _, t := range d.tiers() {
		s.Tiers = append(s.Tiers, sim.Tier{Name: string(t.Name), Fleet: t.Fleet, Sharing: t.Sharing, Contention: t.Contention, Blocking: t.Blocking})
	}
	for _, r := range d.Resources {
		s.Resources = append(s.Resources, sim.Resource{Name: string(r.Name), Workers: r.Workers, Sharing: r.Sharing, Contention: r.Contention})
	}
	for _, r := range d.Routes {
		s.Routes = append(s.Routes, r.route())
	}
	return s
}

func (d *document) file() (File, error) {
	f := File{Scenario: d.scenario()}
	f.Name, f.About = string(d.Name), oneLine(d.About)
	for i, t := range d.tiers() {
		if f.gates = append(f.gates, t.Gates); !slices.ContainsFunc(t.Gates, gate.isLimiter) {
			f.Tiers[i].Gate = chain(t.Gates, nil)
		}
	}
	p, settings, always := d.start(), 0, len(f.Resources)
	for _, r := range f.Routes {
		for _, s := range r.Steps {
			always += 1 + len(s.Service) + len(s.Stream.Lead)
		}
	}
	for i := range d.Phases {
		if d.Phases[i].Line == 0 || d.Phases[i].ShortTag() == "!!null" {
			return File{}, fmt.Errorf("phase %d is empty", i+1)
		}
		if err := spelling.DecodeNode(&d.Phases[i], &p); err != nil {
			return File{}, err
		}
		f.Phases, p = append(f.Phases, p.phase()), p.next()
		settings += always + len(f.Phases[i].Sources)
		for _, b := range f.Phases[i].Backends {
			settings += len(b.Service)
		}
		if settings > maxSettings {
			return File{}, fmt.Errorf("line %d: the phases so far, times the routes, sources and service times that each has, are over the limit of %.0f", d.Phases[i].Line, maxSettings)
		}
	}
	for _, e := range d.Expect {
		e.Source, e.Route = oneLine(e.Source), oneLine(e.Route)
		f.Expect = append(f.Expect, e)
	}
	return f, cmp.Or(validate(f.Scenario), f.checkSense())
}

// checkSense refuses a valid scenario that cannot be what its author meant.
func (f File) checkSense() error {
	calls, work := false, len(f.Routes) > 0
	sources, routes := map[string]bool{"": true}, map[string]bool{"": true}
	for _, p := range f.Phases {
		calls = calls || p.Rate > 0 || p.RampTo > 0 || p.Callers > 0
		work = work || slices.ContainsFunc(p.Backends, func(b sim.Backend) bool { return b.Workers > 0 || b.Network > 0 })
		for _, s := range p.Sources {
			sources[s.Name], routes[s.Route] = true, true
		}
	}
	switch {
	case !calls:
		return errors.New("no phase has any calls: give a rate or callers")
	case !work:
		return errors.New("calls take no time: give workers and service")
	}
	for _, e := range f.Expect {
		switch {
		case !sources[e.Source]:
			return fmt.Errorf("expect: none of the sources is called %.40q", e.Source)
		case !routes[e.Route]:
			return fmt.Errorf("expect: users call no route named %.40q", e.Route)
		}
	}
	return nil
}
