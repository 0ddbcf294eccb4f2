package sim_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

const ms = time.Millisecond

func exactly(d time.Duration) []sim.Class { return []sim.Class{{Share: 1, Mean: d}} }

func on(resource string, d time.Duration) sim.Step {
	return sim.Step{Resource: resource, Service: exactly(d)}
}

func route(name string, steps ...sim.Step) sim.Route { return sim.Route{Name: name, Steps: steps} }

// asking is a phase in which the first routes of s are called at the given rates.
func asking(s sim.Scenario, length time.Duration, rates ...float64) sim.Scenario {
	p := sim.Phase{Length: length}
	for i, rate := range rates {
		p.Rate += rate
		p.Sources = append(p.Sources, sim.Source{Route: s.Routes[i].Name, Share: rate})
	}
	s.Phases = []sim.Phase{p}
	return s
}

// oneRequest has a single user call the first route of s once.
func oneRequest(s sim.Scenario) sim.Scenario {
	s.Phases = []sim.Phase{{Length: time.Microsecond, Callers: 1, Sources: []sim.Source{{Route: s.Routes[0].Name, Share: 1}}}}
	return s
}

// A spy is a gate that notes what happens to each call, and refuses the nth.
type spy struct {
	clock  weir.Clock
	refuse int
	calls  []*spied
}

type spied struct {
	weir.Request
	clock   weir.Clock
	began   time.Duration
	events  []time.Duration
	took    time.Duration
	outcome string
}

func (s *spy) gate(clock weir.Clock) (weir.Gate, error) {
	s.clock = clock
	return s, nil
}

func (s *spy) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	c := &spied{Request: r, clock: s.clock, began: s.clock.Now()}
	if s.calls = append(s.calls, c); len(s.calls) == s.refuse {
		c.outcome = "refused"
		return weir.Permit{}, weir.Reject(weir.AtLimit, 0)
	}
	return weir.NewPermit(c, 0), nil
}

func (s *spy) outcomes() (all []string) {
	for _, c := range s.calls {
		all = append(all, c.outcome)
	}
	return all
}

func (c *spied) Release(_ uint64, o weir.Outcome) {
	c.took, c.outcome = c.clock.Now()-c.began, c.outcome+o.String()
}
func (c *spied) Event(uint64) { c.events = append(c.events, c.clock.Now()-c.began) }
func (*spied) Resume(uint64)  {}

func TestRoutesAreEntitledToMaxMinFairSharesOfWork(t *testing.T) {
	s := asking(sim.Scenario{
		Timeout:   time.Second,
		Resources: []sim.Resource{{Name: "db", Workers: 10}, {Name: "disk", Workers: 2}},
		Routes: []sim.Route{
			route("light", on("db", 10*ms)),                    // asks for 1 worker
			route("heavy", on("db", 100*ms)),                   // 20
			route("heavier", on("db", 200*ms)),                 // 40
			route("both", on("db", 10*ms), on("disk", 200*ms)), // stops growing when db is full
			route("scan", on("disk", 200*ms)),                  // has the rest of the disk
			route("free", on("", time.Second)),
		},
	}, 100*time.Second, 100, 200, 200, 50, 50, 30)
	r := run(t, s, sim.NoGate)
	const part = 0.9 / 2.01 // of db for heavy and heavier, and of the disk for both, which takes a hundredth of that of db
	for i, want := range []float64{100, 100 * part, 50 * part, 10 * part, 10 * (1 - part), 30} {
		assert.InEpsilon(t, want/s.Phases[0].Sources[i].Share, r.Routes[i].Ideal/float64(r.Routes[i].Offered), 1e-6, r.Routes[i].Name)
	}
	assert.Greater(t, r.Routes[0].Loss, 0.95, "the light route is stuck behind the heavy ones")
	assert.InDelta(t, 5.0/6, r.RouteLoss, 0.02, "only the free route is served")
	assert.InDelta(t, 1, r.Resources[0].Utilisation, 0.01)
}

