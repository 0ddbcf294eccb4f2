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
	type look struct {
		gap     time.Duration
		length  int
		crowded bool
	}
	const brief, long = time.Millisecond, 20 * time.Millisecond
	for name, looks := range map[string][]look{
		"a queue that grows":        {{brief, 5, false}, {brief, 12, false}, {brief, 13, true}, {brief, 4, false}},
		"a stall that drains":       {{long, 40, false}, {brief, 39, false}, {brief, 3, false}, {long, 40, false}},
		"a stall that does not":     {{long, 40, false}, {brief, 30, false}, {brief, 43, true}},
		"a stall within a crowd":    {{brief, 20, true}, {long, 60, true}},
		"calls as long as a stall":  {{long, 4, false}, {long, 8, false}, {long, 12, false}, {long, 16, false}, {long, 20, true}},
		"a drained stall is no use": {{long, 40, false}, {brief, 0, false}, {brief, 13, true}},
	} {
		var q queue
		for i, l := range looks {
			assert.Equal(t, l.crowded, q.crowded(l.length, 1, l.gap), "%s, look %d", name, i)
		}
	}
	assert.False(t, new(queue).crowded(40, 4, brief), "four cores share a queue of 40")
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
		watch.Yield()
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
