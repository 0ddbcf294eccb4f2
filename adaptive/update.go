package adaptive

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"time"
)

// Config returns the limiter's settings.
func (l *Limiter) Config() Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.config
	c.TenantWeights = maps.Clone(c.TenantWeights)
	return c
}

// MaxWait is how long a call may wait for a slot: zero with no queue, and the
// largest Duration if only its context ends the wait. Clients wait as long for an API's quota.
func (l *Limiter) MaxWait() time.Duration {
	q := l.Config().Queue
	if q.Backpressure && q.MaxWait == 0 {
		return math.MaxInt64
	}
	return q.MaxWait
}

// Update replaces the settings, all but the Clock. Calls in flight and in the
// queue are kept, and so is what was learned unless the Algorithm differs.
// If c is invalid, nothing changes.
func (l *Limiter) Update(c Config) error {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	c.Clock = l.config.Clock
	return l.configure(c)
}

func (l *Limiter) configure(c Config) error {
	if err := c.check(); err != nil {
		return err
	}
	cause, controller := CauseUpdate, l.controller
	if controller == nil {
		cause = causeStart
	}
	fresh := controller == nil || !same(c.algorithm(), l.config.algorithm())
	if fresh {
		var err error
		if controller, err = c.algorithm().NewController(); err != nil {
			return fmt.Errorf("adaptive: Algorithm: %w", err)
		}
	}

	retarget := c.Target != l.config.Target
	c.TenantWeights = maps.Clone(c.TenantWeights)
	l.config, l.high = c, float64(c.most())
	l.latencies.SetLength(c.Target.Length())
	if retarget {
		for _, r := range l.routes {
			l.aim(r)
		}
	}
	if fresh {
		l.controller, l.usual = controller, 0
		l.openCohort()
		l.decision = Decision{Limit: l.high}
		l.consult(Window{Limit: l.high})
	}
	l.enforce(cause)
	return nil
}

// same reports whether two algorithms are equal. DeepEqual takes no two functions
// for equal, so it cannot tell that a Rule is the very one in use.
func same(a, b Algorithm) bool {
	return reflect.ValueOf(a) == reflect.ValueOf(b) || reflect.DeepEqual(a, b)
}
