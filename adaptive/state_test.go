package adaptive_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
)

// The backend of these tests has 20 workers and takes 200 ms, so it serves 100 calls a second.
const (
	workers, base = 20, 200 * ms
	calm, flood   = 50, 250 // calls a second
)

var full = queued(workers, base)

// inOpen has learned its baseline under a calm load.
func inOpen(t *testing.T) *desk {
	d := newDesk(t)
	d.offer(calm, 20*time.Second, full, nil)
	require.Len(t, d.limits, 1)
	return d
}

// inProbing has just made its first cut of a pile-up.
func inProbing(t *testing.T) *desk {
	d := inOpen(t)
	d.offer(flood, 5*time.Second, full, func(d *desk) bool { return d.limit() != open })
	require.NotEqual(t, open, d.limit())
	return d
}

// inSteering has held a flood for some time, and is between routine probes.
func inSteering(t *testing.T) *desk {
	d := inProbing(t)
	d.offer(flood, time.Minute, full, nil)
	d.offer(flood, time.Minute, full, func(d *desk) bool { return d.limit().Cause == adaptive.CauseProbe })
	d.offer(flood, 5*time.Second, full, nil)
	isHeldNear(workers)(t, d)
	return d
}

// A move is what the calls do next, and what Auto should make of that.
type move struct {
	rate   int
	length time.Duration
	fate   law
	want   []expectation
}

type expectation func(*testing.T, *desk)

func want(e ...expectation) []expectation { return e }

func playMoves(t *testing.T, from func(*testing.T) *desk, moves map[string]move) {
	testkit.LongSimulation(t)
	for name, m := range moves {
		t.Run(name, func(t *testing.T) {
			d := from(t)
			d.offer(m.rate, m.length, m.fate, nil)
			for _, check := range m.want {
				check(t, d)
			}
		})
	}
}

func isNeverCut(t *testing.T, d *desk) { assert.Equal(t, []adaptive.Group{open}, d.limits) }
func isOpen(t *testing.T, d *desk)     { assert.Equal(t, open, d.limit(), "after %v", d.limits) }
func staysHeld(t *testing.T, d *desk)  { assert.NotContains(t, d.limits, open) }

// isHeldNear allows for the short queue that steering keeps, and for a probe's dip.
func isHeldNear(workers float64) expectation {
	return func(t *testing.T, d *desk) {
		assert.InDelta(t, 1.1*workers, d.limit().Limit, 0.5*workers, "after %v", d.limits)
	}
}

func isHeldToAtMost(limit float64) expectation {
	return func(t *testing.T, d *desk) { assert.LessOrEqual(t, d.limit().Limit, limit, "after %v", d.limits) }
}

func hasBaseline(want time.Duration) expectation {
	return func(t *testing.T, d *desk) {
		assert.InEpsilon(t, want.Seconds(), d.baseline().Seconds(), 0.15, "baseline %v", d.baseline())
	}
}

// movesFor expects some move with the cause to multiply the limit by a factor in a range.
func movesFor(cause weir.Cause, least, most float64) expectation {
	return func(t *testing.T, d *desk) {
		for i, g := range d.limits[1:] {
			if factor := g.Limit / d.limits[i].Limit; g.Cause == cause && factor >= least && factor <= most {
				return
			}
		}
		assert.Fail(t, "no such move", "%s by %v to %v in %v", cause, least, most, d.limits)
	}
}

func isCutFor(cause weir.Cause) expectation { return movesFor(cause, 0, 0.999) }

var (
	grows  = movesFor(adaptive.CauseRoom, 1.001, 10)
	halves = movesFor(adaptive.CauseOverload, 0.5, 0.5)
)

