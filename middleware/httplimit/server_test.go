package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

func newLimiter(t *testing.T, c adaptive.Config) *adaptive.Limiter {
	l, err := adaptive.New(c)
	require.NoError(t, err)
	return l
}

func guarded(gate weir.Gate, h http.HandlerFunc, opts ...httplimit.Option) http.Handler {
	return httplimit.Middleware(gate, opts...)(h)
}

func answering(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func get(ctx context.Context, h http.Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
	return w
}

func TestServerJudgesByStatus(t *testing.T) {
	for status, want := range map[int]weir.Outcome{
		200: weir.Success, 204: weir.Success, 304: weir.Success,
		400: weir.Ignore, 404: weir.Ignore, 429: weir.Ignore, 501: weir.Ignore,
		500: weir.Failure, 502: weir.Failure,
		503: weir.Overload, 504: weir.Overload,
	} {
		var gate gatetest.Recorder
		assert.Equal(t, status, get(t.Context(), guarded(&gate, answering(status)), "/").Code)
		assert.Equal(t, []weir.Outcome{want}, gate.Outcomes(), status)
	}
}

func TestServerGoesByTheFinalStatus(t *testing.T) {
	var gate gatetest.Recorder
	for _, h := range []http.HandlerFunc{
		func(http.ResponseWriter, *http.Request) {},
		func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusEarlyHints)
			w.WriteHeader(http.StatusInternalServerError)
		},
		func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "too late to change")
			w.WriteHeader(http.StatusInternalServerError)
		},
	} {
		get(t.Context(), guarded(&gate, h), "/")
	}
	gate.Await(t, weir.Success, weir.Failure, weir.Success)
}

func TestServerTellsADeadlineFromACancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		h := guarded(&gate, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		get(ctx, h, "/")
		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		get(ctx, h, "/")
		gate.Await(t, weir.Overload, weir.Ignore)
	})
}

func TestPanicAndGoexitFreeTheSlot(t *testing.T) {
	var gate gatetest.Recorder
	for _, value := range []any{http.ErrAbortHandler, "broken"} {
		assert.PanicsWithValue(t, value, func() {
			get(t.Context(), guarded(&gate, func(http.ResponseWriter, *http.Request) { panic(value) }), "/")
		})
	}
	go get(t.Context(), guarded(&gate, func(http.ResponseWriter, *http.Request) { runtime.Goexit() }), "/")
	gate.Await(t, weir.Failure, weir.Failure, weir.Failure)

	broken := httplimit.WithClassifier(func(httplimit.Result) weir.Outcome { panic("broken") })
	assert.Panics(t, func() { get(t.Context(), guarded(&gate, answering(200), broken), "/") })
	assert.Zero(t, gate.InFlight())
}

func TestSlotIsHeldUntilTheHandlerReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := guarded(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1)}),
			func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		ctx, cancel := context.WithCancel(t.Context())
		go get(ctx, h, "/")
		time.Sleep(10 * time.Millisecond)
		cancel()
		time.Sleep(980 * time.Millisecond)
		assert.Equal(t, http.StatusServiceUnavailable, get(t.Context(), h, "/").Code)
		time.Sleep(20 * time.Millisecond)
		assert.Equal(t, http.StatusOK, get(t.Context(), h, "/").Code)
	})
}

func TestRefusal(t *testing.T) {
	for _, c := range []struct {
		err         error
		status      int
		least, most int
	}{
		{weir.Reject(weir.AtLimit, 0), 503, 1, 2},
		{weir.Reject(weir.OverRate, 2100*time.Millisecond), 429, 3, 4},
		{fmt.Errorf("wrapped: %w", weir.Reject(weir.OverQuota, time.Minute)), 429, 60, 75},
		{weir.ErrRejected, 503, 1, 2},
		{context.DeadlineExceeded, 503, 1, 2},
	} {
		h := guarded(gatetest.Refusing{Err: c.err}, func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") })
		least, most := 1<<30, 0
		for range 1000 {
			w := get(t.Context(), h, "/")
			require.Equal(t, c.status, w.Code, c.err)
			seconds, err := strconv.Atoi(w.Header().Get("Retry-After"))
			require.NoError(t, err)
			least, most = min(least, seconds), max(most, seconds)
		}
		assert.Equal(t, []int{c.least, c.most}, []int{least, most}, c.err)
	}
}

func TestRefusalInvitesNoRetryWhereWaitingCannotHelp(t *testing.T) {
	for _, reason := range []weir.Reason{weir.SoldOut, weir.OverBudget} {
		w := get(t.Context(), guarded(gatetest.Refusing{Err: weir.Reject(reason, 0)}, answering(200)), "/")
		assert.Equal(t, http.StatusTooManyRequests, w.Code)
		assert.NotContains(t, w.Header(), "Retry-After", reason)
	}
}

func TestBrokenGateIsAnErrorThatTellsNothing(t *testing.T) {
	w := get(t.Context(), guarded(gatetest.Refusing{Err: errors.New("secret")}, answering(200)), "/")
	assert.Equal(t, http.StatusInternalServerError, w.Code)
	assert.NotContains(t, w.Body.String(), "secret")
}

func TestInnerRefusalIsNoOverloadOfTheOuterGates(t *testing.T) {
	var outer, middle gatetest.Recorder
	logged := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(onlyUnwraps{w}, r) }
	}
	inner := guarded(gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)}, answering(200))
	h := guarded(&outer, logged(guarded(&middle, logged(inner))))
	assert.Equal(t, http.StatusServiceUnavailable, get(t.Context(), h, "/").Code)
	outer.Await(t, weir.Unused)
	middle.Await(t, weir.Unused)
}

