package adaptive_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

func TestAFullLimiterGivesOneOriginsCallsTheSameAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newHolding(t, adaptive.Config{}, 4, "")
		hold(t, l, 3)
		assert.Equal(t, 8, admitted(l, 8, weir.Request{Origin: 1}), "the first found the last slot")
		assert.Zero(t, admitted(l, 8, weir.Request{Origin: 2}))
		assert.Zero(t, admitted(l, 8, weir.Request{}))
	})
}

func TestARefusedOriginStaysRefusedOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newHolding(t, adaptive.Config{}, 4, "")
		permits := hold(t, l, 4)
		assert.Zero(t, admitted(l, 1, weir.Request{Origin: 1}))
		for _, permit := range permits {
			permit.Done(weir.Unused)
		}
		assert.Zero(t, admitted(l, 1, weir.Request{Origin: 1}), "its request has already failed")
		assert.Equal(t, 1, admitted(l, 1, weir.Request{Origin: 2}))
		time.Sleep(100 * ms)
		assert.Equal(t, 1, admitted(l, 1, weir.Request{Origin: 1}), "this is a retry")
	})
}

func TestOneOriginCannotEscapeALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := weir.Request{Origin: 1, Nested: true}
		assert.Less(t, admitted(newHolding(t, adaptive.Config{}, 4, ""), 1000, r), 100)
		assert.Equal(t, 6, admitted(newHolding(t, adaptive.Config{MaxLimit: 6}, 4, ""), 1000, r))
		assert.Equal(t, 4, admitted(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(4)}), 1000, r))
	})
}

// pages each need six rows from a store, which can serve 100 pages a second.
func pages(atOnce bool) sim.Scenario {
	row := on("db", "row", 50*ms)
	row.Tier = "store"
	s := story(traffic(15*time.Second, rates{"page": 50, "help": 20}), traffic(time.Minute, rates{"page": 250, "help": 20}))
	s.Tiers, s.Resources = []sim.Tier{{Name: "web"}, {Name: "store"}}, []sim.Resource{{Name: "db", Workers: 30}}
	s.Routes = []sim.Route{{Name: "page", Steps: []sim.Step{{Call: "row", Times: 6, AtOnce: atOnce}}}, on("", "help", 3*ms), row}
	return s
}

func TestRequestsOfSeveralCallsAreShedWholeAtTheEntrance(t *testing.T) {
	for name, atOnce := range map[string]bool{"in turn": false, "at once": true} {
		t.Run(name, func(t *testing.T) {
			overSeeds(t, func(t trial) {
				r := t.play(adaptive.Config{}, pages(atOnce))
				assert.Less(t, r.route("page").Loss, 0.1)
				assert.Less(t, r.Wasted.Seconds()/r.Work.Seconds(), 0.05)
				assert.Greater(t, r.Tiers[0].Rejected, 4*r.Tiers[1].Rejected/6)
				assert.Zero(t, r.route("help").Rejected)
			})
		})
	}
}

// The limiter further up may be a fixed one that is far too high.
func TestNestedCallsAreStillLimitedIfNothingAboveShedsThem(t *testing.T) {
	overSeeds(t, func(t trial) {
		s := story(phase(2*time.Second, 1000, usual), phase(15*time.Second, 4000, usual))
		r := t.playAltered(s, func(r *weir.Request) { r.Nested = true })
		assert.Greater(t, r.mean(5, 17, served), 0.9*2000)
		assert.Less(t, r.mean(5, 17, p99), 0.08)
		assert.Greater(t, r.P50, t.play(adaptive.Config{}, s).P50, "a longer queue gives the limiter above its chance")
	})
}
