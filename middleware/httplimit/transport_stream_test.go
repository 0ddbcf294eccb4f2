package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

// sending answers with a body that each read takes one of the pieces from.
func sending(mediaType string, pieces ...string) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		var readers []io.Reader
		for _, piece := range pieces {
			readers = append(readers, strings.NewReader(piece))
		}
		header, body := http.Header{"Content-Type": {mediaType}}, io.NopCloser(io.MultiReader(readers...))
		return &http.Response{StatusCode: http.StatusOK, Header: header, ContentLength: -1, Body: body}, nil
	}
}

func TestAClientsStreamIsTimedByItsEvents(t *testing.T) {
	for name, c := range map[string]struct {
		base   roundTripper
		pause  time.Duration
		events string
		want   weir.Outcome
	}{
		"events, read slowly": {sending("text/event-stream", "data: a\n\n", ": ping\n\n", "data: b\n\n"), time.Minute, "ERER", weir.Success},
		"only keep-alives":    {sending("text/event-stream", ": ping\n\n"), 0, "", weir.Ignore},
		"lines of JSON":       {sending("application/x-ndjson", "{}\n", "\n", "{}\n"), 0, "ERER", weir.Success},
		"any flushed body":    {sending("text/plain", "a", "b"), 0, "ERER", weir.Success},
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			resp, err := httplimit.Transport(&gate, c.base).RoundTrip(newGet(t.Context(), "http://api/"))
			require.NoError(t, err)
			defer resp.Body.Close()
			for err == nil {
				time.Sleep(c.pause)
				assert.Equal(t, 1, gate.InFlight(), name)
				_, err = resp.Body.Read(make([]byte, 100))
			}
			assert.Equal(t, c.events, gate.Events(), name)
			assert.Equal(t, []weir.Outcome{c.want}, gate.Outcomes(), name)
		})
	}
}

func TestAnAbandonedStreamEndsWithItsContext(t *testing.T) {
	for reads, want := range []weir.Outcome{weir.Overload, weir.Ignore} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			resp, err := httplimit.Transport(&gate, sending("text/event-stream", "data: a\n\n", "data: b\n\n")).RoundTrip(newGet(ctx, "http://api/"))
			require.NoError(t, err)
			defer resp.Body.Close()
			for range reads {
				_, _ = resp.Body.Read(make([]byte, 100))
			}
			time.Sleep(time.Hour)
			assert.Equal(t, []weir.Outcome{want}, gate.Outcomes())
		})
	}
}

func TestAnOversizedMessageIsNoPushback(t *testing.T) {
	const connectError = `{"code":"resource_exhausted","message":"message size 9 is larger than configured max 8"}`
	for want, answer := range map[string]http.HandlerFunc{
		"": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Grpc-Status", "8")
			w.Header().Set("Grpc-Message", "gRPC message exceeds maximum size 8: 9")
		},
		connectError: func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, connectError)
		},
	} {
		var gate gatetest.Recorder
		client := httplimit.Transport(&gate, inProcess(answer))
		for range 200 {
			r := newGet(t.Context(), "http://api/")
			r.Header.Set("Connect-Protocol-Version", "1")
			resp, err := client.RoundTrip(r)
			require.NoError(t, err)
			body, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			require.Equal(t, want, string(body))
		}
		assert.NotContains(t, gate.Outcomes(), weir.Overload)
	}
}
