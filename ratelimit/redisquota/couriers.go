package redisquota

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// courierLingers keeps a goroutine, and the stack that go-redis has grown, for the
// next request.
const courierLingers = time.Second

// maxCouriers is at least the size of go-redis's default pool.
var maxCouriers = max(128, 10*runtime.GOMAXPROCS(0))

// couriers are a bounded set of goroutines that talk to Redis. There are none while
// there is no work.
type couriers struct {
	closed <-chan struct{}
	idle   chan func() // those that linger receive from it

	mu    sync.Mutex
	busy  int
	queue []func() // empty unless all are busy
}

func (c *couriers) open(ctx context.Context) { c.closed, c.idle = ctx.Done(), make(chan func()) }

// send has a courier do job, as soon as one is free.
func (c *couriers) send(job func()) {
	c.mu.Lock()
	if c.busy == maxCouriers {
		c.queue = append(c.queue, job)
		c.mu.Unlock()
		return
	}
	c.busy++
	c.mu.Unlock()
	select {
	case c.idle <- job:
	default:
		go c.work(job)
	}
}

// requeue puts the rest of a courier's job behind the jobs that wait, if any do.
func (c *couriers) requeue(rest func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 {
		return false
	}
	c.queue = append(c.queue, rest)
	return true
}

func (c *couriers) allBusy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.busy == maxCouriers
}

func (c *couriers) work(job func()) {
	linger := time.NewTimer(courierLingers)
	defer linger.Stop()
	for {
		for ; job != nil; job = c.next() {
			job()
		}
		linger.Reset(courierLingers)
		select {
		case job = <-c.idle:
		case <-linger.C:
			return
		case <-c.closed:
			return
		}
	}
}

// next returns a job that waits, or else nil, and the courier is then not busy.
func (c *couriers) next() (job func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 {
		c.busy, c.queue = c.busy-1, nil
		return nil
	}
	job, c.queue[0], c.queue = c.queue[0], nil, c.queue[1:]
	return job
}
