package web

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/weir/weir/internal/ticket"
)

// A Relay reads a response's body of unknown length, and tells a permit of its
// events. The time between reads is the reader's, and not the server's.
type Relay struct {
	events     Events
	declared   bool
	afterEvent bool // the last read had one
	hadEvent   atomic.Bool
}

// Begin is given the response's headers.
func (r *Relay) Begin(h http.Header) { r.events, r.declared = EventsOf(h), IsStream(h) }

// Declared reports whether the response's type is a stream's. Any other may be a
// mere download.
func (r *Relay) Declared() bool { return r.declared }

// HadEvent may be called during a Read.
func (r *Relay) HadEvent() bool { return r.hadEvent.Load() }

// Read reads the next piece of body into p.
func (r *Relay) Read(body io.Reader, p []byte, permit ticket.Streamer) (int, error) {
	if r.afterEvent { // and not after a keep-alive, which would hide a long gap
		permit.Resume()
	}
	n, err := body.Read(p)
	first := !r.HadEvent()
	whole := first && err == io.EOF && !r.declared // it came in one piece, so it is no stream
	if r.afterEvent = !whole && r.events.Scan(p[:n]); r.afterEvent {
		if first {
			r.hadEvent.Store(true)
		}
		permit.Event()
	}
	return n, err
}
