package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/target"
	"github.com/weir/weir/internal/ticket"
)

const (
	// defaultMinRate keeps samples coming, so that a recovery is seen.
	defaultMinRate = 1
	// A LatencyRate's burst is burstSeconds of its rate and at least minBurst:
	// enough for random arrivals, too little to build a queue.
	burstSeconds, minBurst = 0.02, 4
	// rateSamples is enough calls to measure the rate that a cut halves.
	rateSamples = 16
	// latencyWeight is that of each call in the typical latency. A slower average
	// lags behind a queue, and makes the rate swing.
	latencyWeight = 0.125
	// retune is the change in rate that is worth a new plan.
	retune = 0.03
)

// Target is the latency to stay under: the durations P90 and P99, and the Window
// over which they are measured, which is 10 s by default. It is the same type as
// adaptive.Target.
type Target = target.Target

// LatencyRateConfig configures a [LatencyRate].
type LatencyRateConfig struct {
	// Target is required, with at least one percentile.
	Target Target
	// MinRate and MaxRate bound the units admitted a second, from 1e-9 to 1e12.
	// The defaults are 1, or MaxRate if that is less, and no bound.
	MinRate, MaxRate float64
	// MaxWait is how long a call may wait, up to a day. The default is not at all.
	MaxWait time.Duration
	// Clock replaces the system clock. Update ignores it.
	Clock weir.Clock
}

func (c LatencyRateConfig) check() error {
	var noTarget error
	if c.Target.P90 == 0 && c.Target.P99 == 0 {
		noTarget = errors.New("no latency is set: Target needs P90 or P99")
	}
	return check.First("ratelimit", noTarget, c.Target.Check(),
		check.Optional("MaxRate", c.MaxRate, minRate, maxRate),
		check.Optional("MinRate", c.MinRate, minRate, c.ceiling()),
		checkWait(c.MaxWait),
	)
}

func (c LatencyRateConfig) floor() float64 {
	return cmp.Or(c.MinRate, min(defaultMinRate, c.ceiling()))
}

func (c LatencyRateConfig) window() time.Duration { return c.Target.Length() }

func (c LatencyRateConfig) ceiling() float64 { return cmp.Or(c.MaxRate, maxRate) }

// A LatencyRate halves the rate that it admits while latency is over target, and
// raises it again as far as the target allows. A stream's latency is the time to
// its first event. It is safe for concurrent use.
type LatencyRate struct {
	bucket gate[bucket, *bucket]

	// A rate a little too high builds a queue without end, so latency is no
	// function of it. The governor caps rate × latency instead, which by Little's
	// law is the work in flight, and the rate is that cap over the latency of late.
	mu         sync.Mutex
	config     LatencyRateConfig
	governor   *target.Governor
	latencies  latency.Window
	cause      weir.Cause
	changes    map[weir.Cause]uint64
	logLatency float64 // of a typical recent call, in seconds
	// Since the governor's last step:
	steppedAt       time.Duration
	admitted, ended float64 // units
	calls           int     // that ended
	pressed         bool
}

// NewLatencyRate returns a LatencyRate that admits up to MaxRate until its target
// is breached, or an error that names the bad field.
func NewLatencyRate(c LatencyRateConfig) (*LatencyRate, error) {
	l := &LatencyRate{config: LatencyRateConfig{Clock: c.Clock}, changes: map[weir.Cause]uint64{}}
	l.bucket.begin(share(plan{rate: maxRate, size: maxUnits}, c.Clock))
	if err := l.Update(c); err != nil {
		return nil, err
	}
	return l, nil
}

// Config returns the settings as they were given.
func (l *LatencyRate) Config() LatencyRateConfig {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config
}

