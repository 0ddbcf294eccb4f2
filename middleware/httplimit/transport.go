package httplimit

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/route"
	"github.com/weir/weir/internal/web"
)

// clientStreamAfter is longer than a working caller takes to supply or read a body.
const clientStreamAfter = 2 * time.Second

// Transport returns a RoundTripper that sends through base, or
// [http.DefaultTransport] if that is nil, only the requests that gate admits.
// The rest fail with an error that matches [weir.ErrRejected].
//
// A successful call holds its slot until its body ends, fails or is closed. A
// stream is timed by its events. An upgrade gives its slot back at once, and so,
// after [WithStreamAfter], does a call that keeps waiting for its caller.
//
// If an API answers 429, the transport finds the rate that it allows and paces
// calls to it. They wait their turn if gate is a limiter with a queue, and otherwise
// the excess fails with [weir.Backoff]. While a route keeps answering 503, a matching
// share of its calls fail in the same way. The gate is told of a 503 as
// [weir.Overload], unless several hosts share it. Use a [weir.Keyed] for those.
//
// A call made with the context of a request that [Middleware] admitted shares the
// fate of that request's other calls, and its refusal counts against that request.
//
// The transport sets or removes weir's headers on a copy of each request, so a
// proxy does not pass on what an untrusted caller claimed.
func Transport(gate weir.Gate, base http.RoundTripper, opts ...Option) http.RoundTripper {
	s := newSettings(gate, opts)
	return &transport{
		settings: s, Base: web.BaseOr(base), client: admit.NewClient(gate, !s.noBackoff),
		pacing: newPacing(time.Now(), cmp.Or(s.streamAfter, clientStreamAfter)),
	}
}

type transport struct {
	settings
	web.Base
	client *admit.Client
	pacing *pacing
	routes route.Namer
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil {
		return t.Base.RoundTrip(r) // for its error
	}
	ctx := r.Context()
	name, named := t.routes.Name(r.Method, r.URL.Path)
	request := weir.Request{Key: r.URL.Host, Route: name}
	priority, tenant := t.Outbound(ctx, r, &request)
	sent := web.WithHeader(web.WithHeader(r, PriorityHeader, priority), TenantHeader, tenant)
	sent = web.WithHeader(sent, admit.OriginHeader, t.OriginFor(r, &request))
	if t.Exempts(r) {
		return t.Base.RoundTrip(sent)
	}
	var call admit.Call
	if err := call.Begin(ctx, t.client, r.URL.Host, &request); err != nil {
		return web.Unsent(r, err)
	}
	x := &exchange{transport: t, call: call, request: r}
	x.pace = pace{pacing: t.pacing, call: &x.call, start: call.Sent().Sub(t.pacing.epoch)}
	resp, err := x.send(sent)
	if !named && request.Route == name && !errors.Is(err, weir.ErrRejected) {
		t.routes.Learn(r.Method, r.URL.Path, x.status)
	}
	return resp, err
}