func TestAHeldWorkerCountsAgainstItsResource(t *testing.T) {
	held := on("db", 10*ms)
	held.Hold = true
	r := run(t, asking(sim.Scenario{
		Timeout: time.Hour, Resources: []sim.Resource{{Name: "db", Workers: 5}},
		Routes: []sim.Route{route("transaction", held, on("", 40*ms))},
	}, 10*time.Second, 1000), sim.NoGate)
	assert.InEpsilon(t, 0.1, r.Ideal/float64(r.Offered), 1e-6)
	assert.InEpsilon(t, 90*time.Second/2, r.Mean, 0.1, "the backlog drains at 100 a second")
}

func graph(call sim.Step) sim.Scenario {
	call.Call = "row"
	return oneRequest(sim.Scenario{
		Timeout: time.Second, Resources: []sim.Resource{{Name: "db", Workers: 10}},
		Routes: []sim.Route{route("page", call), route("row", on("db", 10*ms))},
	})
}

func TestCallsAreMadeInTurnOrAtOnceUnderOneOrigin(t *testing.T) {
	for atOnce, want := range map[bool]time.Duration{false: 30 * ms, true: 10 * ms} {
		var gate spy
		r := run(t, graph(sim.Step{Times: 3, AtOnce: atOnce}), gate.gate)
		assert.Equal(t, want, r.Mean)
		assert.Equal(t, sim.Effort{Work: 30 * ms}, r.Effort)
		assert.Equal(t, []int{1, 0, 3}, []int{r.Routes[0].Served, r.Routes[1].Offered, r.Routes[1].Nested})
		require.Len(t, gate.calls, 4)
		assert.Equal(t, weir.Request{Route: "page"}, gate.calls[0].Request)
		assert.NotZero(t, gate.calls[1].Origin)
		for _, c := range gate.calls[1:] {
			assert.Equal(t, weir.Request{Route: "row", Nested: true, Origin: gate.calls[1].Origin}, c.Request)
		}
	}
}

func TestACallFromATierWithNoGatesIsNotNested(t *testing.T) {
	var gate spy
	s := graph(sim.Step{})
	s.Tiers, s.Routes[1].Tier = []sim.Tier{{Name: "web", Gate: sim.NoGate}, {Name: "store"}}, "store"
	run(t, s, gate.gate)
	assert.False(t, gate.calls[0].Nested)
}

func TestARefusedCallEndsItsCallerAsOverload(t *testing.T) {
	for name, c := range map[string]struct {
		call     sim.Step
		outcomes []string
		wasted   time.Duration
	}{
		"in turn": {sim.Step{Times: 4}, []string{"overload", "success", "success", "refused"}, 20 * ms},
		"at once": {sim.Step{Times: 4, AtOnce: true}, []string{"overload", "ignore", "ignore", "refused"}, 20 * ms},
		"retried": {sim.Step{Times: 3, Retries: 1}, []string{"overload", "success", "success", "refused", "success"}, 0},
	} {
		gate := spy{refuse: 4}
		r := run(t, graph(c.call), gate.gate)
		assert.Equal(t, c.outcomes, gate.outcomes(), name)
		assert.Equal(t, c.wasted, r.Wasted, name)
		assert.Equal(t, c.wasted > 0, r.Rejected == 1, name)
		assert.Equal(t, 1, r.Routes[1].NestedRejected, name)
	}
}

func TestACancelledCallLeavesTheGatesQueueAtOnce(t *testing.T) {
	s := graph(sim.Step{Times: 3, AtOnce: true})
	s.Tiers, s.Routes[1].Tier = []sim.Tier{{Name: "web", Gate: sim.NoGate}, {Name: "store"}}, "store"
	waiting := limiter(adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{Backpressure: true}})
	third := spy{refuse: 3}
	r := run(t, s, func(clock weir.Clock) (weir.Gate, error) {
		third.clock = clock
		l, err := waiting(clock)
		return weir.Chain(&third, l), err
	})
	assert.Equal(t, []string{"ignore", "unused", "refused"}, third.outcomes())
	assert.Zero(t, third.calls[1].took)
	assert.Zero(t, r.Tiers[1].Gates[0].InFlight+r.Tiers[1].Gates[0].Queued)
}

