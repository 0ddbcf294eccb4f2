package adaptive_test

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

func TestSwampedCoresBoundAPileUp(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	swamped := weir.Request{CPU: weir.CPUSwamped}
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		first, err := l.Acquire(t.Context(), weir.Request{Priority: weir.Critical})
		require.NoError(t, err)
		first.Done(weir.Success)
		assert.Equal(t, 16, admitted(l, 50, swamped))
		assert.Equal(t, 50, admitted(l, 50, weir.Request{CPU: weir.CPUBusy}), "the queue has gone")
		assert.Equal(t, 16, admitted(l, 50, weir.Request{CPU: weir.CPUSwamped, Priority: weir.Critical}), "the headroom")
		assert.Zero(t, admitted(l, 50, swamped))
		assert.Equal(t, adaptive.CauseSwamped, l.Stats().Cause)
		assert.Contains(t, rejection(t, l, swamped).Explanation(), "cores")

		assert.Equal(t, 40, admitted(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(40)}), 50, swamped))
		l = newLimiter(t, adaptive.Config{MinLimit: 30})
		assert.Equal(t, 30, admitted(l, 50, swamped))
		require.NoError(t, l.Update(adaptive.Config{MinLimit: 35}))
		assert.Equal(t, 5, admitted(l, 50, swamped))
		require.NoError(t, l.Update(adaptive.Config{Algorithm: adaptive.Fixed(60)}))
		assert.Equal(t, 25, admitted(l, 50, swamped))
	})
}

func TestSwampedCoresLeaveRoomForCallsThatWaitElsewhere(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{})
		for i := range 500 { // fifty are in flight
			cpu := weir.CPUFree
			if i > 400 {
				cpu = weir.CPUSwamped
			}
			permit, err := l.Acquire(t.Context(), weir.Request{CPU: cpu})
			require.NoError(t, err)
			time.AfterFunc(50*ms, func() { permit.Done(weir.Success) })
			time.Sleep(ms)
		}
		time.Sleep(time.Second)
	})
}

func TestSwampedCoresHoldBackWaitingCalls(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Queue: adaptive.Queue{MaxWait: time.Second}})
		permits := make(chan weir.Permit, 100)
		for range cap(permits) {
			go func() {
				if permit, err := l.Acquire(t.Context(), weir.Request{CPU: weir.CPUSwamped}); err == nil {
					permits <- permit
				}
			}()
		}
		synctest.Wait()
		(<-permits).Done(weir.Success)
		assert.Equal(t, 8, l.Stats().InFlight)
	})
}

func TestAFewCallsThatComputeKeepTheCoreBusy(t *testing.T) {
	overSeeds(t, func(t trial) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
		const capacity = 1000
		b := sim.Backend{Workers: 1, Network: 20 * ms, Service: []sim.Class{{Share: 9, Mean: 50 * time.Microsecond}, {Share: 1, Mean: 9550 * time.Microsecond}}}
		s := story(phase(5*time.Second, 0.3*capacity, b), phase(30*time.Second, 2*capacity, b), phase(60*time.Second, 0.7*capacity, b))
		r := t.playAltered(s, func(r *weir.Request) { r.CPU = weir.CPUBusy })
		assert.Greater(t, r.mean(5, 35, served), 0.85*capacity)
		assert.Less(t, r.mean(40, 95, refused), 0.02)
	})
}
