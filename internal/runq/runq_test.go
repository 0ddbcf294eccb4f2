package runq

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
)

const ms = time.Millisecond

func TestAdvice(t *testing.T) {
	var (
		calm    = advice{}
		crowded = advice{yield: true}
		swamped = advice{weir.CPUSwamped, true}
	)
	type look struct {
		gap    time.Duration
		length int
		want   advice
	}
	for name, looks := range map[string][]look{
		"a queue that grows":      {{2 * ms, 5, calm}, {4 * ms, 12, calm}, {4 * ms, 13, swamped}, {4 * ms, 4, calm}},
		"a bunch":                 {{2 * ms, 0, calm}, {ms, 40, crowded}, {4 * ms, 38, crowded}},
		"a bunch that drains":     {{2 * ms, 0, calm}, {4 * ms, 40, crowded}, {4 * ms, 39, crowded}, {4 * ms, 38, crowded}},
		"a bunch that grows":      {{2 * ms, 0, calm}, {4 * ms, 40, crowded}, {4 * ms, 40, crowded}, {4 * ms, 45, swamped}},
		"a stall's backlog":       {{20 * ms, 20, calm}, {ms, 22, calm}, {ms, 23, crowded}},
		"a stall is forgotten":    {{6 * ms, 15, calm}, {4 * ms, 15, calm}, {4 * ms, 15, calm}, {4 * ms, 15, calm}, {4 * ms, 15, calm}, {4 * ms, 15, crowded}},
		"a lull is no stall":      {{20 * ms, 0, calm}, {ms, 13, crowded}},
		"a flood after long rest": {{time.Hour, 1000, crowded}},
	} {
		q, now := queue{cost: 2 * ms, timed: costMemory}, time.Duration(0)
		for i, l := range looks {
			now += l.gap
			assert.Equal(t, l.want, q.judge(now, l.length, float64(2*i)), "%s, look %d", name, i)
		}
	}
}

func TestShortQueueStaysInViewWhileShedding(t *testing.T) {
	q := queue{cost: ms, timed: costMemory}
	q.refused(0)
	assert.Equal(t, advice{}, q.judge(ms, 0, 0), "the refusal was not for want of cores")
	assert.Equal(t, advice{yield: true}, q.judge(2*ms, 5, 0), "one look proves little")
	for range lookMemory {
		q.judge(2*ms, 5, 0)
	}
	assert.Equal(t, advice{weir.CPUBusy, true}, q.judge(2*ms, 5, 0))
	assert.Equal(t, advice{}, q.judge(2*shedMemory, 5, 0))
}

func TestAnotherGatesRefusalDoesNotMakeABunchSwamping(t *testing.T) {
	q := queue{cost: ms, timed: costMemory, computing: true}
	q.refused(0)
	assert.NotEqual(t, weir.CPUSwamped, q.judge(ms, 30, 0).cpu)
}

func TestSlowHandlersNeedNotYield(t *testing.T) {
	q := queue{cost: 4 * timeSlice, timed: costMemory}
	assert.Equal(t, advice{cpu: weir.CPUSwamped}, q.judge(maxStall, 20, 4))
}

func TestABurstOfCallsThatMostlyWaitIsNotSwamping(t *testing.T) {
	q := queue{cost: 10 * ms, timed: costMemory}
	for now := ms; now < 100*ms; now += ms {
		assert.Equal(t, weir.CPUFree, q.judge(now, 400, float64(now/(50*time.Microsecond))).cpu)
	}
}

func TestCheapHandlersAreLeftAlone(t *testing.T) {
	var q queue
	q.took(ms)
	assert.Zero(t, q.judge(0, 1000, 0), "too few calls have been timed")
	for range 300 {
		q.took(10 * time.Microsecond)
	}
	q.took(time.Second)
	assert.Zero(t, q.judge(0, 1000, 0), "one call was preempted")
	for range costMemory {
		q.took(ms)
	}
	assert.True(t, q.judge(0, 1000, 0).yield)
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

func TestGoroutinesRunningBeyondTheCoresAreWaiting(t *testing.T) {
	assert.Equal(t, 5, waitingFor(2, 5, 1))
	assert.Equal(t, 67, waitingFor(2, 5, 64))
}

func TestGatherLetsAWaitingReaderRunFirst(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	watch := New()
	watch.queue = queue{cost: 2 * ms, timed: costMemory}
	const tries = 100
	first := 0
	for i := range tries {
		read := make(chan struct{})
		go close(read)
		watch.look(time.Duration(i+1) * ms)
		watch.Gather()
		select {
		case <-read:
			first++
		default:
			<-read
		}
	}
	assert.Greater(t, first, tries/2)
}
