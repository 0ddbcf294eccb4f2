package main

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir/sim"
)

// slice is a call's turn on a worker when workers are shared, as cores are.
const slice = 4 * time.Millisecond

// A server has workers that sleep, so its capacity does not depend on the machine.
type server struct {
	name    string
	workers int
	mean    time.Duration
	sigma   float64
	sharing bool
}

type backend struct {
	server
	slots chan struct{}

	mu          sync.Mutex
	rng         *rand.Rand
	asked, held time.Duration
}

func (s server) start() *backend {
	return &backend{server: s, slots: make(chan struct{}, s.workers), rng: rand.New(rand.NewPCG(rand.Uint64(), 0))}
}

// ServeHTTP lets go of a connection whose caller has left, but does the work anyway.
func (b *backend) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.work()
	}()
	select {
	case <-done:
	case <-r.Context().Done():
	}
}

func (b *backend) work() {
	b.mu.Lock()
	work := sim.Class{Mean: b.mean, Sigma: b.sigma}.Draw(b.rng)
	b.mu.Unlock()
	var held time.Duration
	for held < work {
		turn := work - held
		if b.sharing {
			turn = min(turn, slice)
		}
		b.slots <- struct{}{}
		began := time.Now()
		time.Sleep(turn)
		held += time.Since(began)
		<-b.slots
	}
	b.mu.Lock()
	b.asked, b.held = b.asked+work, b.held+held
	b.mu.Unlock()
}

// capacity allows for how much longer than asked the workers have slept.
func (b *backend) capacity() float64 {
	return float64(b.workers) / b.mean.Seconds() * float64(b.asked) / float64(b.held)
}