// Update changes the settings. A lowered rate stays until latency allows more.
func (l *LatencyRate) Update(c LatencyRateConfig) error {
	if err := c.check(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, old := l.now(), l.governor
	c.Clock = l.config.Clock
	l.config, l.steppedAt, l.admitted, l.ended, l.calls = c, now, 0, 0, 0
	tightest := cmp.Or(c.Target.P90, c.Target.P99).Seconds()
	l.governor = target.New(c.Target, c.floor()*tightest, now)
	if old != nil {
		l.governor.Inherit(old)
	} else {
		l.logLatency = math.Log(tightest)
	}
	l.latencies.SetLength(c.window())
	l.setRate()
	return nil
}

func (l *LatencyRate) now() time.Duration { return l.bucket.plan.Load().clock.Now() }

func (l *LatencyRate) rate() float64 {
	return min(max(l.governor.Cap()/math.Exp(l.logLatency), l.config.floor()), l.config.ceiling())
}

func (l *LatencyRate) setRate() {
	rate := l.rate()
	l.bucket.switchTo(plan{
		reason: weir.OverRate, rate: rate, maxWait: l.config.MaxWait,
		size: int64(max(rate*burstSeconds, minBurst)),
		// A cut must not shut out dear calls for good.
		maxCost: int64(max(l.config.ceiling(), minBurst)),
	})
}

// Acquire charges the call its cost at the current rate.
func (l *LatencyRate) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	permit, err := l.bucket.acquire(ctx, &r)
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	l.step(now)
	if err != nil {
		l.pressed = true
		return permit, err
	}
	cost := float64(max(r.Cost, 1))
	l.admitted += cost
	l.pressed = l.pressed || l.config.MaxWait > 0 && l.bucket.queueing()
	return weir.NewPermit(timedPermits.Issue(timedCall{l, ctx, permit, now, cost, false})), nil
}

type timedCall struct {
	gate   *LatencyRate
	ctx    context.Context
	permit weir.Permit
	start  time.Duration
	cost   float64
	timed  bool
}

var timedPermits ticket.FirstEventPool[timedCall, weir.Outcome]

// FirstEvent times a stream, whose length says nothing of the load.
func (c timedCall) FirstEvent() timedCall {
	c.time(weir.Success)
	c.timed = true
	return c
}

func (c timedCall) End(o weir.Outcome) {
	if c.permit.Done(o); !c.timed {
		c.time(o)
	}
}

func (c *timedCall) time(o weir.Outcome) {
	l := c.gate
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended += c.cost
	l.calls++
	timedOut := o == weir.Overload || o == weir.Ignore && c.ctx.Err() != nil
	if o != weir.Success && !timedOut {
		l.governor.Ignore()
		return
	}
	now := max(l.now(), c.start+1)
	l.governor.Observe(c.start, now, timedOut)
	if !timedOut {
		l.latencies.Add(now, now-c.start)
	}
	// A call that was cut short shows only that latency is at least so high.
	if above := latency.BucketOf(now-c.start).Log() - math.Log(1e9) - l.logLatency; above > 0 || !timedOut {
		l.logLatency += latencyWeight * above
	}
	if !math.IsInf(l.governor.Cap(), 1) && math.Abs(l.rate()/l.bucket.plan.Load().rate-1) > retune {
		l.setRate()
	}
}

// step runs only as calls arrive, so that there is a rate to halve.
func (l *LatencyRate) step(now time.Duration) {
	elapsed := now - l.steppedAt
	if !l.governor.Due(now) || elapsed <= 0 || l.calls < rateSamples && elapsed < l.config.window() {
		return
	}
	// Under overload it is what the backend completes that has to be halved.
	load := min(l.admitted, l.ended) / elapsed.Seconds() * math.Exp(l.logLatency)
	cause := l.governor.Step(now, load, l.pressed && l.rate() < l.config.ceiling())
	l.steppedAt, l.admitted, l.ended, l.calls, l.pressed = now, 0, 0, 0, false
	if cause != "" {
		l.cause = cause
		l.changes[cause]++
		l.setRate()
	}
}

// Idle reports whether nothing is charged, and any cut is too old to matter.
func (l *LatencyRate) Idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	forgotten := l.now()-l.steppedAt > 2*l.config.window()
	return (forgotten || math.IsInf(l.governor.Cap(), 1)) && l.bucket.Idle()
}

// Stats gives the counts, latencies and targets, and the current rate as
// Capacity, which is zero while there is no limit.
func (l *LatencyRate) Stats() weir.Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.bucket.Stats()
	s.Readings = nil
	if s.Capacity == maxRate {
		s.Capacity = 0
	}
	l.latencies.Report(l.now(), &s)
	s.TargetP90, s.TargetP99, s.TargetUnreachable = l.config.Target.P90, l.config.Target.P99, l.governor.Unreachable()
	s.Cause, s.Changes = l.cause, maps.Clone(l.changes)
	return s
}
