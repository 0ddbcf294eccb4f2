package breaker_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
)

// streams opens n streams, each of which has sent two events.
func (f fixture) streams(n int) (open []weir.Permit) {
	f.t.Helper()
	for range n {
		p := f.admit()
		p.Event()
		p.Event()
		open = append(open, p)
	}
	return open
}

func end(permits []weir.Permit, o weir.Outcome) {
	for _, p := range permits {
		p.Done(o)
	}
}

func TestAProbeThatStreamsIsSettledOnceByItsFirstEvent(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.tripAndWait()
		end(f.streams(1), weir.Success)
		f.streams(1)
		f.is(breaker.HalfOpen)
		f.streams(1)
		f.is(breaker.Closed)
		require.Equal(t, 2, f.Stats().InFlight)

		f.tripAndWait()
		end(f.streams(1), weir.Failure)
		f.is(breaker.Open)
	})
}

func TestOpenStreamsCountInTheShare(t *testing.T) {
	run(t, breaker.Config{}, func(f fixture) {
		f.streams(100)
		f.calls(99, weir.Failure)
		f.is(breaker.Closed)
		f.calls(1, weir.Failure)
		f.is(breaker.Open)
	})
}

func TestOnlyAYoungStreamThatBreaksIsAFailure(t *testing.T) {
	for age, want := range map[time.Duration]breaker.State{0: breaker.Open, 10*time.Second - 1: breaker.Open, 10 * time.Second: breaker.Closed} {
		run(t, breaker.Config{FailureShare: 1}, func(f fixture) {
			open := f.streams(10)
			time.Sleep(age)
			end(open, weir.Overload)
			f.is(want)
		})
	}
}

func TestAStreamIsSlowOnlyIfItsFirstEventIs(t *testing.T) {
	run(t, breaker.Config{SlowCall: time.Second, MinCalls: 2}, func(f fixture) {
		long := f.streams(10)
		time.Sleep(time.Hour)
		end(long, weir.Success)
		for range 2 {
			f.is(breaker.Closed)
			late := f.admit()
			time.Sleep(2 * time.Second)
			late.Event()
			late.Done(weir.Failure)
		}
		f.is(breaker.Open)
	})
}

type handClock struct {
	weir.Clock
	now time.Duration
}

func (c *handClock) Now() time.Duration { return c.now }

func TestRunsOnAClockOfItsOwn(t *testing.T) {
	for _, start := range []time.Duration{0, -time.Hour} {
		clock := &handClock{now: start}
		b, err := breaker.New(breaker.Config{Clock: clock})
		require.NoError(t, err)
		require.NoError(t, b.Update(breaker.Config{OpenFor: time.Minute}))
		require.Same(t, clock, b.Config().Clock)
		f := fixture{b, t}
		f.calls(10, weir.Failure)
		clock.now += 59 * time.Second
		f.refuses(time.Second)
		clock.now += time.Second
		f.calls(3, weir.Success)
		f.is(breaker.Closed)
	}
}