func streams(callers int, sharing bool, stream sim.Stream) sim.Scenario {
	step := on("gpu", 300*ms)
	step.Stream = stream
	s := oneRequest(sim.Scenario{
		Timeout: time.Minute, Resources: []sim.Resource{{Name: "gpu", Workers: 1, Sharing: sharing}},
		Routes: []sim.Route{route("chat", step)},
	})
	s.Phases[0].Callers = callers
	return s
}

func TestStreamsWaitForAPoolAndSlowDownOnSharedSlots(t *testing.T) {
	for sharing, want := range map[bool][][]time.Duration{
		false: {{150 * ms, 250 * ms, 350 * ms}, {500 * ms, 600 * ms, 700 * ms}},
		true:  {{300 * ms, 500 * ms, 700 * ms}, {300 * ms, 500 * ms, 700 * ms}},
	} {
		var gate spy
		r := run(t, streams(2, sharing, sim.Stream{Events: 3, Lead: exactly(50 * ms)}), gate.gate)
		assert.Equal(t, want, [][]time.Duration{gate.calls[0].events, gate.calls[1].events})
		assert.InEpsilon(t, want[1][0], r.FirstEvent.P99, 0.02)
		assert.Equal(t, 700*ms, r.Work)
	}
}

func TestAStreamsEventsReachItsCallersAndEndWithIt(t *testing.T) {
	for _, stream := range []sim.Stream{{Gap: 31 * ms}, {Events: 10, Irregular: true}} {
		var gate spy
		s := streams(1, false, stream)
		s.Routes = append(s.Routes, route("gateway", sim.Step{Call: "chat"}))
		s.Phases[0].Sources[0].Route = "gateway"
		run(t, s, gate.gate)
		events := gate.calls[0].events
		require.Len(t, events, 10)
		assert.Equal(t, gate.calls[1].events, events)
		assert.Equal(t, 300*ms, events[9])
		assert.Equal(t, stream.Irregular, events[4] != 150*ms)
	}
}

func TestAnAbandonedStreamStopsAtItsNextEvent(t *testing.T) {
	s := streams(1, false, sim.Stream{Events: 3})
	s.Timeout = 150 * ms
	assert.Equal(t, 200*ms, run(t, s, sim.NoGate).Wasted)
}

func TestErrorsThatLoadDidNotCauseEndAsTheirKindDoes(t *testing.T) {
	for kind, want := range map[sim.ErrorKind]spied{
		sim.QuickError: {outcome: "failure", took: 200 * time.Microsecond},
		sim.Pushback:   {outcome: "overload", took: 200 * time.Microsecond},
		sim.Hang:       {outcome: "overload", took: time.Second},
		sim.Impatient:  {outcome: "overload", took: ms + 1},
	} {
		var gate spy
		s := graph(sim.Step{})
		s.Phases[0].Resources = map[string]sim.Condition{"db": {ErrorShare: 1, ErrorKind: kind}}
		r := run(t, s, gate.gate)
		assert.Equal(t, []string{want.outcome, want.outcome}, gate.outcomes(), kind)
		assert.Equal(t, want.took, gate.calls[0].took, kind)
		assert.Zero(t, r.Ideal+float64(r.Work), kind)
	}
}

func TestVariationsKeepTheMeanAndComeInRuns(t *testing.T) {
	s := markov(1000, 2, 100_000)
	s.Phases[0].Backends[0].Service = exactly(service)
	s.Drift, s.Bursts = []sim.Variation{{Sigma: 0.3, Lasts: time.Second}}, []sim.Variation{{Sigma: 0.3, Lasts: time.Second}}
	r, err := sim.Run(s, sim.NoGate, sim.Options{Seed: 1, Points: 500})
	require.NoError(t, err)
	assert.InEpsilon(t, 100_000, r.Calls, 0.1)
	assert.InEpsilon(t, service, r.Mean, 0.1)
	var calls []int
	var means []time.Duration
	for _, p := range r.Series[:500] {
		calls, means = append(calls, p.Offered), append(means, p.Mean)
	}
	assert.Greater(t, slices.Max(calls), 2*slices.Min(calls), "Poisson arrivals would be within a half of each other")
	assert.Greater(t, slices.Max(means), 2*slices.Min(means))
}
