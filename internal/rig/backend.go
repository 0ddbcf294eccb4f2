package rig

import (
	"math"
	"net/http"
	"sync/atomic"
	"time"
)

// Workers are like a pool of connections, with one for each place in the channel.
type Workers chan struct{}

// Use takes a worker for d. Calls wait their turn, even if their caller has gone.
func (w Workers) Use(d time.Duration) {
	w <- struct{}{}
	time.Sleep(d)
	<-w
}

// Pool returns work that takes one of so many [Workers] for d.
func Pool(workers int, d time.Duration) func() {
	pool := make(Workers, workers)
	return func() { pool.Use(d) }
}

// Burn returns work that keeps a core busy for d. It counts steps rather than
// watch the clock, so being preempted does not shorten it.
func Burn(d time.Duration) func() {
	const trialSteps, trials = 200_000, 50
	fastest := time.Duration(math.MaxInt64)
	for range trials {
		start := time.Now()
		spin(trialSteps)
		fastest = min(fastest, time.Since(start))
	}
	steps := int(trialSteps * float64(d) / float64(max(fastest, 1)))
	return func() { spin(steps) }
}

// spun keeps the compiler from dropping the work.
var spun atomic.Uint64

func spin(steps int) {
	x := uint64(steps)
	for range steps {
		x = x*x + 1
		x ^= x >> 29
	}
	spun.Store(x)
}

// Handler does work for each request, and answers 200.
func Handler(work func()) http.Handler {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { work() })
}
