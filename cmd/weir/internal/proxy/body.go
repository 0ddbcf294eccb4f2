package proxy

import (
	"io"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/web"
)

// heldBytes of a response fit any socket's buffer, so passing them on cannot wait
// for the client.
const heldBytes = 16 << 10

// A body is a response's body on its way to the client. It ends the call's permit.
type body struct {
	io.ReadCloser
	call   *call
	read   int // counted up to heldBytes
	giveUp *time.Timer
}

// follow returns what takes the place of resp's body.
func (c *call) follow(resp *http.Response, outcome weir.Outcome) io.ReadCloser {
	b := body{ReadCloser: resp.Body, call: c}
	if resp.Body != http.NoBody && resp.ContentLength < 0 && outcome == weir.Success {
		return &stream{body: b, events: web.EventsOf(resp.Header), declared: web.IsStream(resp.Header)}
	}
	if c.streamed && outcome == weir.Success {
		outcome = weir.Ignore // it took some of the client's time
	}
	if resp.Body == http.NoBody {
		c.permit.Done(outcome)
		return resp.Body
	}
	return &document{b, outcome, resp.ContentLength >= 0}
}

// limitHold ends the call as outcome after holdFor, unless hold is called first.
func (b *body) limitHold(outcome weir.Outcome) {
	if b.giveUp == nil {
		b.giveUp = time.AfterFunc(holdFor, func() { b.call.permit.Done(outcome) })
	} else {
		b.giveUp.Reset(holdFor)
	}
}

func (b *body) hold() {
	if b.giveUp != nil {
		b.giveUp.Stop()
	}
}

func (b *body) Close() error {
	b.hold()
	return b.ReadCloser.Close()
}

// A document is an error, or a body of stated length. The upstream's work counts
// as done once heldBytes of it have come.
type document struct {
	body
	outcome weir.Outcome // if it arrives
	sized   bool
}

func (d *document) Read(p []byte) (int, error) {
	if d.sized {
		d.call.watch(true)
		defer d.call.watch(false)
	} else if d.giveUp == nil { // it may be silent for ever
		d.limitHold(d.outcome)
	}
	n, err := d.ReadCloser.Read(p)
	if d.read = min(d.read+n, heldBytes); d.read == heldBytes || err == io.EOF {
		d.call.permit.Done(d.outcome)
	} else if err != nil {
		d.call.permit.Done(d.call.blame(err))
	}
	return n, err
}

// A stream is any other body. It reports its events, and holds its slot to its end.
type stream struct {
	body
	events web.Events
	// declared says that its type is a stream's. Any other may be a mere download,
	// so it gives up its slot rather than wait long for a slow client.
	declared             bool
	hadEvent, afterEvent bool
}

// Read counts the time between reads as the client's.
func (s *stream) Read(p []byte) (int, error) {
	permit := s.call.permit
	if s.hold(); s.afterEvent { // and not after a keep-alive, which would hide a long gap
		permit.Resume()
	}
	n, err := s.ReadCloser.Read(p)
	whole := err == io.EOF && !s.declared && !s.hadEvent // it came in one piece, so it is no stream
	if s.afterEvent = !whole && s.events.Scan(p[:n]); s.afterEvent {
		s.hadEvent = true
		permit.Event()
	}
	s.read = min(s.read+n, heldBytes)
	switch {
	case err == io.EOF && (s.hadEvent || whole && !s.call.streamed):
		permit.Done(weir.Success)
	case err == io.EOF:
		permit.Done(weir.Ignore) // as a success, its lifetime would be taken for latency
	case err != nil:
		permit.Done(s.call.blame(err))
	case s.read == heldBytes && !s.declared:
		s.limitHold(weir.Ignore)
	}
	return n, err
}
