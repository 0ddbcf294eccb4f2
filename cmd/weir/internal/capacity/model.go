package capacity

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

const (
	// The suggested target is targetFactor times the P99 when idle or at the safe level,
	// which a healthy service never nears.
	targetFactor = 2
	// The suggested MaxLimit is ceilingFactor times the calls in flight at the knee. It
	// bounds the first moments of a surge, and leaves room for calls to get slower.
	// leastCeiling leaves room for calls that arrive in bunches.
	ceilingFactor, leastCeiling = 10, 100
	// fitSeeds is enough runs to average out the draw of service times.
	fitSeeds = 4
	// poolCredit keeps the simplest model unless another is clearly nearer.
	poolCredit = 0.1
	// A written scenario goes between these multiples of the limit.
	calmLoad, floodLoad = 0.5, 2
)

// A Model is the service as the simulator sees it.
type Model struct {
	sim.Tier
	sim.Backend
}

// phaseUnit is long enough for a limiter to learn the service.
func (m Model) phaseUnit() time.Duration {
	return max(10*time.Second, 200*(m.Service[0].Mean+m.Network)).Round(time.Second)
}

// roundRate keeps a rate of 10 or more whole, so that it is written by the second.
func roundRate(calls float64) spelling.Rate {
	if calls >= 10 {
		calls = math.Round(calls)
	}
	return spelling.Rate(display.Round(calls, 3))
}

// Model returns the backend that has the measured limit and idle latency, and
// that comes nearest to the saturated steps when they are simulated.
func (r *Result) Model() Model {
	idle, logs := r.unloaded()
	share := r.successShare()
	// Little's law gives the workers. Latency that they cannot account for is spent outside them.
	workers := max(math.Floor(r.Limit*idle.Mean().Seconds()+0.25), 1)
	service := time.Duration(display.Round(workers/r.Limit*float64(time.Second), 3))
	backend := sim.Backend{
		Workers: int(workers), Network: max(idle.Mean()-service, 0).Round(10 * time.Microsecond), ErrorShare: math.Round(100*(1-share)) / 100,
		Service: []sim.Class{{Share: 1, Mean: max(service, time.Microsecond), Sigma: min(math.Round(100*logs.deviation())/100, 3)}},
	}
	best := Model{Backend: backend}
	if r.Sheds() { // its latencies show nothing of its queue
		return best
	}
	least := r.misfit(best) - poolCredit
	for _, contention := range []float64{0, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.5} {
		m := Model{sim.Tier{Sharing: true, Contention: contention}, backend}
		if misfit := r.misfit(m); misfit < least {
			best, least = m, misfit
		}
	}
	return best
}

// misfit is how far the model's latencies are from those of the saturated steps,
// as a mean of log ratios.
func (r *Result) misfit(m Model) float64 {
	var sum, n float64
	add := func(got, want time.Duration) {
		sum, n = sum+math.Abs(math.Log(float64(max(got, 1))/float64(want))), n+1
	}
	for _, step := range r.Steps {
		// Just past the knee, chance decides how long the queue is.
		if step.Verdict != Saturated || step.P50 == 0 || step.Goodput > collapse*step.Sent*r.successShare() {
			continue
		}
		s := sim.Scenario{Timeout: r.Timeout, Tiers: []sim.Tier{m.Tier}, Phases: []sim.Phase{{Length: step.length, Backends: []sim.Backend{m.Backend}}}}
		for seed := range uint64(fitSeeds) {
			got, err := sim.Run(s, sim.NoGate, sim.Options{Seed: seed, Calls: step.calls(m.Service[0], seed)})
			if err != nil {
				return math.Inf(1)
			}
			add(got.P50, step.P50)
			add(got.P90, step.P90)
		}
	}
	return sum / max(n, 1)
}

// calls are evenly spaced, as those of the step were.
func (s Step) calls(work sim.Class, seed uint64) iter.Seq[sim.Call] {
	return func(yield func(sim.Call) bool) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for i := range s.Calls {
			if !yield(sim.Call{At: time.Duration(float64(i) / s.Rate * float64(time.Second)), Work: work.Draw(rng)}) {
				return
			}
		}
	}
}

// Sheds reports whether the service refused calls by itself when it was saturated.
func (r *Result) Sheds() bool {
	usual := 1 - r.successShare()
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Verdict == Saturated && !s.unanswered && s.Failed > usual+1-keptUp })
}

// Settings returns those suggested for a limiter in front of the service.
func (r *Result) Settings() adaptive.Config {
	idle, _ := r.unloaded()
	p99 := idle.Quantile(0.99)
	if last := r.Steps[len(r.Steps)-1]; last.Verdict == Quick {
		p99 = max(p99, last.P99)
	}
	c := adaptive.Config{Target: adaptive.Target{P99: min(time.Duration(display.Round(float64(targetFactor*(p99+jitter)), 2)), time.Hour)}}
	if r.Ending == Knee {
		c.MaxLimit = max(int(display.Round(ceilingFactor*r.Limit*idle.Mean().Seconds(), 2)), leastCeiling)
	}
	return c
}

// Scenario returns the text of a scenario file in which the service meets twice its limit.
func (r *Result) Scenario() []byte {
	m := r.Model()
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	rate := func(calls float64) spelling.Rate { return roundRate(calls / (1 - m.ErrorShare)) }
	line("version: 1\nabout: A measured service meets twice its limit of %s calls a second.", display.Count(r.Limit))
	if r.Ending != Knee {
		line("# The test ended before the knee, so the real service has more workers than this.")
	}
	if r.Sheds() {
		line("# The real service refuses calls when it is full. Without a limiter, this one queues them.")
	}
	line("timeout: %v\nworkers: %d\nservice: {mean: %v, sigma: %v}", r.Timeout, m.Workers, m.Service[0].Mean, m.Service[0].Sigma)
	if m.Network > 0 {
		line("network: %v", m.Network)
	}
	if m.ErrorShare > 0 {
		line("error_share: %v", m.ErrorShare)
	}
	if m.Sharing {
		line("sharing: true\ncontention: %v", m.Contention)
	}
	unit := m.phaseUnit()
	line("gates:\n  - adaptive: {}\nphases:")
	for _, phase := range []struct {
		length time.Duration
		load   float64
	}{{unit, calmLoad}, {3 * unit, floodLoad}, {unit, calmLoad}} {
		line("  - {for: %s, rate: %v}", display.Duration(phase.length), rate(phase.load*r.Limit))
	}
	return []byte(text.String())
}
