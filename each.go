package weir

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"
)

const (
	// A limiter that has seen no overload admits almost anything, and would take a
	// whole batch at once. So firstJobs begin, and each that ends makes room for two.
	firstJobs = 8
	// A limit of up to modestLimit is a real bound, and is filled from the start.
	modestLimit = 1000

	// A refused job tries again when another ends. Others may hold the gate's slots,
	// so it also tries after a pause, which doubles between these bounds.
	shortestPause, longestPause = time.Millisecond, 250 * time.Millisecond
)

// Each calls do for every job, each in a goroutine of its own, and judges them as
// [Do] does. It starts with a few at once, and doubles that for as long as gate
// admits them. A job that is refused waits its turn, and no further job is taken
// from the sequence until it has begun.
//
// The first error cancels the context of the running jobs, unless it is wrapped in
// [Skip]. Each returns it once they have ended and the sequence has yielded again or
// ended. It also stops if ctx ends, or the gate refuses for good, as a spent stock does.
func Each[Job any](ctx context.Context, gate Gate, r Request, jobs iter.Seq[Job], do func(context.Context, Job) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait() // in case the sequence or the gate panics
	defer stop(nil)
	b := newBatch(gate, inherit(ctx, r))
	for job := range jobs {
		permit, err := b.admit(ctx)
		if err != nil {
			stop(err)
			break
		}
		running.Go(func() {
			defer b.end()
			err := run(ctx, permit, func(ctx context.Context) error { return do(ctx, job) })
			if _, skip := errors.AsType[skipped](err); err != nil && !skip {
				stop(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// Skip wraps a job's error so that the gate hears of it, but [Each] carries on.
// Skip(nil) is nil.
func Skip(err error) error {
	if err == nil {
		return nil
	}
	return skipped{err}
}

type skipped struct{ error }

func (s skipped) Unwrap() error { return s.error }

// A batch gets permits for jobs, one after another.
type batch struct {
	gate    Gate
	request Request
	ended   chan struct{}

	mu      sync.Mutex
	running int
	window  int // the most that may run
	growth  int // the ends that may still widen it; it doubles each time that it fills
}

func newBatch(gate Gate, r Request) *batch {
	first := firstJobs
	if limit := statsOf(gate).Limit; limit <= modestLimit {
		first = max(first, limit)
	}
	return &batch{gate: gate, request: r, ended: make(chan struct{}, 1), window: first}
}

// admit waits for room, and then asks the gate until it gives a permit.
func (b *batch) admit(ctx context.Context) (Permit, error) {
	for ctx.Err() == nil && !b.begin() {
		select {
		case <-b.ended:
		case <-ctx.Done():
		}
	}
	for pause := shortestPause; ctx.Err() == nil; pause = min(2*pause, longestPause) {
		permit, err := b.gate.Acquire(ctx, b.request)
		if !errors.Is(err, ErrRejected) {
			return permit, err
		}
		wait, sooner := pause, b.ended
		if refusal, ok := errors.AsType[*Rejection](err); ok && refusal.RetryAfter() > 0 {
			wait, sooner = refusal.RetryAfter(), nil
		} else if ok && refusal.Reason().Exhausted() {
			return Permit{}, err
		}
		select {
		case <-time.After(wait):
		case <-sooner:
		case <-ctx.Done():
		}
	}
	return Permit{}, ctx.Err()
}

func (b *batch) begin() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running >= b.window {
		b.growth = b.running
		return false
	}
	b.running++
	return true
}

func (b *batch) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	if b.growth > 0 {
		b.growth--
		b.window++
	}
	select {
	case b.ended <- struct{}{}:
	default:
	}
}
