package runq

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCrowding(t *testing.T) {
	const ms = time.Millisecond
	type look struct {
		gap     time.Duration
		length  int
		crowded bool
	}
	for name, looks := range map[string][]look{
		"a queue that grows":      {{ms, 5, false}, {ms, 12, false}, {ms, 13, true}, {ms, 4, false}},
		"a stall's backlog":       {{20 * ms, 30, false}, {ms, 32, false}, {ms, 33, true}},
		"a stall is forgotten":    {{5 * ms, 17, false}, {4 * ms, 17, false}, {4 * ms, 17, false}, {4 * ms, 17, false}, {4 * ms, 17, true}},
		"a lull is no stall":      {{20 * ms, 0, false}, {ms, 13, true}},
		"a flood after long rest": {{time.Hour, 1000, true}},
	} {
		q, now := queue{cost: ms, timed: costMemory}, time.Duration(0)
		for i, l := range looks {
			now += l.gap
			assert.Equal(t, l.crowded, q.crowded(l.length, now, l.gap), "%s, look %d", name, i)
		}
	}
}

func TestShortQueueStaysInViewWhileShedding(t *testing.T) {
	q := queue{cost: time.Millisecond, timed: costMemory}
	q.refused(0)
	assert.True(t, q.crowded(5, shedMemory-1, 0))
	assert.False(t, q.crowded(5, shedMemory, 0))
}

func TestCheapHandlersAreLeftAlone(t *testing.T) {
	var q queue
	q.took(time.Second)
	assert.False(t, q.crowded(1000, 0, 0), "too few calls have been timed")
	for range 300 {
		q.took(10 * time.Microsecond)
	}
	q.took(time.Second)
	assert.False(t, q.crowded(1000, 0, 0), "one call was preempted")
	for range 10 {
		q.took(time.Millisecond)
	}
	assert.True(t, q.crowded(1000, 0, 0))
}

func TestYieldingPutsWaitingCallsInFlight(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const many = 50
	watch := New()
	var inFlight atomic.Int32
	var crowded atomic.Bool
	var callers sync.WaitGroup
	var call func(generation int)
	call = func(generation int) {
		if inFlight.Add(1) > many {
			crowded.Store(true)
		}
		defer inFlight.Add(-1)
		defer watch.End(watch.Begin())
		for start := time.Now(); time.Since(start) < 2*lookEvery; {
			runtime.KeepAlive(start)
		}
		for range min(generation, 2) { // two calls arrive for each one served
			callers.Go(func() { call(generation - 1) })
		}
	}
	call(9)
	callers.Wait()
	assert.True(t, crowded.Load())
}
