package weir_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
)

var errJob = errors.New("the job failed")

func limiterFor(t *testing.T, c adaptive.Config) *adaptive.Limiter {
	limiter, err := adaptive.New(c)
	require.NoError(t, err)
	return limiter
}

func TestDoJudgesByTheError(t *testing.T) {
	for err, want := range map[error]weir.Outcome{
		nil:              weir.Success,
		errJob:           weir.Failure,
		context.Canceled: weir.Ignore,
		fmt.Errorf("query: %w", context.DeadlineExceeded): weir.Overload,
		os.ErrDeadlineExceeded:                            weir.Overload,
		weir.Reject(weir.AtLimit, 0):                      weir.Unused,
	} {
		var gate gatetest.Recorder
		assert.Equal(t, err, weir.Do(t.Context(), &gate, weir.Request{}, func(context.Context) error { return err }))
		gate.Await(t, want)
	}
}

func TestDoGoesByTheContextWhateverTheDriverSays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		ctx, cancel := context.WithTimeout(weir.WithPriority(t.Context(), weir.High), time.Second)
		defer cancel()
		require.ErrorIs(t, weir.Do(ctx, &gate, weir.Request{Route: "load"}, func(ctx context.Context) error {
			<-ctx.Done()
			return errJob
		}), errJob)
		gate.Await(t, weir.Overload)
		assert.Equal(t, []weir.Request{{Route: "load", Priority: weir.High}}, gate.Requests())
	})
}

func TestDoFreesItsSlotOnAPanicAndRunsNothingThatIsRefused(t *testing.T) {
	var gate gatetest.Recorder
	broken := func(context.Context) error { panic("broken") }
	assert.PanicsWithValue(t, "broken", func() { _ = weir.Do(t.Context(), &gate, weir.Request{}, broken) })
	gate.Await(t, weir.Failure)
	require.ErrorIs(t, weir.Do(t.Context(), gatetest.Refusing{Err: weir.ErrRejected}, weir.Request{}, broken), weir.ErrRejected)
}

func TestDoAllocatesNothing(t *testing.T) {
	limiter, ctx := limiterFor(t, adaptive.Config{Algorithm: adaptive.Fixed(1)}), t.Context()
	for _, err := range []error{nil, errJob, context.DeadlineExceeded} {
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			_ = weir.Do(ctx, limiter, weir.Request{Route: "load"}, func(context.Context) error { return err })
		}), err)
	}
}

func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func TestEachFillsAFixedLimitWithOrWithoutAQueue(t *testing.T) {
	for _, queue := range []adaptive.Queue{{}, {MaxWait: time.Millisecond}, {Backpressure: true}} {
		synctest.Test(t, func(t *testing.T) {
			var sum atomic.Int64
			start, limiter := time.Now(), limiterFor(t, adaptive.Config{Algorithm: adaptive.Fixed(10), Queue: queue})
			require.NoError(t, weir.Each(t.Context(), limiter, weir.Request{}, upTo(100), func(_ context.Context, job int) error {
				time.Sleep(time.Second)
				sum.Add(int64(job))
				return nil
			}))
			assert.Equal(t, int64(99*100/2), sum.Load())
			assert.InEpsilon(t, 10*time.Second, time.Since(start), 0.05, "%+v", queue)
		})
	}
}

func TestEachFindsItsBackendsCapacity(t *testing.T) {
	const jobs, service = 10_000, 20 * time.Millisecond
	for _, workers := range []int{4, 50} {
		for _, queue := range []adaptive.Queue{{}, {Backpressure: true}} {
			synctest.Test(t, func(t *testing.T) {
				pool, start := make(chan struct{}, workers), time.Now()
				var work, took atomic.Int64
				limiter := limiterFor(t, adaptive.Config{Queue: queue})
				require.NoError(t, weir.Each(t.Context(), limiter, weir.Request{}, upTo(jobs), func(context.Context, int) error {
					begun, d := time.Now(), service/2+rand.N(service)
					pool <- struct{}{}
					time.Sleep(d)
					<-pool
					work.Add(int64(d))
					took.Add(int64(time.Since(begun)))
					return nil
				}))
				busy, slowdown := float64(work.Load())/float64(workers)/float64(time.Since(start)), float64(took.Load())/float64(work.Load())
				assert.Greater(t, busy, 0.85, "%d workers, %+v", workers, queue)
				assert.Less(t, slowdown, 5.0, "%d workers, %+v", workers, queue)
			})
		}
	}
}

func TestEachRampsUpToABacklogThatFollowsATrickle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		jobs := func(yield func(int) bool) {
			for i := 0; i < 2000 && yield(i); i++ {
				if i < 1000 {
					time.Sleep(2 * time.Second)
				}
			}
		}
		go func() {
			time.Sleep(2000*time.Second + time.Second/2)
			assert.Equal(t, 8, gate.InFlight())
			time.Sleep(2 * time.Second)
			assert.Equal(t, 32, gate.InFlight())
		}()
		require.NoError(t, weir.Each(t.Context(), &gate, weir.Request{}, jobs, func(context.Context, int) error {
			time.Sleep(time.Second)
			return nil
		}))
	})
}

func TestEachStopsAtTheFirstErrorThatIsNotSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := limiterFor(t, adaptive.Config{Algorithm: adaptive.Fixed(2)})
		err := weir.Each(t.Context(), limiter, weir.Request{}, upTo(1000), func(ctx context.Context, job int) error {
			switch job {
			case 0:
				<-ctx.Done()
				return ctx.Err()
			case 1:
				return weir.Skip(os.ErrDeadlineExceeded)
			case 2:
				return weir.Skip(nil)
			case 3:
				time.Sleep(time.Second)
				return errJob
			}
			t.Error("a job began after the error")
			return nil
		})
		require.ErrorIs(t, err, errJob)
		assert.Equal(t, [weir.NumOutcomes]uint64{weir.Success: 1, weir.Failure: 1, weir.Overload: 1, weir.Ignore: 1}, limiter.Stats().Completed)
	})
}

func TestEachGivesUpOnlyWhereWaitingCannotHelp(t *testing.T) {
	for refusal, want := range map[error]error{
		weir.Reject(weir.SoldOut, 0):            weir.ErrRejected,
		errJob:                                  errJob,
		weir.Reject(weir.OverRate, time.Second): context.DeadlineExceeded,
		weir.Reject(weir.AtLimit, 0):            context.DeadlineExceeded,
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := weir.Each(ctx, gatetest.Refusing{Err: refusal}, weir.Request{}, upTo(1), func(context.Context, int) error { return nil })
			require.ErrorIs(t, err, want)
		})
	}
}
