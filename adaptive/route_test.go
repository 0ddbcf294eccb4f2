package adaptive_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
)

// shop has a pool of 24 connections, which orders and reports use.
func shop(phases ...sim.Phase) sim.Scenario {
	s := story(phases...)
	s.Resources = []sim.Resource{{Name: "db", Workers: 24}}
	s.Routes = []sim.Route{on("", "lookup", ms/2), on("", "payment", 120*ms), on("db", "order", 12*ms), on("db", "report", 350*ms)}
	return s
}

// reports is the shop's traffic with so many reports a second. The pool has room for 60.
func reports(length time.Duration, rate float64) sim.Phase {
	return traffic(length, rates{"lookup": 200, "payment": 40, "order": 250, "report": rate})
}

func TestOnlyTheRouteThatFloodsAPoolIsShed(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{}, shop(reports(15*time.Second, 15), reports(time.Minute, 180), reports(20*time.Second, 15)))
		assert.Zero(t, r.route("lookup").Rejected+r.route("payment").Rejected, "they do not use the pool")
		assert.Less(t, refusedOf(r.route("order").Summary), 0.04)
		assert.Less(t, r.route("order").P50, 50*ms)
		assert.Greater(t, r.route("report").Goodput, 0.85)
		assert.Zero(t, r.mean(90, 95, refused))
	})
}

func TestASlowRouteThatFillsNothingIsNotShed(t *testing.T) {
	overSeeds(t, func(t trial) {
		slow := reports(time.Minute, 15)
		slow.Resources = map[string]sim.Condition{"partner": {Slower: 20}}
		s := shop(reports(15*time.Second, 15), slow)
		s.Resources, s.Routes[1], s.Timeout = append(s.Resources, sim.Resource{Name: "partner"}), on("partner", "payment", 120*ms), 20*time.Second
		r := t.play(adaptive.Config{}, s)
		assert.Less(t, refusedOf(r.route("payment").Summary), 0.03)
		assert.Equal(t, r.route("payment").Rejected, r.Rejected, "no other route is refused")
	})
}

func TestAShiftInTheMixOfRoutesShedsNothing(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := shop(traffic(10*time.Second, rates{"lookup": 400, "order": 50, "report": 1}), traffic(10*time.Second, rates{"lookup": 10, "payment": 200, "report": 35}))
		s.Repeat = 3
		assert.Less(t, refusedOf(t.play(adaptive.Config{}, s).Summary), 0.002)
	})
}

// flooded is two routes of unequal cost that each ask for the whole of a pool.
func flooded() sim.Scenario {
	s := story(traffic(10*time.Second, rates{"cheap": 100, "dear": 20}), traffic(time.Minute, rates{"cheap": 500, "dear": 100}))
	s.Resources, s.Routes = []sim.Resource{{Name: "db", Workers: 20}}, []sim.Route{on("db", "cheap", 40*ms), on("db", "dear", 200*ms)}
	return s
}

// workers is the mean number that a route of the given cost kept busy, from a second of the run on.
func (r run) workers(route string, cost time.Duration, from int) float64 {
	i := slices.IndexFunc(r.Routes, func(r sim.RouteResult) bool { return r.Name == route })
	return cost.Seconds() * r.mean(from, int(r.Length/time.Second), func(p sim.Point) float64 { return float64(p.Routes[i].Served) })
}

func TestRoutesThatBothFloodAPoolGetEqualWork(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{}, flooded())
		assert.InDelta(t, 10, r.workers("cheap", 40*ms, 20), 2)
		assert.InDelta(t, 10, r.workers("dear", 200*ms, 20), 2)
	})
}

func TestPriorityComesBeforeARoutesShare(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := flooded()
		s.Phases[1] = traffic(time.Minute, rates{"cheap": 500, "dear": 70}) // dear needs 14 workers, and its share is 10
		r := t.playAltered(s, func(r *weir.Request) {
			if r.Route == "dear" {
				r.Priority = weir.Critical
			}
		})
		assert.Greater(t, servedOf(r.route("dear").Summary), 0.97)
		assert.InDelta(t, 6, r.workers("cheap", 40*ms, 20), 2)
	})
}

func TestTwoBottlenecksAreHeldApart(t *testing.T) {
	for name, apart := range map[string]time.Duration{"one after the other": 15 * time.Second, "together": ms} {
		t.Run(name, func(t *testing.T) {
			overSeeds(t, func(t trial) {
				load := func(length time.Duration, statements, renders float64) sim.Phase {
					return traffic(length, rates{"account": 150, "statement": statements, "avatar": 100, "render": renders})
				}
				s := story(load(15*time.Second, 20, 20), load(apart, 240, 20), load(time.Minute-apart, 240, 200))
				s.Resources = []sim.Resource{{Name: "db", Workers: 20}, {Name: "cores", Workers: 8, Sharing: true}}
				s.Routes = []sim.Route{on("db", "account", 8*ms), on("db", "statement", 200*ms), on("cores", "avatar", 5*ms), on("cores", "render", 100*ms)}
				r := t.play(adaptive.Config{}, s)
				assert.Greater(t, r.workers("statement", 200*ms, 45), 0.85*(20-1.2))
				assert.Greater(t, r.workers("render", 100*ms, 45), 0.85*(8-0.5))
				t.misses("the loss", r.RouteLoss, 0.12, 0.25)
			})
		})
	}
}

