package breaker_test

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
)

type fixture struct {
	*breaker.Breaker
	t *testing.T
}

// run gives test a breaker in virtual time.
func run(t *testing.T, c breaker.Config, test func(f fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b, err := breaker.New(c)
		require.NoError(t, err)
		test(fixture{b, t})
	})
}

func (f fixture) admit() weir.Permit {
	f.t.Helper()
	p, err := f.Acquire(f.t.Context(), weir.Request{})
	require.NoError(f.t, err)
	return p
}

func (f fixture) calls(n int, o weir.Outcome) {
	f.t.Helper()
	for range n {
		f.admit().Done(o)
	}
}

func (f fixture) refuses(retryAfter time.Duration) {
	f.t.Helper()
	_, err := f.Acquire(f.t.Context(), weir.Request{})
	var r *weir.Rejection
	require.ErrorAs(f.t, err, &r)
	assert.Equal(f.t, weir.BreakerOpen, r.Reason())
	assert.Equal(f.t, retryAfter, r.RetryAfter())
}

func (f fixture) is(want breaker.State) {
	f.t.Helper()
	require.Equal(f.t, want, f.State())
}

func (f fixture) tripAndWait() {
	f.t.Helper()
	f.calls(f.Config().MinCalls, weir.Failure)
	f.is(breaker.Open)
	time.Sleep(f.Config().OpenFor)
}

func TestOpensAtTheShareOnceThereIsVolume(t *testing.T) {
	run(t, breaker.Config{MinCalls: 30, FailureShare: 0.4, OpenFor: 4 * time.Second}, func(f fixture) {
		f.calls(18, weir.Success)
		f.calls(11, weir.Overload)
		f.is(breaker.Closed)
		f.calls(1, weir.Failure)
		f.refuses(4 * time.Second)
		time.Sleep(3 * time.Second)
		f.refuses(time.Second)
		time.Sleep(time.Second)
		f.calls(2, weir.Success)
		f.is(breaker.HalfOpen)
		f.calls(1, weir.Success)
		f.is(breaker.Closed)
	})
}

func TestStaysClosedBelowTheShare(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		for range 1000 {
			f.calls(2, weir.Success)
			f.calls(1, weir.Failure)
			time.Sleep(100 * time.Millisecond)
		}
		f.is(breaker.Closed)
	})
}

func TestCancelsCountForNothing(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.calls(90, weir.Ignore)
		f.calls(10, weir.Failure)
		f.is(breaker.Open)
	})
	run(t, breaker.Config{}, func(f fixture) {
		f.calls(100, weir.Ignore)
		f.calls(1, weir.Failure)
		f.is(breaker.Closed)
	})
}

func TestOldFailuresRollOut(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.calls(9, weir.Failure)
		assert.False(t, f.Idle())
		time.Sleep(10 * time.Second)
		assert.True(t, f.Idle())
		f.calls(6, weir.Success)
		f.calls(5, weir.Failure)
		f.is(breaker.Closed)
	})
}

func TestRareCallsOpenItByFailingInARow(t *testing.T) {
	for _, gap := range []time.Duration{2 * time.Second, time.Hour} {
		run(t, breaker.Config{}, func(f fixture) {
			rarely := func(n int, o weir.Outcome) {
				for range n {
					time.Sleep(gap)
					f.calls(1, o)
				}
			}
			rarely(9, weir.Failure)
			rarely(1, weir.Success)
			rarely(9, weir.Failure)
			rarely(1, weir.Ignore)
			rarely(9, weir.Failure)
			rarely(1, weir.Unused)
			f.is(breaker.Closed)
			rarely(1, weir.Overload)
			f.is(breaker.Open)
		})
	}
}

func TestAStreakAmongManyCallsDoesNotOpenIt(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.calls(1000, weir.Success)
		f.calls(100, weir.Failure)
		f.is(breaker.Closed)
	})
}

