package httplimit

import (
	"context"
	"net/http"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/web"
)

// A stream is what a writer knows of its response's events. An event is reported
// when it leaves the server's buffer, and the stream resumes when that send returns.
type stream struct {
	events   web.Events
	typed    bool // events goes by the response's type
	begun    bool // the response has been flushed
	pending  bool // an event has been written and not reported
	sending  bool // one has been reported and not yet flushed
	reported bool
}

func (w *writer) streaming() bool { return w.stream.begun }

// scanner returns the scanner for the next piece of the body, which starts with first.
// Asking net/http for the headers may make it copy them, so most responses are spared that.
func (w *writer) scanner(first byte) *web.Events {
	s := &w.stream
	if !s.typed && (s.begun || web.MayStartEvents(first)) {
		s.events, s.typed = web.EventsOf(w.Header()), true
	}
	return &s.events
}

// beginStream makes the first flush. If that fails, as it does after a write
// timeout, the call is judged as an ordinary one. Otherwise its client may from
// now on take as long as it likes without the slot being freed.
func (w *writer) beginStream() error {
	w.stream.begun = true
	if err := w.flush(); err != nil {
		w.stream.begun = false
		return err
	}
	w.learn(int(w.status))
	if p := w.pace.Load(); p != nil {
		p.stop()
	}
	return nil
}

// beforeSend comes before a write that may wait for the client. Its result is for afterSend.
func (w *writer) beforeSend() *pace {
	if !w.streaming() {
		return w.paced().wait()
	}
	if s := &w.stream; s.pending {
		s.pending, s.sending, s.reported = false, true, true
		w.permit.Event()
	}
	return nil
}

func (w *writer) afterSend(p *pace) {
	if p != nil {
		p.resume()
	} else if w.stream.sending {
		w.permit.Resume()
	}
}

// endStream reports the last event, if it was not flushed, and judges the stream.
func (w *writer) endStream(ctx context.Context, r *http.Request, status int, cut error) weir.Outcome {
	w.beforeSend()
	o := admit.Blame(w.record, admit.UnlessEnded(ctx, outcomeOf(status, cut)))
	return admit.StreamOutcome(w.server.amend(Result{r, status, cut, o}), w.stream.reported)
}
