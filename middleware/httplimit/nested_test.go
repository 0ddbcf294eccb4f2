package httplimit_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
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
