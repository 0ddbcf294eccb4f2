package adaptive_test

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

// A line is a limiter of one slot, which is taken, and a log of what befalls its waiters.
type line struct {
	*adaptive.Limiter
	t      *testing.T
	mu     sync.Mutex
	holder weir.Permit
	log    []string
}

func script(t *testing.T, q adaptive.Queue, steps func(*line)) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: q})
		steps(&line{Limiter: l, t: t, holder: hold(t, l, 1)[0]})
	})
}

func (l *line) arrive(ctx context.Context, name string, r weir.Request) {
	go func() {
		permit, err := l.Acquire(ctx, r)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.log = append(l.log, name+" "+reason(err)); err == nil {
			l.holder = permit
		}
	}()
	synctest.Wait()
}

func (l *line) join(names ...string) {
	for _, name := range names {
		l.arrive(l.t.Context(), name, weir.Request{})
	}
}

func (l *line) release() {
	l.mu.Lock()
	holder := l.holder
	l.mu.Unlock()
	holder.Done(weir.Success)
	synctest.Wait()
}

// expect checks what has happened since it was last called.
func (l *line) expect(events ...string) {
	l.t.Helper()
	synctest.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	assert.Equal(l.t, events, l.log)
	l.log = nil
}

func TestABurstIsServedInOrderAndTimedApart(t *testing.T) {
	script(t, adaptive.Queue{MaxWait: time.Second}, func(l *line) {
		l.join("a", "b")
		l.expect()
		for _, next := range []string{"a admitted", "b admitted"} {
			time.Sleep(10 * ms)
			l.release()
			l.expect(next)
		}
		stats := l.Stats()
		assert.Equal(l.t, 10*ms, stats.Mean)
		assert.InDelta(l.t, 0.03, stats.Wait.Seconds, 1e-9)
	})
}

func TestAStandingQueueServesTheNewestAndShedsTheOldest(t *testing.T) {
	script(t, adaptive.Queue{MaxWait: 100 * ms, Size: 3}, func(l *line) {
		l.join("a")
		time.Sleep(60 * ms)
		l.join("b", "c", "d")
		l.expect("d queue_full")
		time.Sleep(60 * ms)
		l.expect("a stale")
		l.join("e", "f")
		l.expect("b queue_full")
		l.release()
		l.expect("f admitted")
	})
}

func TestAHigherPriorityGoesFirstAndTakesALowerOnesPlace(t *testing.T) {
	script(t, adaptive.Queue{MaxWait: time.Second, Size: 2}, func(l *line) {
		l.join("normal")
		l.arrive(l.t.Context(), "sheddable", weir.Request{Priority: weir.Sheddable})
		l.arrive(l.t.Context(), "critical", weir.Request{Priority: weir.Critical})
		l.expect("sheddable queue_full")
		l.release()
		l.release()
		l.expect("critical admitted", "normal admitted")
	})
}

func TestACallThatWouldMissItsDeadlineDoesNotWait(t *testing.T) {
	script(t, adaptive.Queue{MaxWait: time.Minute}, func(l *line) {
		for range 50 {
			time.Sleep(100 * ms)
			l.release()
			l.holder = hold(l.t, l.Limiter, 1)[0]
		}
		l.join("a", "b", "c")
		for name, timeout := range map[string]time.Duration{"hurried": 400 * ms, "relaxed": time.Second} {
			ctx, cancel := context.WithTimeout(l.t.Context(), timeout)
			l.t.Cleanup(cancel)
			l.arrive(ctx, name, weir.Request{})
		}
		l.expect("hurried deadline")
		time.Sleep(950 * ms)
		l.expect("relaxed deadline")
	})
}

func TestAWaiterCanGiveUpOrDeclineToWait(t *testing.T) {
	script(t, adaptive.Queue{Backpressure: true}, func(l *line) {
		ctx, cancel := context.WithCancel(l.t.Context())
		l.arrive(ctx, "a", weir.Request{})
		l.arrive(ctx, "b", weir.Request{NoWait: true})
		time.Sleep(24 * time.Hour)
		cancel()
		l.expect("b at_limit", "a context canceled")
		assert.Zero(l.t, l.Stats().Queued)
	})
}

