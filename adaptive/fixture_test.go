package adaptive_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

const ms = time.Millisecond

func newLimiter(t *testing.T, c adaptive.Config) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(c)
	require.NoError(t, err)
	return l
}

// hold takes n permits.
func hold(t *testing.T, l *adaptive.Limiter, n int) (permits []weir.Permit) {
	t.Helper()
	for range n {
		permit, err := l.Acquire(t.Context(), weir.Request{})
		require.NoError(t, err)
		permits = append(permits, permit)
	}
	return permits
}

// reason spells why err refused a call, or what else it is.
func reason(err error) string {
	if rejection, ok := errors.AsType[*weir.Rejection](err); ok {
		return rejection.Reason().String()
	} else if err != nil {
		return err.Error()
	}
	return "admitted"
}

// pool is a backend whose calls wait for one of its workers.
func pool(workers int, mean time.Duration, sigma float64) sim.Backend {
	return sim.Backend{Workers: workers, Service: []sim.Class{{Share: 1, Mean: mean, Sigma: sigma}}}
}

// usual serves 2,000 calls a second.
var usual = pool(20, 10*ms, 0.3)

func phase(length time.Duration, rate float64, b sim.Backend) sim.Phase {
	return sim.Phase{Length: length, Rate: rate, Backends: []sim.Backend{b}}
}

func stalled(b sim.Backend) sim.Backend {
	b.Stalled = true
	return b
}

func story(phases ...sim.Phase) sim.Scenario {
	return sim.Scenario{Timeout: 5 * time.Second, Phases: phases}
}

// A run is a scenario played against a limiter, with a point for each second.
type run struct{ sim.Result }

func play(t *testing.T, c adaptive.Config, s sim.Scenario) run {
	t.Helper()
	return playGate(t, s, func(clock weir.Clock) (weir.Gate, error) {
		c.Clock = clock
		return adaptive.New(c)
	})
}

func playGate(t *testing.T, s sim.Scenario, gate sim.NewGate) run {
	t.Helper()
	testkit.LongSimulation(t)
	result, err := sim.Run(s, gate, sim.Options{Seed: 1, Points: max(int(s.Length()/time.Second), 2)})
	require.NoError(t, err)
	return run{result}
}

func (r run) stats() weir.Stats { return r.Tiers[0].Gates[0] }

// mean averages a figure over the seconds from start up to end.
func (r run) mean(start, end int, figure func(sim.Point) float64) (mean float64) {
	for _, p := range r.Series[start:end] {
		mean += figure(p) / float64(end-start)
	}
	return mean
}

func limit(p sim.Point) float64   { return float64(p.Limit) }
func served(p sim.Point) float64  { return float64(p.Served) }
func p99(p sim.Point) float64     { return p.P99.Seconds() }
func refused(p sim.Point) float64 { return share(p.Rejected, p.Offered) }

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