func TestSuccessesCountForAsLongAsFailuresDo(t *testing.T) {
	for age, want := range map[time.Duration]breaker.State{
		0: breaker.Closed, 10*time.Second - 1: breaker.Closed, 10 * time.Second: breaker.Open, time.Hour: breaker.Open,
	} {
		run(t, breaker.Config{}, func(f fixture) {
			f.tripAndWait()
			f.calls(3, weir.Success)
			time.Sleep(25 * time.Second)
			f.calls(100, weir.Success)
			time.Sleep(age / 2)
			f.calls(1, weir.Success)
			time.Sleep(age - age/2)
			for i := 0; i < 10 && f.State() == breaker.Closed; i++ {
				f.calls(1, weir.Failure)
			}
			f.is(want)
		})
	}
}

func TestTimeoutsLongerThanTheWindowCount(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		var permits []weir.Permit
		for range 10 {
			permits = append(permits, f.admit())
		}
		time.Sleep(30 * time.Second)
		for _, p := range permits {
			p.Done(weir.Overload)
		}
		f.is(breaker.Open)
	})
}

func TestSlowCallsCountAsFailures(t *testing.T) {
	run(t, breaker.Config{SlowCall: time.Second, MinCalls: 1}, func(f fixture) {
		for _, took := range []time.Duration{time.Second, time.Second + 1} {
			f.is(breaker.Closed)
			p := f.admit()
			time.Sleep(took)
			p.Done(weir.Success)
		}
		f.is(breaker.Open)
	})
}

func TestFailedProbeReopens(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.tripAndWait()
		f.calls(2, weir.Success)
		f.calls(1, weir.Failure)
		f.refuses(5 * time.Second)
	})
}

func TestAWindowOfProbesThatDoNotFailClosesIt(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.tripAndWait()
		for range 10 {
			f.calls(5, weir.Ignore)
			f.is(breaker.HalfOpen)
			time.Sleep(time.Second)
		}
		f.calls(5, weir.Unused)
		f.calls(2, weir.Ignore)
		f.is(breaker.HalfOpen)
		f.calls(1, weir.Ignore)
		f.calls(1, weir.Failure)
		f.is(breaker.Closed)
	})
}

func TestHungProbeLosesItsPlace(t *testing.T) {
	run(t, breaker.Config{Probes: 1}, func(f fixture) {
		f.tripAndWait()
		hung := f.admit()
		f.refuses(0)
		time.Sleep(5 * time.Second)
		next := f.admit()
		hung.Done(weir.Ignore)
		f.refuses(0)
		next.Done(weir.Success)
		f.is(breaker.Closed)
	})
}

func TestProbeSlowerThanItsLeaseStillCloses(t *testing.T) {
	run(t, breaker.Config{Probes: 1}, func(f fixture) {
		f.tripAndWait()
		slow := f.admit()
		time.Sleep(time.Minute)
		slow.Done(weir.Success)
		f.is(breaker.Closed)
	})
}

func TestProbeRefusedByALaterGateIsReplacedAtOnce(t *testing.T) {
	run(t, breaker.Config{Probes: 1}, func(f fixture) {
		shut, err := breaker.New(breaker.Config{Force: breaker.ForceOpen})
		require.NoError(t, err)
		f.tripAndWait()
		_, err = weir.Chain(f, shut).Acquire(t.Context(), weir.Request{})
		require.ErrorIs(t, err, weir.ErrRejected)
		f.calls(1, weir.Success)
		f.is(breaker.Closed)
	})
}

func TestStragglersAreNotProbes(t *testing.T) {
	run(t, breaker.Config{Probes: 1}, func(f fixture) {
		good, bad := f.admit(), f.admit()
		f.tripAndWait()
		good.Done(weir.Success)
		bad.Done(weir.Failure)
		f.is(breaker.HalfOpen)
	})
}

func TestForcing(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		require.NoError(t, f.Force(breaker.ForceOpen))
		time.Sleep(time.Hour)
		f.refuses(0)
		assert.False(t, f.Idle())
		assert.Equal(t, weir.Shedding, f.Stats().Level)

		require.NoError(t, f.Force(breaker.ForceClosed))
		f.calls(100, weir.Failure)
		require.NoError(t, f.Force(breaker.Auto))
		f.calls(10, weir.Failure)
		f.is(breaker.Open)
		require.NoError(t, f.Force(breaker.ForceClosed))
		assert.Equal(t, weir.Safe, f.Stats().Level)
	})
}