func TestTheWaitQueueDoesNotHoldOneRouteBehindAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newHolding(t, adaptive.Config{Queue: adaptive.Queue{MaxWait: time.Second, Size: 2}}, 1, "guilty")
		l, guilty := &line{Limiter: limiter, t: t}, weir.Request{Route: "guilty"}
		for _, name := range []string{"a", "b", "c", "d"} {
			l.arrive(t.Context(), name, guilty)
		}
		l.expect("a admitted", "d queue_full")
		l.arrive(t.Context(), "innocent", weir.Request{Route: "innocent"})
		l.expect("innocent admitted")
		l.release()
		l.expect() // its slot is of no use to those that wait
	})
}

func TestARouteThatUsesNoFullResourceNeverWaits(t *testing.T) {
	overSeeds(t, func(t trial) {
		c := adaptive.Config{Queue: adaptive.Queue{MaxWait: time.Second, Size: 50}}
		r := t.play(c, shop(reports(15*time.Second, 15), reports(30*time.Second, 180)))
		assert.Positive(t, r.route("report").Rejected)
		assert.Zero(t, r.route("lookup").Rejected+r.route("payment").Rejected)
		assert.Less(t, r.route("lookup").P99, 2*ms)
		assert.Less(t, r.route("order").P50, 50*ms)
	})
}

func TestEndlessRouteNamesLeaveMemoryBoundedAndEvictNothing(t *testing.T) {
	testkit.LongSimulation(t)
	synctest.Test(t, func(t *testing.T) {
		const names = 100_000
		l, before := newLimiter(t, adaptive.Config{}), heap()
		serve(t, l, ms, "real", strings.Repeat("long", 1<<20))
		for i := range names {
			serve(t, l, 0, strconv.Itoa(i))
		}
		serve(t, l, ms, "real")
		assert.Less(t, heap()-before, int64(2<<20))

		stats, counted := l.Stats(), uint64(0)
		for _, r := range stats.Routes {
			counted += r.Admitted
		}
		assert.Less(t, len(stats.Routes), 1000)
		assert.EqualValues(t, names+3, counted)
		assert.EqualValues(t, 2, routeOf(t, stats, "real").Admitted)
	})
}

func TestStatsGiveEachRoutesFiguresInOrderOfName(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{}, shop(reports(15*time.Second, 15), reports(20*time.Second, 180)))
		var names []string
		for _, route := range r.stats().Routes {
			names = append(names, route.Route)
			played := r.route(route.Route)
			assert.EqualValues(t, played.Rejected, route.Rejected, route.Route)
			assert.EqualValues(t, played.Offered-played.Rejected, route.Admitted, route.Route)
		}
		assert.Equal(t, []string{"lookup", "order", "payment", "report"}, names)

		report, payment := routeOf(t, r.stats(), "report"), routeOf(t, r.stats(), "payment")
		assert.Equal(t, weir.Held, report.State)
		assert.InDelta(t, 30, report.Limit, 25, "a probe may have it low")
		assert.InEpsilon(t, 0.35, report.Baseline.Seconds(), 0.25)
		assert.Equal(t, weir.Healthy, payment.State)
		assert.Zero(t, payment.Limit)
		assert.InEpsilon(t, 0.12, payment.Baseline.Seconds(), 0.2)
		assert.InEpsilon(t, 0.12, payment.Latency.Seconds(), 0.25)
	})
}

func TestCallsThatAlternateBetweenRoutesDoNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		calls := func() {
			for _, route := range [...]string{"a", "b", "c"} {
				permit, _ := l.Acquire(context.Background(), weir.Request{Route: route})
				time.Sleep(ms)
				permit.Done(weir.Success)
			}
		}
		assert.Zero(t, testing.AllocsPerRun(2000, calls))
	})
}

// Steering keeps the wait to a few milliseconds, which the exports' own latency cannot show.
func TestASlowRouteThatHardlyFeelsTheQueueGivesWayToo(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := story(traffic(20*time.Second, rates{"read": 1000, "export": 20}), traffic(time.Minute, rates{"read": 3000, "export": 80}))
		s.Resources, s.Routes = []sim.Resource{{Name: "db", Workers: 48}}, []sim.Route{on("db", "read", 8*ms), on("db", "export", 400*ms)}
		r := t.play(adaptive.Config{}, s)
		assert.Greater(t, r.workers("read", 8*ms, 50), 20.0, "its share is 24, and exports ask for 32")
	})
}

func TestManyRoutesOnOnePoolAreHeldTogether(t *testing.T) {
	overSeeds(t, func(t trial) {
		calm, surge, routes := rates{}, rates{}, []sim.Route(nil)
		for i := range 20 { // together they ask for half the pool, and then for twice it
			name, cost := strconv.Itoa(i), time.Duration(5+i*i)*ms
			routes, calm[name], surge[name] = append(routes, on("db", name, cost)), 0.4/cost.Seconds(), 1.6/cost.Seconds()
		}
		s := story(traffic(30*time.Second, calm), traffic(time.Minute, surge))
		s.Resources, s.Routes = []sim.Resource{{Name: "db", Workers: 16}}, routes
		assert.Less(t, t.play(adaptive.Config{}, s).RouteLoss, 0.2)
	})
}

// Orders show the queue before a single report of the flood has ended.
func TestTheFirstCutTakesInTheSlowRouteThatIsPilingUp(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := story(traffic(20*time.Second, rates{"order": 150, "report": 4}), traffic(4*time.Second, rates{"order": 150, "report": 60}))
		s.Resources = []sim.Resource{{Name: "db", Workers: 8}}
		s.Routes = []sim.Route{on("db", "order", 7*ms), on("db", "report", 600*ms)}
		const floods = 8 // one onset is mostly chance
		var refused int
		for i := range uint64(floods) {
			refused += trial{t.T, t.seed*floods + i}.play(adaptive.Config{}, s).route("order").Rejected
		}
		assert.Less(t, refused/floods, 430, "of the 600 orders during a flood")
	})
}
