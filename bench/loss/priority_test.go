package loss

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/testkit"
)

// An admit asks a limiter for a slot, and returns what frees it, or nil.
type admit func(ctx context.Context, critical bool) (done func())

const (
	workers    = 32
	service    = 20 * time.Millisecond
	capacity   = float64(workers * time.Second / service)
	calm, load = 10 * time.Second, time.Minute
)

type tally struct {
	mu               sync.Mutex
	critical, served int
	criticalLatency  latency.Sketch
}

// overload plays half load and then a multiple of capacity, a fifth of it
// critical, on goroutines: the peer's prioritised limiter blocks on real channels.
func overload(t *testing.T, multiple float64, limiter func(*testing.T) admit) (sum *tally) {
	sum = new(tally)
	synctest.Test(t, func(t *testing.T) {
		ask, pool, rng := limiter(t), make(chan struct{}, workers), rand.New(rand.NewPCG(*seed, 0))
		var callers sync.WaitGroup
		for start := time.Now(); time.Since(start) < calm+load; {
			into, rate := sum, multiple*capacity
			if time.Since(start) < calm {
				into, rate = new(tally), capacity/2
			}
			time.Sleep(time.Duration(rng.ExpFloat64() / rate * float64(time.Second)))
			critical, work := rng.IntN(5) == 0, time.Duration(float64(service)*math.Exp(0.4*rng.NormFloat64()-0.08))
			callers.Go(func() { into.call(ask, pool, critical, work) })
		}
		callers.Wait()
	})
	return sum
}

func (s *tally) call(ask admit, pool chan struct{}, critical bool, work time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	start := time.Now()
	done := ask(ctx, critical)
	if done != nil {
		pool <- struct{}{}
		time.Sleep(work)
		<-pool
		done()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if critical {
		s.critical++
	}
	if done != nil && ctx.Err() == nil {
		if s.served++; critical {
			s.criticalLatency.Add(time.Since(start))
		}
	}
}

func weirAdmit(t *testing.T) admit {
	l, err := adaptive.New(adaptive.Config{})
	require.NoError(t, err)
	return func(ctx context.Context, critical bool) func() {
		var r weir.Request
		if critical {
			r.Priority = weir.Critical
		}
		permit, err := l.Acquire(ctx, r)
		if err != nil {
			return nil
		}
		return func() { permit.Done(weir.Success) }
	}
}

func peerAdmit(t *testing.T) admit {
	prioritizer := adaptivelimiter.NewPrioritizer()
	t.Cleanup(prioritizer.ScheduleCalibrations(t.Context(), time.Second))
	l := adaptivelimiter.NewBuilder[struct{}]().WithQueueing(2, 3).BuildPrioritized(prioritizer)
	return func(ctx context.Context, critical bool) func() {
		level := priority.Medium
		if critical {
			level = priority.VeryHigh
		}
		permit, err := l.AcquirePermitWithPriority(ctx, level)
		if err != nil {
			return nil
		}
		return permit.Record
	}
}

func TestPriorities(t *testing.T) {
	testkit.LongSimulation(t)
	idle := overload(t, 0.2, weirAdmit).criticalLatency.Quantile(0.99)
	ours, theirs := overload(t, 3, weirAdmit), overload(t, 3, peerAdmit)
	out := [][]string{{"at 3x, idle p99 " + display.Duration(idle), "critical served", "critical p99", "goodput"}}
	for i, s := range []*tally{ours, theirs} {
		out = append(out, []string{
			[]string{"weir", "failsafe-go"}[i], display.Percent(float64(s.criticalLatency.Count()) / float64(s.critical)),
			display.Duration(s.criticalLatency.Quantile(0.99)), display.Percent(float64(s.served) / capacity / load.Seconds()),
		})
	}
	display.Table(os.Stdout, 1, out)
	assert.Less(t, ours.criticalLatency.Quantile(0.99), idle*3/2)
}