func TestAutoWhileOpen(t *testing.T) {
	playMoves(t, inOpen, map[string]move{
		"a load that fits is left alone": {
			100, time.Minute, full, want(isNeverCut, hasBaseline(base)),
		},
		"a pile-up whose later calls are slower is cut": {
			flood, 2 * time.Second, full, want(isCutFor(adaptive.CauseOverdue), isHeldNear(workers), hasBaseline(base)),
		},
		"a pile-up whose calls are all alike is not": {
			calm, 20 * time.Second, alike(10 * base), want(isNeverCut),
		},
		"nor is a flood of calls as quick as ever": {
			1000, 10 * time.Second, alike(base), want(isNeverCut, hasBaseline(base)),
		},
		"nor a flood of calls that are slower and all alike": {
			flood, 6 * time.Second, alike(3 * base), want(isNeverCut),
		},
		"a flood in which no call ends is cut, and let in again if they were only far slower": {
			flood, 30 * time.Second, alike(10 * base), want(isCutFor(adaptive.CauseOverdue), isOpen, hasBaseline(10*base)),
		},
		"slower calls whose number never varies leave a doubt, which a probe settles": {
			calm, 3 * time.Minute, alike(10 * base), want(isCutFor(adaptive.CauseProbe), isOpen, hasBaseline(10*base)),
		},
		"quicker calls become the baseline": {
			calm, 20 * time.Second, alike(base / 4), want(isNeverCut, hasBaseline(base/4)),
		},
		"a silence of under 20 baselines is not cut": {
			calm, 19 * base, timedOut(time.Minute), want(isNeverCut),
		},
		"a longer one is": {
			calm, 25 * base, timedOut(time.Minute), want(isHeldToAtMost(2*workers), hasBaseline(base)),
		},
		"calls that only time out are cut": {
			calm, 2 * time.Second, timedOut(time.Second), want(isHeldToAtMost(workers), hasBaseline(base)),
		},
	})
}

func TestAutoWhileProbing(t *testing.T) {
	playMoves(t, inProbing, map[string]move{
		"a cut that helps is kept": {
			flood, 20 * time.Second, full, want(staysHeld, grows, isHeldNear(workers), hasBaseline(base)),
		},
		"a cut that leaves a queue goes deeper": {
			flood, 30 * time.Second, queued(workers/4, base), want(staysHeld, isCutFor(adaptive.CauseProbe), isHeldNear(workers/4), hasBaseline(base)),
		},
		"a cut that buys nothing is lifted": {
			flood, 30 * time.Second, alike(3 * base), want(isOpen, hasBaseline(3*base)),
		},
		"latency that stops falling is the new baseline": {
			flood, time.Minute, queued(workers/2, 2*base), want(isHeldNear(workers/2), hasBaseline(2*base)),
		},
		"timeouts halve the limit down to one": {
			flood, time.Minute, timedOut(time.Second), want(staysHeld, halves, isHeldToAtMost(1), hasBaseline(base)),
		},
		"the limit goes when the load fits": {
			calm, 15 * time.Second, full, want(isOpen, hasBaseline(base)),
		},
	})
}

func TestAutoWhileSteering(t *testing.T) {
	playMoves(t, inSteering, map[string]move{
		"a steady flood is held, and probed now and then": {
			flood, 3 * time.Minute, full, want(staysHeld, isCutFor(adaptive.CauseProbe), isHeldNear(workers), hasBaseline(base)),
		},
		"a longer queue lowers the limit": {
			flood, 10 * time.Second, queued(12, base), want(staysHeld, isCutFor(adaptive.CauseLatency), isHeldNear(12), hasBaseline(base)),
		},
		"no queue raises it": {
			500, 10 * time.Second, queued(3*workers, base), want(staysHeld, grows, isHeldNear(3*workers)),
		},
		"calls that are slower at any limit become the baseline": {
			flood, time.Minute, queued(workers, 3*base), want(staysHeld, isHeldNear(workers), hasBaseline(3*base)),
		},
		"quicker calls become the baseline": {
			500, time.Minute, queued(workers, base/2), want(staysHeld, isHeldNear(workers), hasBaseline(base/2)),
		},
		"timeouts halve the limit down to one": {
			flood, time.Minute, timedOut(time.Second), want(staysHeld, halves, isHeldToAtMost(1), hasBaseline(base)),
		},
		"the limit goes when the load fits": {
			calm, 10 * time.Second, full, want(isOpen, hasBaseline(base)),
		},
		"and when the backend has grown to fit it": {
			flood, 20 * time.Second, queued(10*workers, base), want(grows, isOpen),
		},
	})
}

// Latency is a little over the aim whatever the limit, so steering alone would only ever cut.
func TestAutoTriesAHigherLimitWhenItsCutsOnlyLoseWork(t *testing.T) {
	d := inSteering(t)
	d.offer(flood, 20*time.Second, alike(base*135/100), nil)
	assert.Contains(t, d.limits, open)
}
