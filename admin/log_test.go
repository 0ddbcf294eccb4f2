package admin_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

func TestAnOverloadIsExplainedInTheLogOnTheHandlerAndInTheRejection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, adaptive.Config{})
		var log bytes.Buffer
		var calls sync.WaitGroup
		ctx, stop := context.WithCancel(t.Context())
		calls.Go(func() { f.registry.Log(ctx, slog.New(slog.NewTextHandler(&log, nil))) })

		pool := make(chan struct{}, 8)
		var why atomic.Pointer[string]
		offer := func(perSecond int) {
			for range 10 * perSecond {
				time.Sleep(time.Second / time.Duration(perSecond))
				calls.Go(func() {
					permit, err := f.gate.Acquire(ctx, weir.Request{Route: "GET /reports"})
					if rejection, ok := errors.AsType[*weir.Rejection](err); ok {
						if text := rejection.Explanation(); text != "" {
							why.Store(&text)
						}
						return
					}
					pool <- struct{}{}
					time.Sleep(100 * time.Millisecond)
					<-pool
					permit.Done(weir.Success)
				})
			}
		}
		offer(40)
		assert.Empty(t, f.field("/gates/api", "explanation")+f.field("/gates/api", "utilisation"), "all is well, and the capacity is unknown")
		offer(240)
		decisions := f.field("/gates/api", "decisions")
		stop()
		calls.Wait()

		const sentence = `GET /reports is held to \d+ calls? at once`
		assert.Regexp(t, `WARN msg="route held" gate=api route="GET /reports" mode=enforce explanation="`+sentence, log.String())
		assert.Regexp(t, sentence, decisions)
		require.NotNil(t, why.Load())
		assert.Regexp(t, sentence, *why.Load())
	})
}