func TestUpdateKeepsAnOpenBreakerOpen(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.calls(10, weir.Failure)
		time.Sleep(time.Second)
		require.NoError(t, f.Update(breaker.Config{}))
		f.refuses(4 * time.Second)
		require.Error(t, f.Update(breaker.Config{OpenFor: time.Second, Probes: -1}))
		f.refuses(4 * time.Second)
		require.NoError(t, f.Update(breaker.Config{OpenFor: time.Second}))
		f.refuses(time.Second)
		time.Sleep(time.Second)
		f.calls(3, weir.Success)
		f.calls(9, weir.Failure)
		f.is(breaker.Closed)
	})
}

func TestAbandonedBreakerTurnsIdle(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.tripAndWait()
		time.Sleep(4 * time.Minute)
		assert.False(t, f.Idle())
		time.Sleep(time.Minute)
		assert.True(t, f.Idle())
	})
}

func TestChangesAreReportedOutsideTheLock(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		var seen []breaker.State
		require.NoError(t, f.Update(breaker.Config{OnChange: func(_, to breaker.State) {
			seen = append(seen, f.State())
			f.is(to)
		}}))
		f.calls(10, weir.Failure)
		f.refuses(5 * time.Second)
		assert.Equal(t, weir.Shedding, f.Stats().Level)
		time.Sleep(time.Minute)
		assert.Equal(t, weir.Safe, f.Stats().Level, "a node that gets no calls must be sent some again")
		f.calls(3, weir.Success)
		f.admit()

		assert.Equal(t, []breaker.State{breaker.Open, breaker.HalfOpen, breaker.Closed}, seen)
		s := f.Stats()
		assert.Equal(t, map[weir.Cause]uint64{"open": 1, "half_open": 1, "closed": 1}, s.Changes)
		unused, err := breaker.New(breaker.Config{})
		require.NoError(t, err)
		assert.Equal(t, map[weir.Cause]uint64{"open": 0, "half_open": 0, "closed": 0}, unused.Stats().Changes)
		assert.Equal(t, []uint64{14, 1, 10}, []uint64{s.Admitted, s.Rejected, s.Completed[weir.Failure]})
		assert.Equal(t, 1, s.InFlight)
	})
}

func TestClosesAfterAnyHistory(t *testing.T) {
	run(t, breaker.Config{MinCalls: 3, OpenFor: 50 * time.Millisecond}, func(f fixture) {
		var wg sync.WaitGroup
		for seed := range uint64(8) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 500 {
					p, _ := f.Acquire(t.Context(), weir.Request{})
					time.Sleep(time.Duration(random.IntN(8)) * 10 * time.Millisecond)
					if random.IntN(10) > 0 {
						p.Done(weir.Outcome(random.IntN(weir.NumOutcomes)))
					}
				}
			})
		}
		wg.Wait()
		time.Sleep(50 * time.Millisecond)
		f.calls(3, weir.Success)
		f.is(breaker.Closed)
		assert.Greater(t, f.Stats().Changes["open"], uint64(10))
	})
}

func TestAllocatesNothing(t *testing.T) {
	for _, force := range []breaker.Override{breaker.Auto, breaker.ForceOpen} {
		b, err := breaker.New(breaker.Config{Force: force})
		require.NoError(t, err)
		assert.Zero(t, testing.AllocsPerRun(1000, func() {
			p, _ := b.Acquire(context.Background(), weir.Request{})
			p.Done(weir.Success)
		}))
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for field, c := range map[string]breaker.Config{
		"FailureShare": {FailureShare: math.NaN()},
		"MinCalls":     {MinCalls: -1},
		"Window":       {Window: 10},
		"OpenFor":      {OpenFor: -time.Second},
		"Probes":       {Probes: 1e6},
		"SlowCall":     {SlowCall: -1},
		"Force":        {Force: 9},
	} {
		_, err := breaker.New(c)
		require.ErrorContains(t, err, field)
	}
	var o breaker.Override
	require.NoError(t, o.UnmarshalText([]byte("Open")))
	assert.Equal(t, breaker.ForceOpen, o)
	assert.ErrorContains(t, o.UnmarshalText([]byte("ajar")), "auto, open, closed")
}
