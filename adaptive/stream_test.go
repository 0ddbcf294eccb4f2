package adaptive_test

import (
	"runtime"
	"strconv"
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

// stream sends n events, a gap apart.
func stream(permit weir.Permit, n int, gap time.Duration) {
	for range n {
		time.Sleep(gap)
		permit.Event()
	}
}

func meanOf(h weir.Histogram) float64 { return h.Seconds / float64(h.Count()) }

func TestAStreamIsTimedToItsFirstEventAndByItsGaps(t *testing.T) {
	for outcome := range weir.Outcome(weir.NumOutcomes) {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{})
			permit := hold(t, l, 1)[0]
			assert.Zero(t, l.Stats().Routes[0].Streams, "it has had no event")
			stream(permit, 1, 200*ms)
			stream(permit, 100, 40*ms)
			assert.Equal(t, 1, l.Stats().Routes[0].Streams)
			assert.Equal(t, 1, l.Stats().InFlight)
			permit.Done(outcome)

			stats := l.Stats()
			assert.Zero(t, stats.InFlight+stats.Routes[0].Streams)
			assert.EqualValues(t, 1, stats.Completed[outcome])
			assert.InEpsilon(t, 0.2, stats.FirstEvent.Seconds, 0.02)
			assert.InEpsilon(t, 0.04, meanOf(stats.Gap), 0.02)
			assert.InEpsilon(t, 0.2, stats.Latency.Seconds, 0.02, "its lifetime is no sample")
			assert.InEpsilon(t, 0.2, stats.Routes[0].Latency.Seconds(), 0.05)
		})
	}
}

func TestTheTimeThatAReaderTakesIsNoPartOfAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		permit := hold(t, l, 1)[0]
		for range 300 {
			stream(permit, 1, 10*ms)
			time.Sleep(time.Second)
			permit.Resume()
		}
		assert.InEpsilon(t, 0.01, meanOf(l.Stats().Gap), 0.02)
	})
}

func TestAFixedLimitCountsStreamsHoweverLongTheyIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(8)})
		var open []weir.Permit
		for range 75 {
			if permit, err := l.Acquire(t.Context(), weir.Request{Route: "events"}); err == nil {
				stream(permit, 1, ms)
				open = append(open, permit)
			}
			time.Sleep(time.Minute)
		}
		require.Len(t, open, 8)
		admitted(l, 100, weir.Request{Route: "events"})
		time.Sleep(time.Second)
		assert.Equal(t, weir.Shedding, l.Stats().Level)
		open[0].Done(weir.Success)
		assert.Equal(t, 1, admitted(l, 5, weir.Request{Route: "events"}))
	})
}

func TestAStalePermitsEventsDoNotReachTheNextCall(t *testing.T) {
	for name, report := range map[string]func(weir.Permit){"Event": weir.Permit.Event, "Resume": weir.Permit.Resume} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1)})
			stale := hold(t, l, 1)[0]
			stream(stale, 3, 0)
			stale.Done(weir.Success)
			next := hold(t, l, 1)[0]
			for range 100 {
				time.Sleep(ms)
				report(stale)
			}
			assert.Zero(t, l.Stats().Routes[0].Streams, name)
			stream(next, 1, 100*ms)
			assert.Equal(t, 1, l.Stats().Routes[0].Streams, name)
			assert.InEpsilon(t, 0.2, l.Stats().FirstEvent.Seconds, 0.02, name)
		})
	}
}

func TestEventsDoNotAllocate(t *testing.T) {
	permit := hold(t, newLimiter(t, adaptive.Config{}), 1)[0]
	events := func() {
		for range 1000 {
			permit.Event()
			permit.Resume()
		}
	}
	assert.Zero(t, testing.AllocsPerRun(100, events))
}

