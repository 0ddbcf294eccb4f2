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
	return c, nil
}

type imported struct {
	Imported
	estimator Estimator

	// Of the window under way:
	due, fastest    time.Duration
	successes, peak int
	dropped         bool
}

// Update picks up a limit that has moved between samples, as a settable one does.
func (c *imported) Update(Window) Decision {
	return Decision{Limit: float64(c.estimator.EstimatedLimit()), Cause: CauseUpdate}
}

// observe is told of each call that succeeds or meets overload, while it is
// still in flight. An estimator needs these, which no [Window] holds.
func (c *imported) observe(l *Limiter, took time.Duration, dropped bool) {
	inFlight := l.flight.active()
	if c.EachCall {
		c.sample(l, took, inFlight, dropped)
		return
	}
	if !dropped && took < importedMinRTT {
		return
	}
	c.peak, c.dropped = max(c.peak, inFlight), c.dropped || dropped
	if dropped {
		return
	}
	c.fastest = min(c.fastest, took)
	if c.successes++; c.successes > c.WindowSize && l.now > c.due {
		c.sample(l, c.fastest, c.peak, c.dropped)
		c.due, c.fastest, c.successes, c.peak, c.dropped = l.now+c.Window, math.MaxInt64, 0, 0, false
	}
}

func (c *imported) sample(l *Limiter, rtt time.Duration, inFlight int, dropped bool) {
	defer l.survive()
	c.estimator.OnSample(int64(l.now-rtt), int64(rtt), inFlight, dropped)
	limit := float64(c.estimator.EstimatedLimit())
	var cause weir.Cause
	switch before := l.control.decision.Limit; {
	case limit == before:
		return
	case limit > before:
		cause = CauseRoom
	case dropped:
		cause = CauseOverload
	default:
		cause = CauseLatency
	}
	l.control.decision.Limit = limit
	l.setLimit(cause)
}
