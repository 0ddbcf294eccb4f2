package adaptive_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
)

func TestAutoLetsQueuesComeAndGoAtASmallBackend(t *testing.T) {
	var backends []sim.Backend
	for workers := 1; workers <= 2; workers++ {
		random := pool(workers, 10*ms, 0)
		random.Service[0].Exponential = true
		backends = append(backends, random, pool(workers, 10*ms, 0), pool(workers, 10*ms, 0.4))
	}
	overCases(t, backends, func(t trial, b sim.Backend) {
		r := t.play(adaptive.Config{}, story(phase(5*time.Minute, 80*float64(b.Workers), b)))
		assert.Less(t, refusedOf(r.Summary), 0.01, "%d workers, %+v", b.Workers, b.Service)
	})
}

func TestAutoTellsALongerPathFromAQueue(t *testing.T) {
	overSeeds(t, func(t trial) {
		for _, network := range []time.Duration{10 * ms, 40 * ms, 150 * ms} {
			far := usual
			far.Network = network
			r := t.play(adaptive.Config{}, story(phase(10*time.Second, 1000, usual), phase(50*time.Second, 1000, far)))
			assert.Greater(t, r.Goodput, 0.99, "%v further", network)
			assert.InEpsilon(t, (10*ms + network).Seconds(), r.stats().Baseline.Seconds(), 0.15)
		}
	})
}

func TestAutoShedsNothingWhenCallsBecomeDearerAndStillFit(t *testing.T) {
	overSeeds(t, func(t trial) {
		dearer := sim.Backend{Workers: 20, Service: []sim.Class{{Share: 3, Mean: 10 * ms, Sigma: 0.3}, {Share: 1, Mean: 100 * ms, Sigma: 0.3}}}
		r := t.play(adaptive.Config{}, story(phase(10*time.Second, 300, usual), phase(50*time.Second, 300, dearer)))
		assert.Less(t, refusedOf(r.Summary), 0.002)
	})
}

func TestLongPollsDoNotCrowdOutOtherCalls(t *testing.T) {
	servedBeside := func(polls int) (served int) {
		synctest.Test(t, func(t *testing.T) {
			l, workers := newLimiter(t, adaptive.Config{}), make(chan struct{}, 16)
			bunches(t, l, workers, 4, ms, time.Second)
			hold(t, l, polls)
			bunches(t, l, workers, 4, ms, 2*time.Second)
			served = 12*4000 - bunches(t, l, workers, 12, ms/4, time.Second)
		})
		return served
	}
	assert.InEpsilon(t, servedBeside(0), servedBeside(200), 0.05)
}

func TestAutoRidesOutPauses(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(10_000, 20*ms, 0.3)
		s := story(phase(9*time.Second, 200, b), phase(time.Second, 200, stalled(b)))
		s.Repeat = 10
		assert.Less(t, refusedOf(t.play(adaptive.Config{}, s).Summary), 0.01)
	})
}

func TestAutoRidesOutABurstEachMinute(t *testing.T) {
	overSeeds(t, func(t trial) {
		b := pool(32, 100*ms, 0.3)
		s := story(phase(59700*ms, 100, b), phase(300*ms, 1100, b))
		s.Repeat = 5
		assert.Less(t, refusedOf(t.play(adaptive.Config{}, s).Summary), 0.01)
	})
}

// In the outage only health checks succeed, so they are all that the baseline knows.
func TestAutoLetsSlowCallsInAfterAnOutageOfQuickErrors(t *testing.T) {
	overSeeds(t, func(t trial) {
		outage := pool(10_000, ms, 0.3)
		outage.ErrorShare = 0.9
		s := story(phase(10*time.Minute, 10, outage), phase(10*time.Minute, 10, pool(10_000, 20*time.Second, 0.3)))
		s.Timeout = 2 * time.Minute
		assert.Less(t, t.play(adaptive.Config{}, s).mean(660, 1200, refused), 0.01)
	})
}

func TestAutoShedsNothingForFailuresThatLoadDidNotCause(t *testing.T) {
	overSeeds(t, func(t trial) {
		for _, kind := range []sim.ErrorKind{sim.QuickError, sim.Pushback, sim.Hang, sim.Impatient} {
			b := pool(10_000, 50*ms, 0.3)
			broken := b
			broken.ErrorShare, broken.ErrorKind = 0.3, kind
			r := t.play(adaptive.Config{}, story(phase(20*time.Second, 100, b), phase(2*time.Minute, 100, broken)))
			assert.Less(t, refusedOf(r.Summary), 0.02, kind.String())
		}
	})
}

func TestLeakedPermitsShedNothingBelowMaxLimitAndShowInStats(t *testing.T) {
	const most = 2000
	overSeeds(t, func(seeded trial) {
		synctest.Test(seeded.T, func(t *testing.T) {
			l, rng, start := newLimiter(t, adaptive.Config{MaxLimit: most}), seeded.rand(), time.Now()
			var calls, refusals, leaks int
			for ; leaks < most-20 && calls < 10*most; calls++ {
				time.Sleep(time.Duration(rng.ExpFloat64() * float64(5*ms)))
				switch permit, err := l.Acquire(t.Context(), weir.Request{}); {
				case err != nil:
					refusals++
				case rng.Float64() < 0.3:
					leaks++
				default:
					time.AfterFunc(10*ms, func() { permit.Done(weir.Success) })
				}
			}
			time.Sleep(20 * ms)
			stats := l.Stats()
			assert.Less(t, share(refusals, calls), 0.01)
			assert.Equal(t, leaks, stats.InFlight)
			assert.InDelta(t, time.Since(start).Seconds(), stats.Oldest.Seconds(), 1)
			assert.LessOrEqual(t, admitted(l, most, weir.Request{}), most-leaks)
		})
	})
}

func TestAutoExpectsRunsOfTimeoutsWhereMostCallersGiveUp(t *testing.T) {
	overCases(t, []float64{0.75, 0.85, 0.95}, func(t trial, impatient float64) {
		b := pool(10_000, 200*ms, 0.3)
		b.Service = append(b.Service, sim.Class{Share: 0.1, Mean: 3 * time.Second, Sigma: 0.3})
		b.ErrorShare, b.ErrorKind = impatient, sim.Impatient
		s := story(phase(3*time.Minute, 500, b))
		s.Timeout = time.Minute
		assert.Less(t, refusedOf(t.play(adaptive.Config{}, s).Summary), 0.03)
	})
}
