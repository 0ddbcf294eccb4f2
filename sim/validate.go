package sim

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/internal/check"
)

// The limits on a scenario, far above real use, keep a run to minutes and its
// memory to hundreds of megabytes.
const (
	maxCalls    = 3e8 // counting retries, at each tier
	maxInFlight = 2e6
	maxRecorded = 5e5 // in flight, which is only found out on the way
	maxTiers    = 16
	maxFleet    = 10_000
	maxPhases   = 100_000 // counting repeats
	maxKinds    = 100     // of class or source in a phase
	maxLength   = 366 * 24 * time.Hour
)

// Validate returns an error that names the first invalid field or exceeded limit.
func (s Scenario) Validate() error {
	if len(s.Phases) == 0 {
		return errors.New("sim: Phases is empty")
	}
	errs := []error{
		check.Range("Timeout", s.Timeout, time.Microsecond, maxLength),
		check.Range("Retries", s.Retries, 0, 100),
		check.Optional("Backoff", s.Backoff, time.Microsecond, time.Hour),
		check.Range("Repeat", s.Repeat, 0, maxPhases/len(s.Phases)),
		check.Range("the number of Phases", len(s.Phases), 1, maxPhases),
		check.Range("the number of Tiers", len(s.Tiers), 0, maxTiers),
	}
	gates := 0
	for i, t := range s.Tiers {
		errs, gates = append(errs, within("Tiers", i, t.check())), gates+t.Fleet
	}
	errs = append(errs, check.Range("the Fleet of all tiers", gates, 0, maxFleet))
	for i, p := range s.Phases {
		errs = append(errs, within("Phases", i, p.check(len(s.tiers()))))
	}
	if err := check.First("sim", errs...); err != nil {
		return err
	}
	return check.First("sim", s.checkSize())
}

func within(list string, i int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s[%d].%w", list, i, err)
}

func (t Tier) check() error {
	switch {
	case t.Contention != 0 && !t.Sharing:
		return errors.New("Contention needs Sharing") //nolint:staticcheck // begins with a field's name
	case t.Blocking && t.Sharing:
		return errors.New("Blocking needs a pool, not Sharing") //nolint:staticcheck // begins with a field's name
	}
	return cmp.Or(check.Range("Fleet", t.Fleet, 0, maxFleet), check.Range("Contention", t.Contention, 0, 100))
}

func (p Phase) check(tiers int) error {
	err := cmp.Or(
		check.Range("Length", p.Length, time.Microsecond, maxLength),
		check.Range("Rate", p.Rate, 0, maxCalls),
		check.Range("RampTo", p.RampTo, 0, maxCalls),
		check.Range("Callers", p.Callers, 0, maxInFlight),
		check.Range("Think", p.Think, 0, maxLength),
		check.Range("Sources' length", len(p.Sources), 0, maxKinds),
		check.Range("Backends' length", len(p.Backends), tiers, tiers),
	)
	for i, s := range p.Sources {
		err = cmp.Or(err, within("Sources", i, cmp.Or(checkShare(s.Share), check.Range("Tenants", s.Tenants, 0, maxCalls))))
	}
	for i, b := range p.Backends {
		err = cmp.Or(err, within("Backends", i, b.check()))
	}
	return err
}

func (b Backend) check() error {
	err := cmp.Or(
		check.Range("Workers", b.Workers, min(len(b.Service), 1), maxInFlight),
		check.Range("Service's length", len(b.Service), 0, maxKinds),
		check.Range("Network", b.Network, 0, time.Hour),
		check.Range("ErrorShare", b.ErrorShare, 0, 1),
	)
	for i, c := range b.Service {
		err = cmp.Or(err, within("Service", i, cmp.Or(
			checkShare(c.Share), check.Range("Mean", c.Mean, time.Microsecond, time.Hour), check.Range("Sigma", c.Sigma, 0, 3))))
	}
	return err
}

func checkShare(share float64) error { return check.Range("Share", share, 1e-9, 1e9) }

// checkSize bounds the work and memory of a run, supposing the worst.
func (s Scenario) checkSize() error {
	var seconds, calls, inFlight float64
	tries, backoff := float64(1+s.Retries), cmp.Or(s.Backoff, defaultBackoff)
	for _, p := range s.Phases {
		rate, length := max(p.Rate, p.RampTo), p.Length.Seconds()
		inFlight = max(inFlight, float64(p.Callers)+rate*min(tries*(s.Timeout+backoff).Seconds(), length*float64(max(s.Repeat, 1))))
		rate += float64(p.Callers) / max(p.Think+min(p.idle(), backoff, s.Timeout), 1).Seconds()
		seconds, calls = seconds+length, calls+rate*length*tries*float64(len(s.tiers()))
	}
	switch repeat := float64(max(s.Repeat, 1)); {
	case seconds*repeat > maxLength.Seconds():
		return errors.New("the phases last longer than the limit of a year")
	case calls*repeat > maxCalls:
		return fmt.Errorf("the scenario could make %.3g calls, and the limit is %.0e: shorten it or lower its rate", calls*repeat, maxCalls)
	case inFlight > maxInFlight:
		return fmt.Errorf("%.3g calls could be in flight at once, and the limit is %.0e: lower the rate or the timeout", inFlight, maxInFlight)
	}
	return nil
}
