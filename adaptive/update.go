package adaptive

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/target"
)

// Config returns the limiter's settings.
func (l *Limiter) Config() Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.config
	c.TenantWeights = maps.Clone(c.TenantWeights)
	return c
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
	cause, controller := CauseUpdate, l.control.controller
	if controller == nil {
		cause = causeStart
	}
	fresh := controller == nil || !reflect.DeepEqual(c.algorithm(), l.config.algorithm())
	if fresh {
		var err error
		if controller, err = c.algorithm().NewController(); err != nil {
			return fmt.Errorf("adaptive: Algorithm: %w", err)
		}
	}

	if old := l.governor; c.Target != l.config.Target {
		l.governor, l.control.stepped = target.New(target.Target(c.Target), 1, l.now), l.totals()
		if old != nil && l.governor != nil {
			l.governor.Inherit(old)
		}
	}
	l.latencies.SetLength(target.Target(c.Target).Length())
	c.TenantWeights = maps.Clone(c.TenantWeights)
	l.config, l.control.low, l.control.high = c, c.floor(controller), float64(c.most())
	if fresh {
		l.control.controller = controller
		l.control.usual, l.control.overdue, l.control.span = coldOverdue/2, coldOverdue, shortestWindow
		l.adopt(controller.Update(Window{End: l.now, Limit: l.control.high, patient: c.Queue.Backpressure}), 0)
		l.openWindow()
	}
	l.noteCPU(weir.CPUFree) // the next call is judged by the new settings
	l.setLimit(cause)
	return nil
}
