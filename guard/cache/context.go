package cache

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A loadContext is context.WithDeadline, put off until somebody wants to hear of
// its end. The gate seldom does, nor does a load that only computes, and making
// one is a fifth of the cost of a miss.
type loadContext struct {
	values   context.Context // never done
	deadline time.Time

	once   sync.Once
	real   context.Context
	cancel context.CancelFunc
	made   atomic.Bool // real and cancel are set
	ended  atomic.Bool
}

func (c *loadContext) force() context.Context {
	c.once.Do(func() {
		if c.ended.Load() { // in time, though the deadline may have passed since
			c.real, c.cancel = context.WithCancel(c.values)
		} else {
			c.real, c.cancel = context.WithDeadline(c.values, c.deadline)
		}
		c.made.Store(true)
	})
	if c.ended.Load() {
		c.cancel()
	}
	return c.real
}

// end cancels the context.
func (c *loadContext) end() {
	if c.ended.Store(true); c.made.Load() {
		c.cancel()
	}
}

func (c *loadContext) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *loadContext) Done() <-chan struct{}       { return c.force().Done() }

// Err relies on the flight's timer to call Done at the deadline.
func (c *loadContext) Err() error {
	if !c.made.Load() && !c.ended.Load() {
		return nil
	}
	return c.force().Err()
}

// Value gives package context the real one, so that a child needs no goroutine.
func (c *loadContext) Value(key any) any {
	if c.made.Load() {
		return c.real.Value(key)
	}
	return c.values.Value(key)
}
