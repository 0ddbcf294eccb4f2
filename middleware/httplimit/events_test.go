package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
)

const (
	sse    = "text/event-stream"
	ndjson = "application/x-ndjson"
	flush  = "" // as a step of a script
)

// scripted writes or flushes for each step.
func scripted(contentType string, status int, steps ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		for _, step := range steps {
			if step == flush {
				_ = http.NewResponseController(w).Flush()
			} else {
				_, _ = io.WriteString(w, step)
			}
		}
	}
}

func TestWhatCountsAsAnEvent(t *testing.T) {
	large := "data: " + strings.Repeat("x", 1<<16) + "\n\n"
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		events  string
		outcome weir.Outcome
	}{
		"two events":           {scripted(sse, 200, "data: a\n\n", flush, "data: b\n\n", flush), "ERER", weir.Success},
		"one written in parts": {scripted(sse, 200, flush, "event: a\n", "data: ", "a", "\n\n", flush, flush), "ER", weir.Success},
		"headers alone":        {scripted(sse, 200, flush), "", weir.Ignore},
		"keep-alives alone":    {scripted(sse, 200, ": hello\n\n", flush, "event: ping\ndata: {}\n\n", flush), "", weir.Ignore},
		"one over the buffer":  {scripted(sse, 200, flush, large, flush, ":\n\n", flush), "ERR", weir.Success},
		"lines of JSON":        {scripted(ndjson, 200, "{}\n", flush, "\n", flush, "{}\n", flush), "ERER", weir.Success},
		"a page in two parts":  {scripted("text/html", 200, "<head>", flush, "<body>"), "ERE", weir.Success},
		"never flushed":        {scripted(ndjson, 200, "{}\n", large), "", weir.Success},
		"a flushed error":      {scripted(sse, 500, "data: a\n\n", flush), "", weir.Failure},
	} {
		synctest.Test(t, func(t *testing.T) { // so that no write is slow
			var gate gatetest.Recorder
			get(t.Context(), guarded(&gate, c.handler), "/")
			assert.Equal(t, c.events, gate.Events(), name)
			assert.Equal(t, []weir.Outcome{c.outcome}, gate.Outcomes(), name)
		})
	}
}

// A slowReader takes an hour over each flush.
type slowReader struct{ *httptest.ResponseRecorder }

func (slowReader) Flush() { time.Sleep(time.Hour) }

func TestAStreamResumesOnlyWhenItsReaderHasTakenTheEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		go guarded(&gate, scripted(sse, 200, "data: a\n\n", flush)).
			ServeHTTP(slowReader{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/", nil))
		time.Sleep(59 * time.Minute)
		assert.Equal(t, "E", gate.Events())
		assert.Equal(t, 1, gate.InFlight())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "ER", gate.Events())
	})
}

func TestASlowUploadIsNoPartOfTheTimeToTheFirstEvent(t *testing.T) {
	for delay, want := range map[time.Duration]string{0: "ER", 100 * time.Millisecond: "RER"} {
		synctest.Test(t, func(t *testing.T) {
			var gate gatetest.Recorder
			guarded(&gate, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				scripted(sse, 200, "data: a\n\n", flush)(w, r)
			}).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", slowPeer{delay: delay}))
			assert.Equal(t, want, gate.Events())
		})
	}
}

func TestAStreamThatRunsToItsDeadlineIsNoOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		get(ctx, guarded(&gate, eventStream), "/")
		gate.Await(t, weir.Ignore)
	})
}

func TestAFixedLimitCountsStreams(t *testing.T) {
	const limit = 8
	for _, http2 := range []bool{false, true} {
		limiter := newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(limit)})
		server := serve(t, guarded(limiter, func(w http.ResponseWriter, r *http.Request) {
			scripted(sse, 200, flush)(w, r)
			<-r.Context().Done()
		}), http2)
		ctx, hangUp := context.WithCancel(t.Context())
		statuses := map[int]int{}
		for range 75 {
			r, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			resp, err := server.Client().Do(r)
			require.NoError(t, err)
			defer resp.Body.Close()
			statuses[resp.StatusCode]++
		}
		assert.Equal(t, map[int]int{http.StatusOK: limit, http.StatusServiceUnavailable: 75 - limit}, statuses)
		hangUp()
		gatetest.Eventually(t, func() bool { return limiter.Stats().InFlight == 0 })
	}
}

// A sink takes a stream at no cost.
type sink struct {
	bareWriter
	header http.Header
}

func (s sink) Header() http.Header { return s.header }
func (sink) Flush()                {}

// relay runs loop inside a stream, with a function that sends one event.
func relay(tb testing.TB, loop func(send func())) {
	limiter, err := adaptive.New(adaptive.Config{})
	require.NoError(tb, err)
	event := []byte(`data: {"id":"chatcmpl-1","object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":" word"}}]}` + "\n\n")
	guarded(limiter, func(w http.ResponseWriter, _ *http.Request) {
		flusher := w.(http.Flusher)
		loop(func() {
			_, _ = w.Write(event)
			flusher.Flush()
		})
	}).ServeHTTP(sink{header: http.Header{"Content-Type": {sse}}}, httptest.NewRequest(http.MethodGet, "/", nil))
}

func TestRelayingAnEventAllocatesNothing(t *testing.T) {
	relay(t, func(send func()) { assert.Zero(t, testing.AllocsPerRun(1000, send)) })
}

func BenchmarkRelayAnEvent(b *testing.B) {
	relay(b, func(send func()) {
		for b.Loop() {
			send()
		}
	})
}
