package apitest

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A Load makes calls until it is stopped, and counts how they end.
type Load struct {
	// Served counts 200s, Refused other answers, and Unsent the calls that failed in the client.
	Served, Refused, Unsent atomic.Int64

	ctx     context.Context
	cancel  context.CancelFunc
	callers sync.WaitGroup
}

// NewLoad returns a Load that makes no calls yet.
func NewLoad(ctx context.Context) *Load {
	l := new(Load)
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// Call makes one call, and reports whether it was served.
func (l *Load) Call(client http.RoundTripper, url string) bool {
	r, _ := http.NewRequestWithContext(l.ctx, http.MethodGet, url, nil)
	resp, err := client.RoundTrip(r)
	if err != nil {
		if l.ctx.Err() == nil {
			l.Unsent.Add(1)
		}
		return false
	}
	resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		l.Refused.Add(1)
		return false
	}
	l.Served.Add(1)
	return true
}

// Workers starts n callers that each make one call after another.
func (l *Load) Workers(n int, client http.RoundTripper, url string) {
	for range n {
		l.callers.Go(func() {
			for l.ctx.Err() == nil {
				if !l.Call(client, url) {
					time.Sleep(time.Millisecond) // or a failure in no time would stop the clock
				}
			}
		})
	}
}

// Arrivals starts calls at random, at the given mean rate a second.
func (l *Load) Arrivals(rate float64, seed uint64, client http.RoundTripper, url string) {
	random := rand.New(rand.NewPCG(seed, 2))
	l.callers.Go(func() {
		for l.ctx.Err() == nil {
			l.callers.Go(func() { l.Call(client, url) })
			time.Sleep(time.Duration(random.ExpFloat64() / rate * float64(time.Second)))
		}
	})
}

// Stop cancels the calls, and waits for them to end.
func (l *Load) Stop() {
	l.cancel()
	l.callers.Wait()
}
