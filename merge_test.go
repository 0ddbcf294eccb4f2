package weir_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

// showing is a gate that admits every call, and always has the same Stats.
type showing struct{ stats weir.Stats }

func (*showing) Acquire(context.Context, weir.Request) (weir.Permit, error) {
	return weir.Permit{}, nil
}
func (s *showing) Stats() weir.Stats { return s.stats }

func TestAChainCountsARoutesCallsOnce(t *testing.T) {
	outer := &showing{weir.Stats{Explanation: "Outer.", Routes: []weir.RouteStats{
		{Route: "b", State: weir.Held, Explanation: "Outer.", Limit: 4, InFlight: 3, Admitted: 10, Rejected: 1},
	}}}
	inner := &showing{weir.Stats{Explanation: "Inner.", Routes: []weir.RouteStats{{Route: "a"}, {Route: "b", InFlight: 2, Admitted: 8, Rejected: 2}}}}
	s := weir.Chain(outer, inner).(weir.Reporter).Stats()
	assert.Equal(t, "Outer. Inner.", s.Explanation)
	assert.Equal(t, []weir.RouteStats{
		{Route: "a"}, {Route: "b", State: weir.Held, Explanation: "Outer.", Limit: 4, InFlight: 2, Admitted: 8, Rejected: 3},
	}, s.Routes)
}

func TestAKeyedsRoutesAreBoundedAndTheirTotalsNeverFall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keyedOf(t, func(key string) weir.Gate {
			return &showing{weir.Stats{
				Explanation: "About " + key + ".",
				Routes:      []weir.RouteStats{{Route: "own " + key, Admitted: 1}, {Route: "shared", Admitted: 1}},
				Decisions:   []weir.Decision{{At: time.Now(), State: weir.Held}},
			}}
		})
		const keys = 2000
		last := map[string]uint64{}
		for i := range keys {
			acquire(t, k, fmt.Sprint(i)).Done(weir.Success)
			if time.Sleep(time.Second); i%100 == 99 {
				for _, r := range k.Stats().Routes {
					require.GreaterOrEqual(t, r.Admitted, last[r.Route], r.Route)
					last[r.Route] = r.Admitted
				}
			}
		}
		s := k.Stats()
		require.Less(t, s.Readings[0].Value, float64(keys), "some keys have been dropped")
		assert.Len(t, last, 257)
		assert.Len(t, s.Routes, 257)
		assert.Equal(t, []uint64{keys, keys - 255}, []uint64{last["shared"], last["(other)"]})
		assert.LessOrEqual(t, len(s.Explanation), 2048)
		require.Len(t, s.Decisions, 64)
		assert.Equal(t, fmt.Sprint(keys-1), s.Decisions[63].Key)
	})
}

func TestAGateThatPanicsDoesNotPinItsKey(t *testing.T) {
	k, err := weir.NewKeyed(weir.KeyedConfig{MaxKeys: 1, New: func(key string) (weir.Gate, error) {
		if key == "bad" {
			return panicking{}, nil
		}
		return weir.Chain(), nil
	}})
	require.NoError(t, err)
	assert.Panics(t, func() { acquire(t, k, "bad") })
	acquire(t, k, "good")
}
