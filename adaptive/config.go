package adaptive

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/target"
)

const (
	// defaultMaxLimit only bounds memory. Algorithms find the real limit.
	defaultMaxLimit = 100_000
	// ceiling is the most that any count in a Config may be.
	ceiling = 1_000_000_000

	// leastLimit lets a fleet have more members than its backend has workers.
	leastLimit = 0.2

	defaultQueueSize        = 1000
	defaultBackpressureSize = 100_000
)

// Config configures a [Limiter]. The zero Config is right for most services.
type Config struct {
	// Algorithm finds the limit. The default is [Auto].
	Algorithm Algorithm
	// MinLimit is the least that the limit falls to. By default that is one call,
	// which [Auto] admits only part of the time if a fleet's backend has fewer
	// workers than the fleet has members.
	MinLimit int
	// MaxLimit is the most calls that are ever in flight. The default is 100,000.
	MaxLimit int
	// Target caps each route's limit to keep its latency percentiles down. The default is none.
	Target Target
	// Queue lets calls wait for a slot. By default they are refused at once.
	Queue Queue
	// TenantWeights gives tenants unequal shares, from 0.001 to 1,000.
	// A tenant that is not listed weighs 1.
	TenantWeights map[string]float64
	// Clock replaces the system clock.
	Clock weir.Clock
}

// Target is the latency that each route's calls should stay under, with any
// algorithm. On a breach the limiter halves that route's calls in flight, and halves
// again while calls admitted after the cut still breach. A target that halving
// does not help with is reported in Stats as unreachable, and sheds nothing more.
//
// P90 and P99 are from 1 µs to 1 h, or zero for none, and P99 is at least P90.
// Window is how far back percentiles look, those in Stats too. It is from 10 ms to
// 1 h, and 10 s by default. A clear breach is acted on sooner.
type Target = target.Target

// Queue lets calls wait for a slot, highest priority first. The queue absorbs
// a burst in order. Once it has stood for MaxWait it serves the newest calls,
// and sheds the oldest. A call that would miss its deadline does not wait.
type Queue struct {
	// MaxWait is the longest wait, up to 24 h. Zero means no queue or, with
	// Backpressure, that only the call's context ends the wait.
	MaxWait time.Duration
	// Size is the most calls that wait: by default 1,000, or 100,000 with Backpressure.
	Size int
	// Backpressure always serves calls in order of arrival, however long the
	// queue stands. It suits a batch job, which would rather wait than fail.
	Backpressure bool
}

func (q Queue) size() int {
	switch {
	case q.Backpressure:
		return cmp.Or(q.Size, defaultBackpressureSize)
	case q.MaxWait > 0:
		return cmp.Or(q.Size, defaultQueueSize)
	}
	return 0
}

func (c Config) algorithm() Algorithm {
	if c.Algorithm == nil {
		return Auto{}
	}
	return c.Algorithm
}

// most is the most calls in flight. A Fixed limit is one such bound.
func (c Config) most() int {
	if fixed, ok := c.Algorithm.(Fixed); ok && fixed > 0 {
		return min(int(fixed), cmp.Or(c.MaxLimit, ceiling))
	}
	return cmp.Or(c.MaxLimit, max(defaultMaxLimit, c.MinLimit))
}

// floor is the least that a group's limit falls to. A limit under 1 is met by refusing
// some calls while none is in flight, when nothing would wake one that waited.
func (c Config) floor() float64 {
	if c.MinLimit == 0 && c.Queue.size() == 0 {
		return leastLimit
	}
	return float64(max(c.MinLimit, 1))
}

func (c Config) check() error {
	errs := []error{
		check.Optional("MaxLimit", c.MaxLimit, 1, ceiling),
		check.Optional("MinLimit", c.MinLimit, 1, min(c.most(), ceiling)),
		c.Target.Check(),
		check.Range("Queue.MaxWait", c.Queue.MaxWait, 0, 24*time.Hour),
		check.Optional("Queue.Size", c.Queue.Size, 1, ceiling),
	}
	if c.Queue.Size > 0 && c.Queue.size() == 0 {
		errs = append(errs, fmt.Errorf("Queue.Size is %d, but calls wait only if Queue.MaxWait or Queue.Backpressure is set", c.Queue.Size))
	}
	for _, tenant := range slices.Sorted(maps.Keys(c.TenantWeights)) {
		errs = append(errs, check.Range(fmt.Sprintf("TenantWeights[%q]", tenant), c.TenantWeights[tenant], 0.001, 1000))
	}
	return check.First("adaptive", errs...)
}
