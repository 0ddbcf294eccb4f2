package ratelimit_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/ratelimit"
)

func TestOverlappingPermitsKeepTheirOwnCostAndTime(t *testing.T) {
	const limit, window = 1 << 30, 7 * time.Second
	type call struct {
		permit weir.Permit
		cost   int
		window time.Duration
		ended  bool
	}
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		var clock handClock
		g := must(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: limit, Window: window, Clock: &clock}))
		var calls []call
		taken, inFlight := map[time.Duration]int{}, 0
		for range 5000 {
			clock.now += time.Duration(random.Int64N(1 << random.IntN(33)))
			now, cost := clock.now/window, 1+random.IntN(1<<random.IntN(30))
			if permit, err := g.Acquire(t.Context(), weir.Request{Cost: cost}); err == nil {
				calls, inFlight = append(calls, call{permit, cost, now, false}), inFlight+1
				taken[now] += cost
			}
			c, outcome := &calls[len(calls)-1-random.IntN(min(len(calls), 1<<random.IntN(8)))], weir.Outcome(random.IntN(weir.NumOutcomes))
			if c.permit.Done(outcome); !c.ended {
				if c.ended, inFlight = true, inFlight-1; outcome == weir.Unused {
					taken[c.window] -= c.cost
				}
			}
			s := g.Stats()
			require.Equal(t, []int{len(calls), inFlight, limit - taken[now]}, []int{int(s.Admitted), s.InFlight, int(s.Readings[0].Value)})
		}
	}
}
