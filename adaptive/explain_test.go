package adaptive_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// rejection returns the error with which l refuses r.
func rejection(t *testing.T, l *adaptive.Limiter, r weir.Request) *weir.Rejection {
	t.Helper()
	_, err := l.Acquire(t.Context(), r)
	var rejection *weir.Rejection
	require.ErrorAs(t, err, &rejection)
	return rejection
}

func TestACutIsExplainedByItsEvidence(t *testing.T) {
	overSeeds(t, func(t trial) {
		stats := t.statsAtEnd(shop(reports(15*time.Second, 15), reports(15*time.Second, 180)))
		report := routeOf(t, stats, "report")
		assert.Regexp(t, fmt.Sprintf(`^report\b.* %d calls at once since \d\d:\d\d:\d\d`, report.Limit), report.Explanation)
		assert.Regexp(t, `With \d+ in flight, .*(order|report) took [\d.]+m?s instead of [\d.]+ms`, report.Explanation)
		assert.Contains(t, stats.Explanation, report.Explanation)
		assert.NotContains(t, stats.Explanation, "lookup")
		assert.Empty(t, routeOf(t, stats, "lookup").Explanation)
	})
}

func TestDecisionsTellWhenARouteWasHeldAndLetGo(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{}, shop(reports(15*time.Second, 15), reports(15*time.Second, 180), reports(30*time.Second, 15)))
		stats := r.stats()
		assert.Empty(t, stats.Explanation, "all is well again")
		assert.True(t, slices.IsSortedFunc(stats.Decisions, func(a, b weir.Decision) int { return a.At.Compare(b.At) }))

		decisions := slices.DeleteFunc(stats.Decisions, func(d weir.Decision) bool { return d.Route != "report" })
		require.NotEmpty(t, decisions)
		first, last := decisions[0], decisions[len(decisions)-1]
		assert.LessOrEqual(t, len(decisions), 4, "it does not flap: %v", decisions)
		assert.Equal(t, weir.Held, first.State)
		assert.WithinRange(t, first.At, r.Start.Add(15*time.Second), r.Start.Add(20*time.Second))
		assert.Contains(t, first.Explanation, "in flight")
		assert.Equal(t, weir.Healthy, last.State)
		assert.WithinRange(t, last.At, r.Start.Add(30*time.Second), r.Start.Add(50*time.Second))
	})
}

func TestAHealthyServiceHasNothingToExplain(t *testing.T) {
	overSeeds(t, func(t trial) {
		stats := t.play(adaptive.Config{}, shop(reports(time.Minute, 15))).stats()
		assert.Empty(t, stats.Explanation)
		assert.Empty(t, stats.Decisions)
		assert.Zero(t, stats.Capacity, "it is not known")
	})
}

func TestTroubleThatSheddingWouldNotHelpIsReported(t *testing.T) {
	b := pool(10_000, 20*ms, 0.3)
	failing := b
	failing.ErrorShare, failing.ErrorKind = 0.3, sim.Pushback
	for want, troubled := range map[string]sim.Backend{"instead of": pool(10_000, 200*ms, 0.3), "overload": failing} {
		t.Run(want, func(t *testing.T) {
			overSeeds(t, func(t trial) {
				stats := t.play(adaptive.Config{}, story(phase(10*time.Second, 200, b), phase(30*time.Second, 200, troubled))).stats()
				assert.Equal(t, weir.Troubled, stats.Routes[0].State)
				assert.Zero(t, stats.Routes[0].Limit)
				assert.Contains(t, stats.Explanation, want)
				assert.Contains(t, stats.Explanation, "none is refused")
				assert.LessOrEqual(t, len(stats.Decisions), 4, "it does not flap: %v", stats.Decisions)
			})
		})
	}
}

func TestARejectionExplainsItselfButItsTextNamesNoRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, r := newHolding(t, adaptive.Config{}, 3, "export"), weir.Request{Route: "export"}
		admitted(l, 3, r)
		for _, r.Priority = range []weir.Priority{weir.Normal, weir.Normal, weir.Sheddable} {
			refusal := rejection(t, l, r)
			assert.Equal(t, "export", refusal.Route())
			assert.Equal(t, "export is held to 3 calls at once since 00:00:00 UTC. It was told so.", refusal.Explanation())
			assert.Equal(t, refusal.Explanation(), l.Stats().Explanation)
			assert.NotContains(t, refusal.Error(), "export")
		}
	})
}

func TestARejectionByTheOverallLimitGivesThatLimit(t *testing.T) {
	l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(7), Queue: adaptive.Queue{MaxWait: time.Microsecond}})
	hold(t, l, 7)
	for _, r := range []weir.Request{{Route: "a"}, {Route: "b", NoWait: true}} {
		assert.Contains(t, rejection(t, l, r).Explanation(), "7 calls")
	}
}

func TestOnlyTheLatestDecisionsAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held bool
		l := newLimiter(t, adaptive.Config{Algorithm: controller(func(w adaptive.Window) adaptive.Decision {
			if held = !held; held {
				return holding(5, "a")(w)
			}
			return holding(5)(w)
		})})
		for range 500 {
			serve(t, l, 10*ms, "a")
		}
		decisions := l.Stats().Decisions
		require.InDelta(t, 60, len(decisions), 40)
		assert.WithinDuration(t, time.Now(), decisions[len(decisions)-1].At, 20*ms)
	})
}

func TestExplanationsMayBeReadWhileCallsComeAndGo(t *testing.T) {
	l := newLimiter(t, adaptive.Config{Algorithm: holding(1, "a"), MaxLimit: 1})
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 300 {
				permit, err := l.Acquire(t.Context(), weir.Request{Route: "a"})
				if refusal, ok := errors.AsType[*weir.Rejection](err); ok {
					assert.Contains(t, refusal.Explanation(), "1 call")
				}
				runtime.Gosched()
				permit.Done(weir.Success)
			}
		})
	}
	callers.Wait()
	assert.Positive(t, l.Stats().Rejected)
}
