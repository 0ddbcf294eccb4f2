package cache

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/weir/weir"
)

const (
	// refreshShare of its life into it, a value is due: the rest is time to reload it.
	refreshShare = 0.8
	// retryPause is how long an entry that could not be replaced is served before
	// the next try, so that a hot key does not hammer a failing origin. For a
	// short TTL it is retryShare of that, which leaves time for a second try.
	retryPause = time.Second
	retryShare = 0.1
	// maxFlights bounds the goroutines that a flood of distinct keys can leave
	// waiting, since a load outlives callers that give up.
	maxFlights = 100_000
)

var errExited = errors.New("cache: the load ended its goroutine")

// A flight is one load of a key, for all who want it meanwhile.
type flight[V any] struct {
	start time.Duration
	// background marks a refresh or warm-up: sheddable, and not to wait at the gate.
	background bool
	ctx        loadContext

	done  chan struct{} // closed once the rest is set
	end   time.Duration
	entry *entry[V]
	err   error
}

// join returns the key's flight, starting one if there is none.
func (c *Cache[K, V]) join(ctx context.Context, key K, background bool) *flight[V] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.flights[key]; f != nil {
		return f
	}
	now := c.clock.now()
	f := &flight[V]{start: now, end: now, background: background, done: make(chan struct{})}
	switch e := c.peek(key, now); {
	case e != nil && now < e.refreshAt: // a flight has landed since the caller looked
		f.entry = e
		close(f.done)
	case len(c.flights) >= maxFlights || key != key: //nolint:gocritic // a NaN could never leave the map
		f.err = weir.Reject(weir.KeyLimit, 0)
		close(f.done)
	default:
		c.flights[key] = f
		f.ctx.values, f.ctx.deadline = context.WithoutCancel(ctx), c.clock.start.Add(now+c.config.LoadTimeout)
		if background {
			f.ctx.values = weir.WithPriority(f.ctx.values, weir.Sheddable)
		}
		go func() {
			growStack(0)
			c.fly(key, f)
		}()
	}
	return f
}

// growStack makes a new goroutine's stack grow while it has next to nothing to copy.
// Growing it from deep inside the gate or otter is a fifth of the cost of a miss.
//
//go:noinline
func growStack(i int) byte {
	var frame [3 << 10]byte
	return frame[i]
}

// fly lands f exactly once, even if the loader panics, exits or ignores its context.
func (c *Cache[K, V]) fly(key K, f *flight[V]) {
	ctx := &f.ctx
	timeout := time.AfterFunc(c.config.LoadTimeout, func() {
		<-ctx.Done()
		c.land(key, f, Record[V]{}, fmt.Errorf("cache: no value within LoadTimeout: %w", context.DeadlineExceeded))
	})

	var record Record[V]
	err := errExited
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("cache: the load panicked: %v\n%s", p, debug.Stack())
		}
		if ctx.Err() == nil && timeout.Stop() {
			ctx.end()
			c.land(key, f, record, err)
		}
	}()
	if c.config.Shared == nil {
		record, err = c.load(ctx, key, f.background)
	} else {
		record, err = c.config.Shared.Fetch(ctx, key, func() (Record[V], error) { return c.load(ctx, key, f.background) })
	}
}

// load asks the origin, through the gate.
func (c *Cache[K, V]) load(ctx context.Context, key K, background bool) (Record[V], error) {
	permit, err := c.admit(ctx, background)
	if err != nil {
		return Record[V]{}, err
	}
	defer permit.Done(weir.Failure)
	c.counts.loads.Add(1)
	value, err := c.config.Load(ctx, key)

	absent := errors.Is(err, ErrNotFound)
	switch {
	case ctx.Err() != nil, errors.Is(err, context.DeadlineExceeded), errors.Is(err, weir.ErrRejected):
		permit.Done(weir.Overload)
	case err == nil, absent:
		permit.Done(weir.Success)
	}

	jitter := 1 - c.config.Jitter*rand.Float64()
	switch {
	case absent:
		life := scale(c.config.NegativeTTL, jitter)
		return Record[V]{Absent: true, RefreshAge: life, StaleAge: life, DropAge: life}, nil
	case err != nil:
		return Record[V]{}, err
	}
	life := scale(c.config.TTL, jitter)
	return Record[V]{Value: value, RefreshAge: scale(life, refreshShare), StaleAge: life, DropAge: life + c.config.MaxStale}, nil
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

// land ends a flight, and stores its result unless the key was invalidated meanwhile.
func (c *Cache[K, V]) land(key K, f *flight[V], r Record[V], err error) {
	now := c.clock.now()
	f.end, f.entry, f.err = now, c.entryFor(r, now), err
	c.mu.Lock()
	if c.flights[key] == f {
		delete(c.flights, key)
		if r.Invalidated {
			c.entries.Invalidate(key)
		} else {
			c.store(key, f)
		}
	}
	c.mu.Unlock()
	if err != nil {
		c.counts.failed.Add(1)
	}
	close(f.done)
	if err != nil && c.config.OnError != nil {
		c.config.OnError(key, err)
	}
}

func (c *Cache[K, V]) entryFor(r Record[V], now time.Duration) *entry[V] {
	at := now - r.Age
	e := &entry[V]{r.Value, r.Absent, at, at + r.RefreshAge, at + r.StaleAge, at + r.DropAge}
	if local := c.config.LocalTTL; local > 0 && c.config.Shared != nil && now+local < e.staleAt {
		e.dropAt -= e.staleAt - (now + local)
		e.refreshAt, e.staleAt = min(e.refreshAt, now+scale(local, refreshShare)), now+local
	}
	return e
}

// store keeps a flight's entry or, if it has none, the one that the key had.
func (c *Cache[K, V]) store(key K, f *flight[V]) {
	e := f.entry
	if e.dropAt <= f.end {
		if e = c.peek(key, f.end); e == nil {
			return
		}
	}
	if e.refreshAt <= f.end {
		limit := e.staleAt
		if !f.background && f.end >= e.staleAt { // only a caller's failed load excuses serving it stale
			limit = e.dropAt
		}
		e = new(*e)
		e.refreshAt = min(f.end+min(retryPause, scale(c.config.TTL, retryShare)), limit)
	}
	s := slot[V]{entry: e}
	if !e.absent {
		s.value, s.plainUntil = e.value, min(e.refreshAt, e.staleAt)
	}
	c.clock.lastWrite.Store(max(int64(f.end), c.clock.lastWrite.Load()))
	c.entries.Set(key, s)
}
