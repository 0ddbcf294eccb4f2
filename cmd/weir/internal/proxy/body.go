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
		s := &stream{body: b}
		s.relay.Begin(resp.Header)
		return s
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
// One that may be a mere download gives it up rather than wait long for a slow client.
type stream struct {
	body
	relay web.Relay
}

func (s *stream) Read(p []byte) (int, error) {
	s.hold()
	permit := &s.call.permit
	n, err := s.relay.Read(s.ReadCloser, p, permit)
	s.read = min(s.read+n, heldBytes)
	switch ended := err == io.EOF; { //nolint:errorlint // a Reader returns it unwrapped
	case ended && (s.relay.HadEvent() || !s.relay.Declared() && !s.call.streamed):
		permit.Done(weir.Success)
	case ended:
		permit.Done(weir.Ignore) // as a success, its lifetime would be taken for latency
	case err != nil:
		permit.Done(s.call.blame(err))
	case s.read == heldBytes && !s.relay.Declared():
		s.limitHold(weir.Ignore)
	}
	return n, err
}
