package httplimit

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/record"
	"github.com/weir/weir/internal/route"
	"github.com/weir/weir/internal/runq"
	"github.com/weir/weir/internal/web"
)

// serverStreamAfter is longer than a working client takes to send its body, and
// too short for stalled ones to fill a limit.
const serverStreamAfter = 250 * time.Millisecond

// Middleware returns a wrapper that serves only the requests that gate admits,
// and answers the rest with [Refuse]. All handlers that it wraps share the gate.
//
// A request's route is its ServeMux pattern, whether the wrapper is around the mux
// or around one handler. With other routers it is the method and the path, without
// identifiers or anything else that may be a name or a secret.
//
// A request holds its slot until the handler returns or panics, even if the
// caller has gone. Statuses 503 and 504, an expired deadline and outliving the
// server's WriteTimeout count as [weir.Overload], other 5xx and panics as
// [weir.Failure], and 4xx and a caller's cancel as [weir.Ignore].
//
// A response that is flushed is a stream. It holds its slot too, and the gate is
// told of its events. An upgraded connection gives its slot back as it starts, and
// so, after [WithStreamAfter], does any other call that keeps waiting for its client.
func Middleware(gate weir.Gate, opts ...Option) func(http.Handler) http.Handler {
	s := newSettings(gate, opts)
	if s.refuse == nil {
		s.refuse = Refuse
	}
	queue, namer := runq.New(), new(route.Namer)
	pacing := newPacing(queue.Epoch, cmp.Or(s.streamAfter, serverStreamAfter))
	return func(next http.Handler) http.Handler {
		return &server{settings: s, gate: gate, next: next, routes: route.NewServer(next, namer), queue: queue, pacing: pacing}
	}
}

type server struct {
	settings
	gate   weir.Gate
	next   http.Handler
	routes *route.Server
	queue  *runq.Watch
	pacing *pacing
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.Exempts(r) {
		s.next.ServeHTTP(w, r)
		return
	}
	if r.ProtoMajor == 2 {
		s.queue.Gather()
	}
	ctx, match := r.Context(), s.routes.Match(r)
	request := weir.Request{Key: r.Pattern, Route: match.Name, CPU: s.queue.CPU()}
	handlerCtx, trusted := s.Inbound(ctx, r, &request, headerOf)
	deadline := s.writeDeadline(ctx)

	recorded, body := record.Wanted(), hasBody(r)
	small := body && isSmall(r)
	needs := needs{body: body, copy: handlerCtx != nil || recorded || body && !small}
	var c call
	waiting := ctx
	if small && r.ProtoMajor == 1 { // net/http sees no hang-up until the body has been read
		c = needs.allocate()
		waiting = c.body.whileWaiting(r)
	}
	permit, err := s.gate.Acquire(waiting, request)
	if err != nil {
		if c.body != nil {
			c.body.catchUp()
		}
		if r.Pattern != match.Pattern {
			r.Pattern = match.Pattern // as the mux would have, for the logs and traces further out
		}
		s.turnAway(w, r, err)
		return
	}

	turn := s.queue.Begin()
	if c.writer == nil {
		c = needs.allocate()
	}
	c.ResponseWriter, c.permit, c.server, c.admitted = w, permit, s, turn.Arrived
	if match.Provisional {
		c.unnamed = r
	}
	if recorded {
		c.record, c.trusted = &c.copied.record, trusted
		handlerCtx = c.record.Begin(cmp.Or(handlerCtx, ctx), request.Origin)
	}
	if c.copied != nil {
		defer web.CopyBack(r, &c.copied.request)
		c.copied.request = *r.WithContext(cmp.Or(handlerCtx, ctx))
		r = &c.copied.request
	}
	if needs.body {
		c.pace.Store(c.begin(&c.body.pace))
		c.body.enter(r, &c.permit)
		if c.copied == nil {
			defer c.body.leave(r)
		}
	}

	cut := http.ErrAbortHandler
	defer func() { c.finish(ctx, r, cut) }()
	s.next.ServeHTTP(c.face.Show(c.writer, w), r)
	if !c.streaming() {
		s.queue.End(turn)
	}
	s.routes.Check(r, match.Pattern)
	cut = c.missed(deadline)
}

// turnAway refuses a request. Any Middleware further out has then admitted a call
// that never ran, and must not take the 503 for overload.
func (s *server) turnAway(w http.ResponseWriter, r *http.Request, err error) {
	for wrapper := range web.Wrappers(w) {
		if outer, ok := wrapper.(*writer); ok {
			outer.permit.Done(weir.Unused)
		}
	}
	s.queue.Refused()
	s.refuse(w, r, err)
}

// writeDeadline returns when the WriteTimeout of a request that has just arrived
// will run out, or zero if there is none.
func (s *server) writeDeadline(ctx context.Context) time.Duration {
	if server, ok := ctx.Value(http.ServerContextKey).(*http.Server); ok && server.WriteTimeout > 0 {
		return s.pacing.now() + server.WriteTimeout
	}
	return 0
}

func headerOf(r *http.Request, name string) string { return r.Header.Get(name) }

// A call is the parts of an admitted request. Those that it does not need are nil.
type call struct {
	*writer
	body   *requestBody
	copied *requestCopy
}

// A requestCopy gives the handler a request of its own, with another context or
// a large body. net/http goes by the type of a large body, so the server's must stay.
type requestCopy struct {
	request http.Request
	record  record.Record
}

type needs struct{ body, copy bool }

// allocate takes one allocation, of no more than is needed.
func (n needs) allocate() call {
	switch {
	case n.body && n.copy:
		parts := new(struct {
			writer
			body   requestBody
			copied requestCopy
		})
		return call{&parts.writer, &parts.body, &parts.copied}
	case n.body:
		parts := new(struct {
			writer
			body requestBody
		})
		return call{writer: &parts.writer, body: &parts.body}
	case n.copy:
		parts := new(struct {
			writer
			copied requestCopy
		})
		return call{writer: &parts.writer, copied: &parts.copied}
	}
	return call{writer: new(writer)}
}