func TestEventsThatRaceWithDoneLeaveNoStreamOpen(t *testing.T) {
	const callers, calls = 8, 300
	l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(callers)})
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for i := range calls {
				permit, err := l.Acquire(t.Context(), weir.Request{Route: strconv.Itoa(i % 2)})
				assert.Equal(t, "admitted", reason(err))
				group.Go(func() {
					for range 10 {
						permit.Event()
						permit.Resume()
						runtime.Gosched()
					}
				})
				runtime.Gosched()
				permit.Done(weir.Success)
			}
		})
	}
	group.Wait()
	stats := l.Stats()
	assert.EqualValues(t, callers*calls, stats.Completed[weir.Success])
	assert.EqualValues(t, callers*calls, stats.Latency.Count(), "each is timed once")
	for _, r := range stats.Routes {
		assert.Zero(t, r.InFlight)
		assert.Zero(t, r.Streams)
	}
}

func TestIdleStreamsAreNeverShedAndCostOtherRoutesNothing(t *testing.T) {
	overSeeds(t, func(t trial) {
		events := on("", "events", 90*time.Second)
		events.Steps[0].Stream = sim.Stream{Events: 12, Irregular: true}
		s := story(traffic(30*time.Second, rates{"note": 100, "events": 1}), traffic(2*time.Minute, rates{"note": 100, "events": 50}))
		s.Resources, s.Routes, s.Timeout = []sim.Resource{{Name: "db", Workers: 12}}, []sim.Route{on("db", "note", 15*ms), events}, 15*time.Minute
		assert.Zero(t, t.play(adaptive.Config{}, s).Rejected)
	})
}

// chats is a language model with 16 slots, which can finish four answers a second.
func chats(sharing bool, phases ...sim.Phase) sim.Scenario {
	chat := on("gpu", "chat", 3800*ms)
	chat.Steps[0].Stream = sim.Stream{Gap: 80 * ms, Lead: []sim.Class{{Share: 1, Mean: 200 * ms, Sigma: 0.3}}}
	s := story(phases...)
	s.Resources, s.Routes, s.Timeout = []sim.Resource{{Name: "gpu", Workers: 16, Sharing: sharing}}, []sim.Route{chat, on("", "models", 2*ms)}, time.Minute
	return s
}

func TestAnOverloadOfStreamsIsHeldToTheSlots(t *testing.T) {
	for name, sharing := range map[string]bool{"that queue": false, "that are shared": true} {
		t.Run(name, func(t *testing.T) {
			overSeeds(t, func(t trial) {
				r := t.play(adaptive.Config{}, chats(sharing, traffic(2*time.Minute, rates{"chat": 2, "models": 3}), traffic(10*time.Minute, rates{"chat": 10, "models": 3})))
				assert.Greater(t, r.route("chat").Goodput, 0.9)
				assert.Less(t, r.route("chat").Loss, 0.1)
				assert.Less(t, r.route("chat").FirstEvent.P50, 3*280*ms)
				assert.Zero(t, r.route("models").Rejected)
			})
		})
	}
}

// The gaps of streams that multiply quickly are seen too late to show the growth.
func TestStreamsThatShareSlotsAreCutOnTheirFirstEvents(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := chats(true, traffic(time.Minute, rates{"chat": 7}), traffic(4*time.Minute, rates{"chat": 30}))
		s.Routes[0].Steps[0].Service[0].Mean, s.Routes[0].Steps[0].Service[0].Sigma, s.Timeout = 1400*ms, 0.9, 15*time.Second
		s.Routes[0].Steps[0].Stream = sim.Stream{Gap: 45 * ms, Lead: []sim.Class{{Share: 1, Mean: 200 * ms, Sigma: 0.3}}}
		assert.Less(t, t.play(adaptive.Config{}, s).route("chat").Loss, 0.05)
	})
}

func TestATargetOnStreamsIsAboutTheFirstEvent(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{Target: adaptive.Target{P90: time.Second}}, chats(false, traffic(5*time.Minute, rates{"chat": 1.5})))
		assert.Zero(t, r.Rejected, "though every stream lasts longer than the target")
		assert.False(t, r.stats().TargetUnreachable)
	})
}
