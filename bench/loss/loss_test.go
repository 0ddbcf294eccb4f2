// Package loss compares the traffic that weir and failsafe-go lose under
// overload. Both run their real code in virtual time, so the figures do not
// depend on the machine. They are tests, as only a test can have a fake clock,
// and print their tables with -v.
package loss

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
	"github.com/weir/weir/vegas"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the traffic, and of the first random scenario")
	random = flag.Int("random", 20, "number of random scenarios")
)

// peer makes a failsafe-go limiter a gate. Like its own middleware, it records
// every call that was not cancelled.
type peer struct {
	adaptivelimiter.AdaptiveLimiter[struct{}]
}

func (p peer) Acquire(ctx context.Context, _ weir.Request) (weir.Permit, error) {
	permit, ok := p.TryAcquirePermit()
	if !ok {
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	}
	return weir.PermitFunc(func(weir.Outcome) {
		if ctx.Err() != nil {
			permit.Drop()
		} else {
			permit.Record()
		}
	}), nil
}

// tuned sets the limits and the window that failsafe-go's guide leaves to the
// user, knowing the first phase's true workers and latency.
func tuned(s sim.Scenario) adaptivelimiter.Builder[struct{}] {
	rate, latency := math.Inf(1), time.Duration(0)
	for _, b := range s.Phases[0].Backends {
		var mean, shares float64
		for _, c := range b.Service {
			mean, shares = mean+c.Share*c.Mean.Seconds(), shares+c.Share
		}
		if shares > 0 {
			rate, latency = min(rate, float64(b.Workers)*shares/mean), latency+time.Duration(mean/shares*1e9)
		}
		latency += b.Network
	}
	knee := rate * latency.Seconds()
	if len(s.Tiers) > 0 {
		knee /= float64(max(s.Tiers[0].Fleet, 1))
	}
	initial := uint(math.Ceil(1.25 * knee))
	return adaptivelimiter.NewBuilder[struct{}]().WithLimits(1, 5*initial, initial).
		WithRecentWindow(10*latency, 300*latency, 50).WithMaxLimitStabilizationWindow(600 * latency)
}

type contender struct {
	name string
	play func(*testing.T, sim.Scenario) (sim.Result, error)
}

func ours(name string, algorithm adaptive.Algorithm) contender {
	return contender{name, func(_ *testing.T, s sim.Scenario) (sim.Result, error) {
		return sim.Run(s, func(c weir.Clock) (weir.Gate, error) {
			return adaptive.New(adaptive.Config{Algorithm: algorithm, Clock: c})
		}, sim.Options{Seed: *seed})
	}}
}

func theirs(name string, builder func(sim.Scenario) adaptivelimiter.Builder[struct{}]) contender {
	return contender{name, func(t *testing.T, s sim.Scenario) (r sim.Result, err error) {
		synctest.Test(t, func(*testing.T) {
			r, err = sim.Run(s, func(weir.Clock) (weir.Gate, error) { return peer{builder(s).Build()}, nil }, sim.Options{Seed: *seed, Sleep: true})
		})
		return r, err
	}}
}

const oracle, auto, peerDefault, peerTuned = 0, 1, 5, 6

var contenders = []contender{
	oracle: {"oracle", func(_ *testing.T, s sim.Scenario) (sim.Result, error) { return sim.Oracle(s, sim.Options{Seed: *seed}) }},
	auto:   ours("auto", adaptive.Auto{}),
	ours("aimd", aimd.Algorithm{}), ours("gradient", gradient.Algorithm{}), ours("vegas", vegas.Algorithm{}),
	peerDefault: theirs("failsafe-go", func(sim.Scenario) adaptivelimiter.Builder[struct{}] { return adaptivelimiter.NewBuilder[struct{}]() }),
	peerTuned:   theirs("tuned", tuned),
	{"no limiter", func(_ *testing.T, s sim.Scenario) (sim.Result, error) {
		return sim.Run(s, sim.NoGate, sim.Options{Seed: *seed})
	}},
}

// A row is one scenario's results, by contender.
type row []sim.Result

func playAll(t *testing.T, s sim.Scenario) (results row) {
	for _, c := range contenders {
		r, err := c.play(t, s)
		require.NoError(t, err)
		results = append(results, r)
	}
	return results
}

type table [][]string

func newTable() table {
	heading := []string{"loss"}
	for _, c := range contenders {
		heading = append(heading, c.name)
	}
	return table{heading}
}

// add appends a line of a figure's means over rows, and returns them.
func (t *table) add(label string, rows []row, figure func(sim.Result) float64) []float64 {
	means, line := make([]float64, len(contenders)), []string{label}
	for i := range means {
		for _, r := range rows {
			means[i] += figure(r[i]) / float64(len(rows))
		}
		line = append(line, display.Percent(means[i]))
	}
	*t = append(*t, line)
	return means
}

func loss(r sim.Result) float64 { return r.Loss }

func TestBuiltInScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	out := newTable()
	var rows []row
	for _, name := range scenario.Names() {
		file, err := scenario.Builtin(name)
		require.NoError(t, err)
		if plain(name, file) {
			rows = append(rows, playAll(t, file.Scenario))
			out.add(name, rows[len(rows)-1:], loss)
		}
	}
	means := out.add("mean", rows, loss)
	display.Table(os.Stdout, 1, out)
	assert.Less(t, 2*means[auto], min(means[peerDefault], means[peerTuned]))
}

// plain reports whether a scenario leaves the choice of gates to the contender.
func plain(name string, file scenario.File) bool {
	text, _ := scenario.Text(name)
	return !strings.Contains(string(text), "gates:") && len(file.Phases[0].Sources) == 0
}

func TestRandomScenarios(t *testing.T) {
	testkit.LongSimulation(t)
	var all, fair, healthy []row
	for i := range uint64(*random) {
		s := sim.Random(*seed + i)
		r := playAll(t, s)
		if all = append(all, r); r[oracle].Loss < 0.04 {
			fair = append(fair, r)
		}
		if strings.HasPrefix(s.Name, "healthy-") {
			healthy = append(healthy, r)
		}
	}
	out := newTable()
	means := out.add(fmt.Sprint("all ", len(all)), all, loss)
	out.add(fmt.Sprintf("the %d where the oracle loses under 4%%", len(fair)), fair, loss)
	out.add("of those, share that lose over 10%", fair, func(r sim.Result) float64 { return min(math.Floor(r.Loss*10), 1) })
	slices.SortFunc(fair, func(a, b row) int { return int(1e6 * (a[auto].Loss - b[auto].Loss)) })
	out.add("auto's median of those", fair[len(fair)/2:][:1], loss)
	out.add("auto's worst of those", fair[len(fair)-1:], loss)
	out.add(fmt.Sprintf("refused in the %d healthy ones", len(healthy)), healthy, func(r sim.Result) float64 { return float64(r.Rejected) / float64(r.Offered) })
	display.Table(os.Stdout, 1, out)
	assert.Less(t, 2*means[auto], means[peerDefault])
}
