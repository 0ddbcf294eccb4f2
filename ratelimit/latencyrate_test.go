package ratelimit_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/ratelimit"
)

// A backend serves calls in order, in virtual time.
type backend struct {
	handClock
	random   *rand.Rand
	gate     *ratelimit.LatencyRate
	capacity float64 // calls a second
	base     time.Duration
	freeAt   time.Duration
	running  []running
}

type running struct {
	permit weir.Permit
	end    time.Duration
}

func newBackend(c ratelimit.LatencyRateConfig) *backend {
	b := &backend{random: rand.New(rand.NewPCG(5, 6)), capacity: 2000, base: 10 * ms}
	c.Clock = b
	b.gate = must(ratelimit.NewLatencyRate(c))
	return b
}

// offer returns the calls admitted a second, and their 99th percentile.
func (b *backend) offer(perSecond float64, span time.Duration) (float64, time.Duration) {
	var took []time.Duration
	for until := b.now + span; b.now < until; {
		next := b.now + time.Duration(b.random.ExpFloat64()/perSecond*1e9)
		for ; len(b.running) > 0 && b.running[0].end <= next; b.running = b.running[1:] {
			b.now = b.running[0].end
			b.running[0].permit.Done(weir.Success)
		}
		b.now = next
		if permit, err := b.gate.Acquire(context.Background(), weir.Request{}); err == nil {
			b.freeAt = max(b.freeAt, b.now) + time.Duration(1e9/b.capacity)
			b.running = append(b.running, running{permit, b.freeAt + b.base})
			took = append(took, b.freeAt+b.base-b.now)
		}
	}
	slices.Sort(took)
	return float64(len(took)) / span.Seconds(), took[len(took)*99/100]
}

func TestLatencyRateHoldsItsTargetAndRecovers(t *testing.T) {
	testkit.LongSimulation(t)
	for _, capacity := range []float64{100, 400, 1000} {
		b := newBackend(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P99: 200 * ms}})
		b.offer(1600, 10*time.Second)
		require.Zero(t, b.gate.Stats().Rejected)

		b.capacity = capacity
		b.offer(1600, 30*time.Second)
		admitted, p99 := b.offer(1600, time.Minute)
		t.Logf("capacity %v: %.0f a second, p99 %v, %v", capacity, admitted, p99, b.gate.Stats().Changes)
		assert.Less(t, p99, 200*ms)
		assert.Greater(t, admitted, 0.7*capacity)
		assert.False(t, b.gate.Stats().TargetUnreachable)

		b.capacity = 2000
		b.offer(1600, 40*time.Second)
		admitted, _ = b.offer(1600, 10*time.Second)
		assert.Greater(t, admitted, 0.98*1600)
	}
}

func TestLatencyRateGivesUpOnATargetThatLoadDoesNotExplain(t *testing.T) {
	b := newBackend(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P90: 30 * ms}})
	b.base = 50 * ms
	b.offer(500, 30*time.Second)
	admitted, _ := b.offer(500, 20*time.Second)
	require.Greater(t, admitted, 0.95*500)
	require.True(t, b.gate.Stats().TargetUnreachable)
}

func TestLatencyRateKeepsToMaxRate(t *testing.T) {
	b := newBackend(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P99: time.Second}, MaxRate: 100})
	for _, rate := range []float64{100, 300} {
		c := b.gate.Config()
		c.MaxRate = rate
		require.NoError(t, b.gate.Update(c))
		admitted, _ := b.offer(1000, 10*time.Second)
		require.InEpsilon(t, rate, admitted, 0.02)
	}
}

func TestLatencyRateTimesAStreamToItsFirstEvent(t *testing.T) {
	var clock handClock
	gate := must(ratelimit.NewLatencyRate(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P99: 200 * ms}, Clock: &clock}))
	var open []weir.Permit
	for i := range 5000 {
		permit, err := gate.Acquire(t.Context(), weir.Request{})
		require.NoError(t, err)
		clock.now += 10 * ms
		permit.Event()
		if open = append(open, permit); len(open) > 1000 {
			open[0].Event()
			open[0].Done([]weir.Outcome{weir.Success, weir.Overload}[i%2])
			open = open[1:]
		}
	}
	s := gate.Stats()
	require.InEpsilon(t, 10*ms, s.P99, 0.1)
	require.Empty(t, s.Changes)
	require.Equal(t, 1000, s.InFlight)
}