func TestServerOptions(t *testing.T) {
	var gate gatetest.Recorder
	mux := http.NewServeMux()
	mux.Handle("GET /items/{id}", guarded(&gate, answering(200)))
	mux.Handle("/", guarded(&gate, answering(404),
		httplimit.WithExempt(func(r *http.Request) bool { return r.URL.Path == "/healthz" }),
		httplimit.WithKey(func(r *http.Request) string { return r.Method }),
		httplimit.WithRequest(func(_ *http.Request, call weir.Request) weir.Request {
			call.Cost = 3
			return call
		}),
		httplimit.WithClassifier(func(r httplimit.Result) weir.Outcome {
			assert.Equal(t, []any{"/missing", 404, weir.Ignore}, []any{r.Request.URL.Path, r.Status, r.Outcome})
			return weir.Failure
		})))
	for _, path := range []string{"/items/7", "/healthz", "/missing"} {
		get(t.Context(), mux, path)
	}
	assert.Equal(t, []weir.Request{{Key: "GET /items/{id}", Route: "GET /items/{id}"}, {Key: "GET", Route: "/", Cost: 3}}, gate.Requests())
	gate.Await(t, weir.Success, weir.Failure)

	teapot := httplimit.WithRefusal(func(w http.ResponseWriter, _ *http.Request, err error) {
		require.ErrorIs(t, err, weir.ErrRejected)
		w.WriteHeader(http.StatusTeapot)
	})
	assert.Equal(t, http.StatusTeapot, get(t.Context(), guarded(gatetest.Refusing{Err: weir.ErrRejected}, nil, teapot), "/").Code)
}

func TestCancelsAndClientErrorsLeaveTheLimiterAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter(t, adaptive.Config{})
		h := guarded(limiter, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/bad" {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			select {
			case <-time.After(10 * time.Millisecond):
			case <-r.Context().Done():
			}
		})
		limit := limiter.Stats().Limit
		var callers sync.WaitGroup
		for i := range 3000 {
			time.Sleep(time.Millisecond)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			path := "/"
			if i%10 < 3 {
				time.AfterFunc(time.Millisecond, cancel)
			} else if i%10 < 5 {
				path = "/bad"
			}
			callers.Go(func() { get(ctx, h, path) })
		}
		callers.Wait()
		stats := limiter.Stats()
		assert.Zero(t, stats.Rejected)
		assert.Equal(t, limit, stats.Limit)
		assert.InEpsilon(t, 10*time.Millisecond, stats.Baseline, 0.05)
	})
}

// A caller's timeout reaches a server as a cancel.
func TestAdmissionIsCutWhenEveryCallerGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newLimiter(t, adaptive.Config{})
		healthy := guarded(limiter, func(http.ResponseWriter, *http.Request) { time.Sleep(10 * time.Millisecond) })
		for range 500 {
			get(t.Context(), healthy, "/")
		}
		h := guarded(limiter, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		var callers sync.WaitGroup
		var before weir.Stats
		for i := range 6000 {
			if i == 5000 {
				before = limiter.Stats()
			}
			time.Sleep(10 * time.Millisecond)
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(2*time.Second, cancel)
			callers.Go(func() { get(ctx, h, "/") })
		}
		callers.Wait()
		assert.Less(t, limiter.Stats().Admitted-before.Admitted, uint64(200), "of the last 1,000 calls")
	})
}

type bareWriter struct{}

func (bareWriter) Header() http.Header         { return http.Header{} }
func (bareWriter) WriteHeader(int)             {}
func (bareWriter) Write(p []byte) (int, error) { return len(p), nil }

func TestServerAllocatesOnce(t *testing.T) {
	reply := []byte("ok")
	h := guarded(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1)}),
		func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) })
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { h.ServeHTTP(bareWriter{}, r) }), 1.0)
}

func TestServerAllocatesOnceForABody(t *testing.T) {
	buffer := make([]byte, 16)
	h := guarded(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1)}),
		func(_ http.ResponseWriter, r *http.Request) { _, _ = r.Body.Read(buffer) })
	r := httptest.NewRequest(http.MethodPost, "/", slowPeer{})
	assert.LessOrEqual(t, testing.AllocsPerRun(1000, func() { h.ServeHTTP(bareWriter{}, r) }), 1.0)
}

func TestStrayWriteReachesNoOtherRequest(t *testing.T) {
	var gate gatetest.Recorder
	var stray http.ResponseWriter
	h := guarded(&gate, func(w http.ResponseWriter, _ *http.Request) {
		if stray == nil {
			stray = w
			return
		}
		stray.WriteHeader(http.StatusInternalServerError)
		_, _ = io.WriteString(stray, "private")
		stray.(http.Flusher).Flush()
		assert.Equal(t, 1, gate.InFlight())
	})
	get(t.Context(), h, "/")
	second := get(t.Context(), h, "/")
	assert.Empty(t, second.Body.String())
	gate.Await(t, weir.Success, weir.Success)
}
