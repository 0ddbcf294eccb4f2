package httplimit

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/runq"
	"github.com/weir/weir/internal/web"
)

// serverStreamAfter is longer than a flushed page takes to finish or a working
// client to send its body, and too short for idle ones to fill a limit.
const serverStreamAfter = 250 * time.Millisecond

// Middleware returns a wrapper that serves only the requests that gate admits,
// and answers the rest with [Refuse]. All handlers that it wraps share the gate.
//
// A request holds its slot until the handler returns or panics, even if the
// caller has gone. Statuses 503 and 504 and an expired deadline count as
// [weir.Overload], other 5xx and panics as [weir.Failure], and 4xx and a
// caller's cancel as [weir.Ignore].
//
// An upgraded connection or an event stream gives its slot back as it starts,
// and so, after [WithStreamAfter], does a response that goes on after a flush or
// a call that keeps waiting for its client. None of them is a latency sample.
func Middleware(gate weir.Gate, opts ...Option) func(http.Handler) http.Handler {
	s := newSettings(gate, opts)
	if s.refuse == nil {
		s.refuse = Refuse
	}
	queue := runq.New()
	pacing := newPacing(queue.Epoch, cmp.Or(s.streamAfter, serverStreamAfter))
	return func(next http.Handler) http.Handler {
		return &server{settings: s, gate: gate, next: next, queue: queue, pacing: pacing}
	}
}

type server struct {
	settings
	gate   weir.Gate
	next   http.Handler
	queue  *runq.Watch
	pacing *pacing
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Exempts(r) {
		s.next.ServeHTTP(w, r)
		return
	}
	ctx := r.Context()
	request := weir.Request{Key: r.Pattern, CPU: s.queue.CPU()}
	handlerCtx := s.Inbound(ctx, r, &request, headerOf)
	permit, err := s.gate.Acquire(ctx, request)
	if err != nil {
		if outer, ok := web.Behind(w).(*writer); ok {
			outer.permit.Done(weir.Unused) // or the 503 would cut the limit of a Middleware further out
		}
		s.queue.Refused()
		s.refuse(w, r, err)
		return
	}

	turn := s.queue.Begin()
	var c *writer
	if handlerCtx == nil && !hasBody(r) {
		c = &writer{ResponseWriter: w, permit: permit, server: s, admitted: turn.Arrived}
	} else {
		copied := &copiedCall{writer: writer{ResponseWriter: w, permit: permit, server: s, admitted: turn.Arrived}}
		defer web.CopyBack(r, &copied.request)
		c, r = &copied.writer, copied.copy(handlerCtx, r)
	}
	cut := http.ErrAbortHandler
	defer func() {
		if err := ctx.Err(); err != nil {
			cut = err
		}
		c.finish(r, cut)
	}()
	s.next.ServeHTTP(c.face.Show(c, w), r)
	s.queue.End(turn)
	cut = nil
}

func headerOf(r *http.Request, name string) string { return r.Header.Get(name) }

// hasBody knows that HTTP/2 has its own type for an empty body.
func hasBody(r *http.Request) bool {
	return r.Body != nil && r.Body != http.NoBody && (r.ContentLength != 0 || r.ProtoMajor < 2)
}

// A copiedCall gives the handler its own request, with another context or body.
// The server's must stay as it is: net/http goes by the type of its body.
type copiedCall struct {
	writer
	request  http.Request
	body     upload
	bodyPace pace
}

// copy keeps r's context if ctx is nil.
func (c *copiedCall) copy(ctx context.Context, r *http.Request) *http.Request {
	if ctx != nil {
		r = r.WithContext(ctx)
	}
	c.request = *r
	if hasBody(r) {
		c.pace.Store(c.begin(&c.bodyPace))
		c.body = upload{r.Body, &c.bodyPace}
		c.request.Body = &c.body
	}
	return &c.request
}
