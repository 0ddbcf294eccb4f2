package backoff_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/backoff"
	"github.com/weir/weir/internal/testkit"
)

// A link is a throttle and its backend, in virtual time.
type link struct {
	weir.Clock
	throttle *backoff.Throttle
	random   *rand.Rand
	now      time.Duration
	lag      time.Duration // before a refusal comes back
	refusals []refusal
}

type refusal struct {
	due    time.Duration
	permit weir.Permit
}

type counts struct{ offered, sent, accepted float64 }

func newLink(seed uint64, lag time.Duration) *link {
	l := &link{random: rand.New(rand.NewPCG(seed, 0)), lag: lag}
	l.throttle = backoff.New(backoff.Config{Clock: l, Seed: seed})
	return l
}

func (l *link) Now() time.Duration { return l.now }

// offer makes calls at random for a while, of each priority in turn.
func (l *link) offer(rate float64, length time.Duration, accepts func() bool, priorities ...weir.Priority) []counts {
	if priorities == nil {
		priorities = []weir.Priority{weir.Normal}
	}
	result := make([]counts, len(priorities))
	for i, end := 0, l.now+length; l.now < end; i = (i + 1) % len(priorities) {
		l.now += time.Duration(l.random.ExpFloat64() / rate * float64(time.Second))
		for ; len(l.refusals) > 0 && l.refusals[0].due <= l.now; l.refusals = l.refusals[1:] {
			l.refusals[0].permit.Done(weir.Overload)
		}
		result[i].offered++
		permit, err := l.throttle.Acquire(context.Background(), weir.Request{Priority: priorities[i]})
		if err != nil {
			continue
		}
		if result[i].sent++; accepts() {
			result[i].accepted++
			permit.Done(weir.Success)
		} else {
			l.refusals = append(l.refusals, refusal{l.now + l.lag, permit})
		}
	}
	return result
}

// quota accepts rate calls a second, counted afresh in each window.
func (l *link) quota(rate float64, window time.Duration) func() bool {
	var current time.Duration
	var used float64
	return func() bool {
		if start := l.now.Truncate(window); start != current {
			current, used = start, 0
		}
		used++
		return used <= rate*window.Seconds()
	}
}

func always() bool { return true }
func never() bool  { return false }

func TestBackendGetsAtMostTwiceWhatItAcceptsAndStaysFull(t *testing.T) {
	for _, c := range []struct {
		offered, capacity float64
		window, lag       time.Duration
	}{
		{2000, 200, 50 * time.Millisecond, time.Millisecond},
		{2000, 200, time.Second, time.Millisecond},
		{2000, 200, 100 * time.Millisecond, 100 * time.Millisecond},
		{5000, 20, time.Second, 10 * time.Millisecond},
		{3000, 1000, time.Second, 10 * time.Millisecond},
		{50, 5, time.Second, 10 * time.Millisecond},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			l := newLink(1, c.lag)
			backend := l.quota(c.capacity, c.window)
			l.offer(c.offered, 3*time.Second, backend)
			got := l.offer(c.offered, 20*time.Second, backend)[0]
			assert.LessOrEqual(t, got.sent, 2*got.accepted)
			assert.GreaterOrEqual(t, got.accepted, 0.95*20*c.capacity)
		})
	}
}

func TestFullRateReturnsWithinFiveSeconds(t *testing.T) {
	testkit.LongSimulation(t)
	for _, rate := range []float64{10, 300, 10_000} {
		for seed := range uint64(5) {
			l := newLink(seed+1, 5*time.Millisecond)
			l.offer(rate, 5*time.Second, never)
			assert.Less(t, l.offer(rate, 5*time.Second, never)[0].sent, 30.0, "only probes")
			assert.False(t, l.throttle.Idle())
			l.offer(rate, 5*time.Second, always)
			got := l.offer(rate, 2*time.Second, always)[0]
			assert.InDelta(t, got.offered, got.sent, 0, "at %v/s", rate)
		}
	}
}

func TestScatteredRefusalsDropNothing(t *testing.T) {
	for _, rate := range []float64{5, 50, 5000} {
		l := newLink(1, time.Millisecond)
		l.offer(rate, time.Duration(20_000/rate)*time.Second, func() bool { return l.random.Float64() > 0.25 })
		assert.Zero(t, l.throttle.Stats().Rejected, "at %v/s", rate)
	}
}

func TestDroppingStopsWhereItDoesNotHelp(t *testing.T) {
	l := newLink(1, time.Millisecond)
	faulty := func() bool { return l.random.Float64() > 0.55 }
	got := l.offer(500, 30*time.Second, faulty)[0]
	assert.Greater(t, got.sent, 0.9*got.offered)
	l.offer(500, 2*time.Second, never)
	assert.Less(t, l.offer(500, 5*time.Second, never)[0].sent, 30.0, "an outage is still seen")
}

func TestLowPrioritiesAreDroppedFirst(t *testing.T) {
	l := newLink(1, time.Millisecond)
	backend := l.quota(500, 20*time.Millisecond)
	l.offer(1500, 2*time.Second, backend)
	got := l.offer(1500, 10*time.Second, backend, weir.Critical, weir.Normal, weir.Sheddable)
	assert.Greater(t, got[0].sent, 0.99*got[0].offered)
	assert.InDelta(t, 0.8, got[1].sent/got[1].offered, 0.1)
	assert.Less(t, got[2].sent, 0.01*got[2].offered)
}

func TestStatsAddUpAndStrikesFade(t *testing.T) {
	l := newLink(1, 0)
	got := l.offer(1000, time.Second, never)[0]
	stats := l.throttle.Stats()
	assert.Equal(t, []uint64{uint64(got.sent), uint64(got.offered - got.sent)}, []uint64{stats.Admitted, stats.Rejected})
	assert.Equal(t, len(l.refusals), stats.InFlight)
	assert.Equal(t, weir.Shedding, stats.Level)
	l.now += time.Minute
	assert.True(t, l.throttle.Idle())
}

func TestCallsRefusedByALaterGateAreNotAccepted(t *testing.T) {
	l := newLink(1, 0)
	l.offer(1000, time.Second, never)
	for range 10_000 {
		l.now += time.Millisecond
		permit, _ := l.throttle.Acquire(t.Context(), weir.Request{})
		permit.Done(weir.Unused)
	}
	l.offer(1000, 20*time.Millisecond, never)
	assert.Less(t, l.offer(1000, time.Second, never)[0].sent, 20.0)
}
