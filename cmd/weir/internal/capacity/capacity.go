// Package capacity measures how many calls a second an HTTP service can take, by
// raising open-loop load in steps, and describes the service to the simulator.
//
// The limit level is the most calls a second that succeed. It is sought with
// evenly spaced calls, which makes the knee sharp. The safe level is a load at
// which calls that arrive at random, as real ones do, hardly wait.
package capacity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	vegeta "github.com/tsenart/vegeta/v12/lib"

	"github.com/weir/weir/internal/check"
)

const (
	// Load grows by boldGrowth while the service keeps up, and from carefulGrowth
	// once it has not. A service that collapses has its edge found to within fineGrowth.
	boldGrowth, carefulGrowth, fineGrowth = 2, 1.1, 1.05
	// The search ends after maxStalls steps in a row that serve less than minGain
	// more. One alone could be a hiccup.
	maxStalls, minGain = 2, 1.03
	// A service keeps up if it serves keptUp of the calls that it would at low load.
	keptUp = 0.95
	// It has collapsed if it serves under collapse of its best.
	collapse = 0.85
	// The safe level is first tried at safeShare of the limit, which leaves room for
	// bursts, and lowered by safeRetreat at most safeTries times.
	safeShare, safeRetreat, safeTries = 0.8, 0.75, 5
	// maxSteps ends a search that noise would keep going.
	maxSteps = 60
	// The idle step aims for idleCalls, and may spend idleSteps steps' time on fewIdleCalls.
	idleCalls, fewIdleCalls, idleSteps = 200, 10, 10
)

// Config says what to load, and how hard at most.
type Config struct {
	URL    string
	Method string // GET by default
	Header http.Header
	Body   []byte
	// MaxRate is the most calls a second that are ever sent.
	MaxRate float64
	// Step is the least time that each load is held.
	Step time.Duration
	// Timeout is how long a call may take.
	Timeout time.Duration
	// Transport replaces the one that is made for the test.
	Transport http.RoundTripper
	// Observe, if set, is told of each step as it ends.
	Observe func(Step)
}

// An Ending is why the load stopped rising.
type Ending string

// After any ending but the knee, the service can take more than the limit level.
const (
	Knee      Ending = "knee"      // the service could serve no more
	MaxRate   Ending = "max_rate"  // Config.MaxRate was reached
	Generator Ending = "generator" // this machine could send no more
)

// A Result is what was learned of a service.
type Result struct {
	// Safe and Limit are the two levels, in calls a second. Safe is zero if no
	// load was found at which the service stays quick.
	Safe, Limit float64
	Ending      Ending
	// Steps begins with the idle one.
	Steps   []Step
	Timeout time.Duration
}

func (c Config) check() error {
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return fmt.Errorf("want a URL such as http://localhost:8080/path, not %.80q", c.URL)
	}
	return cmp.Or(check.Range("MaxRate", c.MaxRate, 0.1, 1e6), check.Range("Step", c.Step, 100*time.Millisecond, time.Hour),
		check.Range("Timeout", c.Timeout, time.Millisecond, time.Hour))
}

// Measure loads the service until it finds the two levels.
func Measure(ctx context.Context, c Config) (*Result, error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	t, done := newTest(c, &Result{Timeout: c.Timeout})
	defer done()
	for _, part := range []func(context.Context) error{t.measureIdle, t.findLimit, t.findSafe} {
		if err := part(ctx); err != nil {
			return nil, err
		}
	}
	return t.Result, nil
}

type test struct {
	Config
	Result *Result
	target vegeta.Target
}

// newTest returns one that adds to r, and a function that closes its connections.
func newTest(c Config, r *Result) (t *test, done func()) {
	done = func() {}
	if c.Transport == nil {
		transport := http.DefaultTransport.(*http.Transport).Clone()
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = maxInFlight, maxInFlight
		c.Transport, done = transport, transport.CloseIdleConnections
	}
	return &test{c, r, vegeta.Target{Method: cmp.Or(c.Method, http.MethodGet), URL: c.URL, Header: c.Header, Body: c.Body}}, done
}

func (t *test) record(s Step) {
	if t.Result.Steps = append(t.Result.Steps, s); t.Observe != nil {
		t.Observe(s)
	}
}

// measureIdle makes one call at a time.
func (t *test) measureIdle(ctx context.Context) error {
	rate := min(t.MaxRate, idleCalls/t.Step.Seconds())
	s, err := t.load(ctx, plan{rate: rate, length: idleSteps * t.Step, serial: true, enough: t.Step})
	if err != nil {
		return err
	}
	if s.Failed > 0.5 {
		return fmt.Errorf("most calls fail even one at a time: %s", s.Error)
	}
	s.Verdict = Idle
	t.record(s)
	return nil
}

func (t *test) findLimit(ctx context.Context) error {
	r := t.Result
	// One at a time, the service has just served this many.
	best, growth := max(r.Steps[0].Goodput, 1/t.Timeout.Seconds()), float64(boldGrowth)
	r.Ending = Knee
	for stalls := 0; stalls < maxStalls; {
		if len(r.Steps) == maxSteps {
			return errors.New("the service is too unsteady to measure: try longer steps")
		}
		rate := min(best*growth/r.successShare(), t.MaxRate)
		s, err := t.hold(ctx, t.plan(rate, false))
		if err != nil {
			return err
		}
		if stalls++; s.Goodput > minGain*best && s.Verdict != Behind {
			stalls = 0
		}
		best = max(best, s.Goodput)
		switch s.Verdict {
		case KeptUp:
			if rate == t.MaxRate {
				r.Ending, r.Limit = MaxRate, best
				return nil
			}
			growth = min(math.Pow(growth, 1.5), boldGrowth)
		case Behind:
			r.Ending, growth = Generator, carefulGrowth
		default:
			if r.Ending = Knee; s.Goodput < collapse*best && growth > fineGrowth {
				growth, stalls = min(math.Sqrt(growth), carefulGrowth), stalls-1
			} else {
				growth = min(growth, carefulGrowth)
			}
		}
	}
	if r.Limit = r.limit(); r.Limit == 0 {
		return errors.New("no step served any call once it had settled: try longer steps")
	}
	return nil
}

// successShare is the share of calls that succeed when load is not the cause.
func (r *Result) successShare() float64 {
	var calls, failed float64
	for _, s := range r.Steps {
		if s.Verdict == Idle || s.Verdict == KeptUp {
			calls, failed = calls+float64(s.Calls), failed+s.Failed*float64(s.Calls)
		}
	}
	return 1 - failed/calls
}

// limit averages the two best steps, unless the service kept up with the best.
// Saturated steps differ only by chance, so their maximum would be too high.
func (r *Result) limit() float64 {
	steps := slices.SortedFunc(slices.Values(r.Steps), func(a, b Step) int { return cmp.Compare(b.Goodput, a.Goodput) })
	if steps[0].Verdict != Saturated || steps[1].Goodput < keptUp*steps[0].Goodput {
		return steps[0].Goodput
	}
	return (steps[0].Goodput + steps[1].Goodput) / 2
}

func (t *test) findSafe(ctx context.Context) error {
	rate := safeShare * t.Result.Limit
	for range safeTries {
		s, err := t.hold(ctx, t.plan(rate, true))
		if err != nil || s.Verdict == Quick {
			t.Result.Safe = rate
			return err
		}
		rate *= safeRetreat
	}
	return nil
}
