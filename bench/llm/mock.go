package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

// An idle mock takes prefill to its first token, and perToken for each further one.
const (
	slots      = 8
	prefill    = 100 * time.Millisecond
	perToken   = 20 * time.Millisecond
	meanTokens = 30
	// capacity is the answers that it can give in a second.
	capacity = slots * float64(time.Second) / float64(prefill+(meanTokens-1)*perToken)
)

const chunk = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","model":"mock","choices":[{"index":0,"delta":%s,"finish_reason":%s}]}` + "\n\n"

// A mock streams chat completions in OpenAI's format, and sends its headers and an
// empty chunk at once. Answers beyond its slots wait for one or, if it is shared, slow
// all of them down.
type mock struct {
	shared bool
	taken  chan struct{}
	active atomic.Int64
	busy   atomic.Int64 // the slots' time in use
}

func newMock(shared bool) *mock { return &mock{shared: shared, taken: make(chan struct{}, slots)} }

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.Body.Close() // which reads it, so that net/http sees a hang-up
	flush := http.NewResponseController(w).Flush
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, ": keep-alive\n\n"+chunk, `{"role":"assistant"}`, "null")
	_ = flush() // a caller that has gone ends the context
	if !m.shared {
		select {
		case m.taken <- struct{}{}:
			defer func() { <-m.taken }()
		case <-r.Context().Done():
			return
		}
	}
	m.active.Add(1)
	defer m.active.Add(-1)

	work := prefill
	for range meanTokens/3 + rand.N(meanTokens*4/3+1) {
		if !m.compute(r.Context(), work) {
			return
		}
		fmt.Fprintf(w, chunk, `{"content":" word"}`, "null")
		_ = flush()
		work = perToken
	}
	fmt.Fprintf(w, chunk+"data: [DONE]\n\n", "{}", `"stop"`)
}

func (m *mock) compute(ctx context.Context, work time.Duration) bool {
	slowdown, start := max(1, float64(m.active.Load())/slots), time.Now()
	defer func() { m.busy.Add(int64(float64(time.Since(start)) / slowdown)) }()
	select {
	case <-time.After(time.Duration(float64(work) * slowdown)):
		return true
	case <-ctx.Done():
		return false
	}
}
