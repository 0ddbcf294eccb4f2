package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

func TestAServerTiesItsCallsToItsRequest(t *testing.T) {
	for _, trusted := range []bool{false, true} {
		var server, client gatetest.Recorder
		transport := httplimit.Transport(&client, inProcess(answering(http.StatusServiceUnavailable)))
		h := guarded(&server, func(w http.ResponseWriter, r *http.Request) {
			call, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://store/", nil)
			if resp, err := transport.RoundTrip(call); assert.NoError(t, err) {
				resp.Body.Close()
			}
			w.WriteHeader(http.StatusInternalServerError)
		}, httplimit.WithTrust(func(*http.Request) bool { return trusted }))
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set(admit.OriginHeader, "2a")
		h.ServeHTTP(w, r)

		server.Await(t, weir.Overload)
		assert.Equal(t, trusted, server.Requests()[0].Nested)
		assert.Equal(t, trusted, client.Requests()[0].Origin == 0x2a)
		assert.Equal(t, trusted, w.Header().Get(admit.OverloadHeader) == "1")
	}
}

func TestDoTiesAQueryToItsRequest(t *testing.T) {
	record.Want() // as the program's first Do would have
	for err, want := range map[error]weir.Outcome{
		weir.Reject(weir.AtLimit, 0):  weir.Overload,
		context.DeadlineExceeded:      weir.Overload,
		weir.Reject(weir.OverRate, 0): weir.Failure,
		io.ErrUnexpectedEOF:           weir.Failure,
	} {
		var server, database gatetest.Recorder
		query := func(context.Context) error { return nil }
		get(t.Context(), guarded(&server, func(w http.ResponseWriter, r *http.Request) {
			assert.NoError(t, weir.Do(r.Context(), &database, weir.Request{}, query))
			assert.Zero(t, testing.AllocsPerRun(10, func() { _ = weir.Do(r.Context(), weir.Chain(), weir.Request{}, query) }))
			assert.NoError(t, weir.Do(r.Context(), &database, weir.Request{}, query))
			assert.Error(t, weir.Do(r.Context(), gatetest.Refusing{Err: err}, weir.Request{}, query))
			w.WriteHeader(http.StatusInternalServerError)
		}), "/")

		server.Await(t, want)
		queries := database.Requests()
		assert.True(t, queries[0].Nested)
		assert.NotZero(t, queries[0].Origin)
		assert.Equal(t, queries[0], queries[1])
	}
}
