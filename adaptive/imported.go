package adaptive

import (
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
)

// These are the defaults of go-concurrency-limits' own limiter, to which its
// algorithms are tuned.
const (
	importedWindow  = time.Second
	importedSamples = 100
	importedMinRTT  = 100 * time.Microsecond
)

// An Estimator is an algorithm written for go-concurrency-limits: any core.Limit
// of that library is one. Times are in nanoseconds. It is called under the
// limiter's lock.
type Estimator interface {
	EstimatedLimit() int
	OnSample(startTime, rtt int64, inFlight int, didDrop bool)
}

// Imported runs an [Estimator] as an [Algorithm], and feeds it as its own library
// would: once in each window, with the least latency, the most calls in flight,
// and whether any call met overload. Calls of under 100 µs are left out.
// Use a pointer to it, so that [Limiter.Update] can tell that it is the same.
type Imported struct {
	// New makes the estimator of one limiter. It is required.
	New func() Estimator
	// Window is the least time between samples, up to 1 h. The default is 1 s.
	Window time.Duration
	// WindowSize is the number of successes that a window must exceed, up to a
	// million. The default is 100.
	WindowSize int
	// EachCall passes on every call instead, to an estimator with its own windows.
	EachCall bool
}

// NewController implements [Algorithm].
func (a *Imported) NewController() (Controller, error) {
	if a == nil || a.New == nil {
		return nil, errors.New("Imported.New is nil")
	}
	err := cmp.Or(check.Range("Imported.Window", a.Window, 0, time.Hour), check.Range("Imported.WindowSize", a.WindowSize, 0, 1e6))
	if err != nil {
		return nil, err
	}
	c := &imported{Imported: *a, estimator: a.New(), fastest: math.MaxInt64}
	if c.estimator == nil {
		return nil, errors.New("Imported.New returned nil")
	}
	c.Window, c.WindowSize = cmp.Or(a.Window, importedWindow), cmp.Or(a.WindowSize, importedSamples)
	c.onCall = c.observe
	return c, nil
}

type imported struct {
	Imported
	estimator Estimator
	onCall    func(Call) (float64, weir.Cause)
	limit     float64

	// Of the window under way:
	due, fastest    time.Duration
	successes, peak int
	dropped         bool
}

// Update picks up a limit that has moved between samples, as a settable one does.
func (c *imported) Update(Window) Decision {
	c.limit = float64(c.estimator.EstimatedLimit())
	return Decision{Limit: c.limit, Cause: CauseUpdate, OnCall: c.onCall}
}

func (c *imported) observe(call Call) (float64, weir.Cause) {
	now, dropped := call.Start+call.Took, call.Outcome == weir.Overload
	if c.EachCall {
		return c.sample(now, call.Took, int(call.InFlight), dropped)
	}
	if !dropped && call.Took < importedMinRTT {
		return c.limit, ""
	}
	c.peak, c.dropped = max(c.peak, int(call.InFlight)), c.dropped || dropped
	if dropped {
		return c.limit, ""
	}
	c.fastest = min(c.fastest, call.Took)
	if c.successes++; c.successes <= c.WindowSize || now <= c.due {
		return c.limit, ""
	}
	limit, cause := c.sample(now, c.fastest, c.peak, c.dropped)
	c.due, c.fastest, c.successes, c.peak, c.dropped = now+c.Window, math.MaxInt64, 0, 0, false
	return limit, cause
}

func (c *imported) sample(now, rtt time.Duration, inFlight int, dropped bool) (float64, weir.Cause) {
	c.estimator.OnSample(int64(now-rtt), int64(rtt), inFlight, dropped)
	before := c.limit
	switch c.limit = float64(c.estimator.EstimatedLimit()); {
	case c.limit > before:
		return c.limit, CauseRoom
	case dropped:
		return c.limit, CauseOverload
	}
	return c.limit, CauseLatency
}