func TestCancelsThatRaceWithGrantsLoseNoSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{Backpressure: true}}
		l := newLimiter(t, c)
		var callers sync.WaitGroup
		for i := range 1000 {
			ctx, cancel := context.WithCancel(t.Context())
			if i%2 == 0 {
				time.AfterFunc(time.Duration(i/4)*ms, cancel) // the instant at which a slot comes free
			}
			callers.Go(func() {
				defer cancel()
				if permit, err := l.Acquire(ctx, weir.Request{}); err == nil {
					time.Sleep(ms)
					permit.Done(weir.Success)
				}
			})
		}
		callers.Wait()
		require.EqualValues(t, 1000, l.Stats().Admitted+l.Stats().Rejected)

		hold(t, l, 1)
		for range 4 {
			callers.Go(func() { _, _ = l.Acquire(t.Context(), weir.Request{}) })
		}
		synctest.Wait()
		c.Algorithm = adaptive.Fixed(5)
		require.NoError(t, l.Update(c))
		callers.Wait()
		assert.Equal(t, 5, l.Stats().InFlight, "a higher limit wakes waiters with no release")
	})
}

func TestAQueueAddsLittleDelayUnderLastingOverload(t *testing.T) {
	overSeeds(t, func(t trial) {
		r := t.play(adaptive.Config{Queue: adaptive.Queue{MaxWait: 500 * ms}}, story(phase(20*time.Second, 4000, usual)))
		assert.Less(t, r.stats().Wait.Seconds/float64(r.Served), 0.03)
		assert.Less(t, r.Series[15].P90, 25*ms)
		assert.Greater(t, r.Goodput, 0.97)
	})
}

func TestBackpressureRunsABatchJobAtCapacity(t *testing.T) {
	overCases(t, []sim.Tier{{}, {Sharing: true, Contention: 0.1}}, func(t trial, tier sim.Tier) {
		s := story(sim.Phase{Length: 20 * time.Second, Callers: 10_000, Backends: []sim.Backend{usual}})
		s.Tiers, s.Timeout = []sim.Tier{tier}, time.Minute
		r := t.play(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}}, s)
		assert.Equal(t, r.Offered, r.Served)
		assert.Greater(t, r.mean(0, 20, served), 0.95*2000)
	})
}

func TestBackpressureFindsTheCapacityWhenAllCallsArriveAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, workers := newLimiter(t, adaptive.Config{Queue: adaptive.Queue{Backpressure: true}}), make(chan struct{}, 20)
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		start := time.Now()
		var callers sync.WaitGroup
		for range 5000 {
			callers.Go(func() {
				permit, err := l.Acquire(ctx, weir.Request{})
				assert.Equal(t, "admitted", reason(err))
				workers <- struct{}{}
				time.Sleep(40 * ms)
				<-workers
				permit.Done(weir.Success)
			})
		}
		callers.Wait()
		assert.Greater(t, 10/time.Since(start).Seconds(), 0.95)
	})
}

func TestAWaiterGetsPastCallsThatNeverEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
		hold(t, l, l.Stats().Limit)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_, err := l.Acquire(ctx, weir.Request{})
		assert.NoError(t, err)
	})
}

func TestEachOfManyWaitsGetsItsOwnAnswer(t *testing.T) {
	const callers, calls = 16, 500
	l := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1), Queue: adaptive.Queue{MaxWait: 50 * time.Microsecond, Size: 8}})
	var (
		inside, admitted atomic.Int64
		crowd            sync.WaitGroup
	)
	for caller := range callers {
		crowd.Go(func() {
			for i := range calls {
				ctx, cancel := context.WithCancel(t.Context())
				if i%3 == 0 {
					go cancel()
				}
				if permit, err := l.Acquire(ctx, weir.Request{Priority: []weir.Priority{weir.Normal, weir.High}[caller%2]}); err == nil {
					assert.EqualValues(t, 1, inside.Add(1))
					admitted.Add(1)
					runtime.Gosched()
					inside.Add(-1)
					permit.Done(weir.Success)
				}
				cancel()
			}
		})
	}
	crowd.Wait()
	s := l.Stats()
	assert.EqualValues(t, admitted.Load(), s.Admitted)
	assert.EqualValues(t, callers*calls, s.Admitted+s.Rejected)
	assert.Zero(t, s.InFlight+s.Queued)
}

func TestMaxWaitIsHowLongACallMayWait(t *testing.T) {
	for queue, want := range map[adaptive.Queue]time.Duration{
		{}: 0, {MaxWait: ms}: ms, {MaxWait: ms, Backpressure: true}: ms, {Backpressure: true}: math.MaxInt64,
	} {
		assert.Equal(t, want, newLimiter(t, adaptive.Config{Queue: queue}).MaxWait(), "%+v", queue)
	}
}
