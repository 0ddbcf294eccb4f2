package redisquota

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A waiter is a call that needs Redis's answer. Its fields are under the lock of
// the gate that it waits at.
type waiter struct {
	cost  int64
	state waiterState
	err   error  // the answer
	sale  string // of a Stock's units

	answered chan struct{}
	timer    *time.Timer
}

type waiterState uint8

const (
	queued waiterState = iota
	sent
	answered
	gone // it was sent, and the caller has stopped waiting
)

var waiters = sync.Pool{New: func() any {
	return &waiter{answered: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
}}

func (w *waiter) answer(err error) {
	if w.state != gone {
		w.state, w.err = answered, err
		w.answered <- struct{}{}
	}
}

// A line is the calls that will go in a key's next request.
type line struct {
	mu      sync.Mutex
	waiting []*waiter
	flying  bool // a courier has the key
}

func (l *line) join(cost int64) *waiter {
	w := waiters.Get().(*waiter)
	w.cost, w.state = cost, queued
	l.waiting = append(l.waiting, w)
	return w
}

// board moves the next batch of waiters into batch.
func (l *line) board(batch []*waiter) []*waiter {
	n := min(len(l.waiting), maxBatch)
	batch = append(batch[:0], l.waiting[:n]...)
	l.waiting = slices.Delete(l.waiting, 0, n)
	for _, w := range batch {
		w.state = sent
	}
	return batch
}

// await unlocks the line and returns w's answer. If none comes in time it returns
// that of late, which it calls under the lock, or else the context's error.
func (l *line) await(ctx context.Context, w *waiter, timeout time.Duration, late func() error) (sale string, err error) {
	l.mu.Unlock()
	w.timer.Reset(timeout)
	select {
	case <-w.answered:
		return w.finish()
	case <-w.timer.C:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch w.state {
	case answered:
		<-w.answered
		return w.finish()
	case queued:
		i := slices.Index(l.waiting, w)
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
	w.state = gone
	w.timer.Stop()
	if w.err = ctx.Err(); w.err == nil {
		w.err = late()
	}
	return "", w.err
}

func (w *waiter) finish() (sale string, err error) {
	sale, err = w.sale, w.err
	w.timer.Stop()
	waiters.Put(w)
	return sale, err
}
