package budget_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func service(t *testing.T, b *budget.Budget, h http.HandlerFunc) string {
	return serve(t, b.Middleware(nil)(h))
}

func get(ctx context.Context, transport http.RoundTripper, url string) error {
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	resp, err := transport.RoundTrip(r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	return nil
}

func TestRetriesAddUpInsteadOfMultiplying(t *testing.T) {
	const tries, allowance = 5, 12
	b := newBudget(t, budget.Config{Allowance: allowance})
	callsThrough := func(transport http.RoundTripper) int {
		var calls atomic.Int32
		next := service(t, b, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
		})
		for range 3 {
			downstream := next
			next = service(t, b, func(w http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				for range tries {
					assert.Error(t, get(r.Context(), transport, downstream))
				}
				w.WriteHeader(http.StatusBadGateway)
			})
		}
		require.Error(t, get(t.Context(), http.DefaultTransport, next))
		return int(calls.Load()) - 1
	}
	assert.Equal(t, tries+tries*tries+tries*tries*tries, callsThrough(http.DefaultTransport))
	assert.Equal(t, allowance, callsThrough(b.Transport(nil)))
}

func TestWhatComesBackOfALoan(t *testing.T) {
	b := newBudget(t, budget.Config{})
	spendingThree := func(answer func(http.ResponseWriter)) string {
		return service(t, b, func(w http.ResponseWriter, r *http.Request) {
			_, err := b.Acquire(r.Context(), weir.Request{Cost: 3})
			assert.NoError(t, err)
			answer(w)
		})
	}
	plain := func(status int, claim ...string) string {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()[budget.Header] = claim
			w.WriteHeader(status)
		}))
	}
	// Of 21, the call costs 1 and borrows 10.
	for name, c := range map[string]struct {
		url  string
		want int
	}{
		"silent":  {spendingThree(func(http.ResponseWriter) {}), 17},
		"written": {spendingThree(func(w http.ResponseWriter) { fmt.Fprint(w, "ok") }), 17},
		"copied":  {spendingThree(func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("ok"), 2) }), 17},
		"failed":  {spendingThree(func(w http.ResponseWriter) { http.Error(w, "", http.StatusBadGateway) }), 17},
		"flushed": {spendingThree(func(w http.ResponseWriter) { w.(http.Flusher).Flush() }), 10},
		"event stream": {spendingThree(func(w http.ResponseWriter) {
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, "data: 1\n\n")
		}), 10},
		"no answer":           {spendingThree(func(http.ResponseWriter) { panic(http.ErrAbortHandler) }), 10},
		"keeps no accounts":   {plain(http.StatusNotFound), 20},
		"a proxy's timeout":   {plain(http.StatusGatewayTimeout), 10},
		"repays too much":     {plain(http.StatusOK, "1000"), 20},
		"repays with garbage": {plain(http.StatusInternalServerError, "-5"), 10},
	} {
		ctx := budget.With(t.Context(), 21)
		_ = get(ctx, b.Transport(nil), c.url)
		assert.Equal(t, c.want, left(ctx), name)
	}
}

func TestCallThatIsNeverSentCostsNothing(t *testing.T) {
	ctx := budget.With(t.Context(), 10)
	limited := httplimit.Transport(gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)}, nil)
	require.ErrorIs(t, get(ctx, newBudget(t, budget.Config{}).Transport(limited), "http://api/"), weir.ErrRejected)
	assert.Equal(t, 10, left(ctx))
}

func TestParallelCallsSplitTheAllowance(t *testing.T) {
	const calls = 10
	b := newBudget(t, budget.Config{})
	for _, even := range []bool{false, true} {
		var arrived, callers sync.WaitGroup
		var lent atomic.Int32
		arrived.Add(calls)
		url := service(t, b, func(_ http.ResponseWriter, r *http.Request) {
			lent.Add(int32(left(r.Context())))
			assert.True(t, !even || left(r.Context()) == 9)
			arrived.Done()
			arrived.Wait()
		})
		ctx := budget.With(t.Context(), 100)
		if even {
			ctx = budget.Split(ctx, calls)
		}
		for range calls {
			callers.Go(func() { assert.NoError(t, get(ctx, b.Transport(nil), url)) })
		}
		callers.Wait()
		assert.LessOrEqual(t, lent.Load(), int32(100-calls))
		assert.Equal(t, 100-calls, left(ctx))
	}
}

func TestUntrustedAllowanceIsCapped(t *testing.T) {
	b := newBudget(t, budget.Config{Allowance: 20})
	h := b.Middleware(func(r *http.Request) bool { return r.URL.Path == "/trusted" })(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, left(r.Context())) }))
	for _, c := range []struct {
		path, claim string
		want        int
	}{
		{"/", "5000", 20}, {"/", "5", 5}, {"/", "0", 0}, {"/", "-1", 20}, {"/", "lots", 20}, {"/", "", 20},
		{"/trusted", "5000", 5000}, {"/trusted", "99999999999", 1_000_000_000},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, c.path, nil)
		r.Header.Set(budget.Header, c.claim)
		h.ServeHTTP(w, r)
		assert.Equal(t, strconv.Itoa(c.want), w.Body.String(), c)
	}
}

func TestReserveOutlastsTheAnswer(t *testing.T) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set(budget.Header, "10")
	newBudget(t, budget.Config{}).Middleware(nil)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		later := budget.Reserve(r.Context(), 3)
		w.WriteHeader(http.StatusAccepted)
		assert.Equal(t, []int{0, 3}, []int{left(r.Context()), left(later)})
	})).ServeHTTP(w, r)
	assert.Equal(t, "7", w.Header().Get(budget.Header))
}
