package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

// A diary is a gate that admits every call, and writes down what it hears.
type diary struct {
	mu    sync.Mutex
	lines []string
	ended uint64
}

// keepDiary puts one in the place of the default gate.
func (g *gateway) keepDiary() *diary {
	d := new(diary)
	s := *g.proxy.settings.Load()
	s.routes = []*route{{gate: d}}
	g.proxy.settings.Store(&s)
	return d
}

func (d *diary) note(generation uint64, line string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if generation == d.ended {
		d.lines = append(d.lines, line)
	}
}

func (d *diary) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = []string{r.Route}
	return weir.NewPermit(d, d.ended), nil
}

func (d *diary) Event(generation uint64)  { d.note(generation, "event") }
func (d *diary) Resume(generation uint64) { d.note(generation, "resume") }

func (d *diary) Release(generation uint64, o weir.Outcome) {
	d.note(generation, o.String())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = max(d.ended, generation+1)
}

func (d *diary) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.lines, ", ")
}

func TestCallsAreNamedByMethodAndFoldedPath(t *testing.T) {
	g := start(t, "", showHeaders())
	d := g.keepDiary()
	g.get("/orders/1234?token=secret")
	assert.Equal(t, "GET /orders/{id}, success", d.String())
	for range 4 {
		g.get("/frobnicate/7")
	}
	assert.Regexp(t, `^GET /\{word-\w+\}/\{id\}, `, d.String(), "a word that may be a secret gets a route, but is not spelled")
}

// relay is an upstream that sends its headers at once, and then what it is given up to an empty piece.
func relay(pieces <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", r.URL.Query().Get("type"))
		w.(http.Flusher).Flush()
		for piece := <-pieces; piece != ""; piece = <-pieces {
			fmt.Fprint(w, piece)
			w.(http.Flusher).Flush()
		}
	}
}

func TestAStreamReportsItsEventsAndNotItsKeepAlives(t *testing.T) {
	pieces := make(chan string)
	g := start(t, "", relay(pieces))
	d := g.keepDiary()
	const two = "event, resume, event, resume, success"
	for _, c := range []struct {
		contentType, want string
		pieces            []string
	}{
		{"text/event-stream", two, []string{": ping\n\n", "data: 1\n\n", ": ping\n\n", "data: 2\n\n"}},
		{"text/event-stream", "ignore", []string{": ping\n\n"}},
		{"application/x-ndjson", two, []string{"{}\n", "\n", "{}\n"}},
		{"text/plain", two, []string{"one", "two"}},
	} {
		resp, err := g.client.Get(g.url + "/events?type=" + c.contentType)
		require.NoError(t, err)
		for _, piece := range c.pieces {
			pieces <- piece
			got := make([]byte, len(piece))
			_, err := io.ReadFull(resp.Body, got)
			require.NoError(t, err)
			assert.Equal(t, piece, string(got))
		}
		pieces <- ""
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		assert.Equal(t, "GET /events, "+c.want, d.String(), c.contentType)
	}
}

func TestAStreamHoldsItsSlotToItsEnd(t *testing.T) {
	pieces := make(chan string)
	g := start(t, oneSlot, relay(pieces))
	resp, err := g.client.Post(g.url+"?type=text/event-stream", "", strings.NewReader("prompt"))
	require.NoError(t, err)
	pieces <- "data: " + strings.Repeat("x", 2*heldBytes) + "\n\n"
	_, err = bufio.NewReader(resp.Body).ReadString('\n')
	require.NoError(t, err)
	time.Sleep(2 * holdFor)
	assert.Equal(t, http.StatusServiceUnavailable, g.get("/").status)
	resp.Body.Close()
	g.awaitOutcome(weir.Ignore, 1)
	close(pieces)
	assert.Equal(t, http.StatusOK, g.get("/").status)
}

func TestADownloadOfUnstatedLengthHoldsNoSlotForASlowClient(t *testing.T) {
	g := start(t, oneSlot, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, rand.NewChaCha8([32]byte{})) })
	g.dial("GET / HTTP/1.1\nHost: a\n\n")
	g.awaitOutcome(weir.Ignore, 1)
	assert.EqualValues(t, 1, g.proxy.active.Load())
}

func TestOverloadFurtherDownCountsAndIsToldOnlyToTheTrusted(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Weir-Overload", "1")
		http.Error(w, r.Header.Get("Weir-Origin"), http.StatusInternalServerError)
	})
	a := g.get("/", "Weir-Origin", "7f")
	assert.Equal(t, []string{"", "\n"}, []string{a.header.Get("Weir-Overload"), a.body})
	require.NoError(t, g.reload("trusted: 127.0.0.1"))
	a = g.get("/", "Weir-Origin", "7f")
	assert.Equal(t, []string{"1", "7f\n"}, []string{a.header.Get("Weir-Overload"), a.body})
	g.awaitOutcome(weir.Overload, 2)
}
