package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/sim"
)

// A document is a file as it is written. With one tier, that tier's settings
// stand at the top. Each part checks itself as it is read, so that an error has
// the line of the value at fault, not of a phase that inherits it.
type document struct {
	Version     version
	Name, About string
	Timeout     time.Duration
	Retries     int
	Backoff     time.Duration
	Repeat      int
	traffic
	tier
	Tiers []namedTier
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

type traffic struct {
	Rate    float64
	Callers int
	Think   time.Duration
	Sources []sim.Source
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
	Name string
	tier
}

type phase struct {
	For    time.Duration
	RampTo *spelling.Rate
	traffic
	backend
	Tiers map[string]backend

	document *document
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
	}
	for i, t := range d.Tiers {
		if slices.ContainsFunc(d.Tiers[:i], func(other namedTier) bool { return other.Name == t.Name }) {
			return fmt.Errorf("two Tiers are called %.40q", t.Name)
		}
	}
	return d.checkStart()
}

// checkStart validates what the phases inherit, which they may yet complete.
func (d *document) checkStart() error {
	s, start := d.scenario(), d.start()
	p := start.phase()
	p.Length = time.Microsecond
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

func (p *phase) Validate() error {
	d := p.document
	switch {
	case d == nil:
		return errors.New("a phase is empty")
	case p.For == 0:
		return errors.New("say how long the phase lasts, as in for: 30s")
	case len(d.Tiers) > 0 && p.isSet():
		return errors.New("name the tier that changes, as in tiers: {" + d.Tiers[0].Name + ": {workers: 8}}")
	case len(d.Tiers) == 0 && len(p.Tiers) > 0:
		return errors.New("a phase can change Tiers only if the scenario lists them")
	}
	for _, name := range slices.Sorted(maps.Keys(p.Tiers)) {
		if !slices.ContainsFunc(d.Tiers, func(t namedTier) bool { return t.Name == name }) {
			return fmt.Errorf("none of the Tiers is called %.40q", name)
		}
	}
	s := d.scenario()
	s.Phases = []sim.Phase{p.phase()}
	for i, b := range s.Phases[0].Backends {
		if b.Workers > 0 && len(b.Service) == 0 {
			return fmt.Errorf("%s has Workers, so it needs the time that a call takes, as in service: 20ms", cmp.Or(s.Tiers[i].Name, "the backend"))
		}
	}
	return validate(s)
}

// enginePath matches the lists that lead to a field of a sim.Scenario.
var enginePath = regexp.MustCompile(`^sim: (\w+\[\d+\]\.)*`)

// validate has the engine check s, and words its error as for a file.
func validate(s sim.Scenario) error {
	if err := s.Validate(); err != nil {
		return errors.New(strings.Replace(enginePath.ReplaceAllString(err.Error(), ""), "Length", "For", 1))
	}
	return nil
}

func (t tier) isSet() bool {
	return t.backend.isSet() || t.Gates != nil || t.Fleet != 0 || t.Sharing || t.Contention != 0 || t.Blocking
}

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

// scenario returns all but the phases and gates.
func (d *document) scenario() sim.Scenario {
	s := sim.Scenario{Name: d.Name, About: strings.TrimSpace(d.About), Timeout: d.Timeout, Retries: d.Retries, Backoff: d.Backoff, Repeat: d.Repeat}
	for _, t := range d.tiers() {
		s.Tiers = append(s.Tiers, sim.Tier{Name: t.Name, Fleet: t.Fleet, Sharing: t.Sharing, Contention: t.Contention, Blocking: t.Blocking})
	}
	return s
}

// start returns what the first phase inherits.
func (d *document) start() phase {
	p := phase{traffic: d.traffic, backend: d.backend, Tiers: map[string]backend{}, document: d}
	for _, t := range d.Tiers {
		p.Tiers[t.Name] = t.backend
	}
	return p
}

// next returns what the following phase inherits: all but the length, ramp and stalls.
func (p phase) next() phase {
	if p.RampTo != nil {
		p.Rate = float64(*p.RampTo)
	}
	p.For, p.RampTo, p.Stalled, p.Tiers = 0, nil, false, maps.Clone(p.Tiers)
	for name, b := range p.Tiers {
		b.Stalled = false
		p.Tiers[name] = b
	}
	return p
}

func (p *phase) phase() sim.Phase {
	out := sim.Phase{Length: p.For, Rate: p.Rate, Callers: p.Callers, Think: p.Think}
	if p.RampTo != nil {
		out.RampTo = cmp.Or(float64(*p.RampTo), 1e-9) // to the engine, zero is no ramp
	}
	equal := !slices.ContainsFunc(p.Sources, func(s sim.Source) bool { return s.Share != 0 })
	for _, s := range p.Sources {
		if s.Name = cmp.Or(s.Name, s.Tenant, s.Priority.String()); equal {
			s.Share = 1
		}
		out.Sources = append(out.Sources, s)
	}
	for _, t := range p.document.Tiers {
		out.Backends = append(out.Backends, p.Tiers[t.Name].backend())
	}
	if len(out.Backends) == 0 {
		out.Backends = []sim.Backend{p.backend.backend()}
	}
	return out
}

func (d *document) file() (File, error) {
	f := File{Scenario: d.scenario(), Expect: d.Expect}
	for i, t := range d.tiers() {
		if f.gates = append(f.gates, t.Gates); !slices.ContainsFunc(t.Gates, gate.isLimiter) {
			f.Tiers[i].Gate = chain(t.Gates, nil)
		}
	}
	p := d.start()
	for i := range d.Phases {
		if d.Phases[i].Line == 0 {
			return File{}, fmt.Errorf("phase %d is empty", i+1)
		}
		if err := spelling.DecodeNode(&d.Phases[i], &p); err != nil {
			return File{}, err
		}
		f.Phases, p = append(f.Phases, p.phase()), p.next()
	}
	return f, cmp.Or(validate(f.Scenario), f.checkSense())
}

// checkSense refuses a valid scenario that cannot be what its author meant.
func (f File) checkSense() error {
	var calls, work bool
	sources := map[string]bool{"": true}
	for _, p := range f.Phases {
		calls = calls || p.Rate > 0 || p.RampTo > 0 || p.Callers > 0
		work = work || slices.ContainsFunc(p.Backends, func(b sim.Backend) bool { return b.Workers > 0 || b.Network > 0 })
		for _, s := range p.Sources {
			sources[s.Name] = true
		}
	}
	for _, e := range f.Expect {
		if !sources[e.Source] {
			return fmt.Errorf("expect: none of the sources is called %.40q", e.Source)
		}
	}
	switch {
	case !calls:
		return errors.New("no phase has any calls: give a rate or callers")
	case !work:
		return errors.New("calls take no time: give workers and service")
	}
	return nil
}
