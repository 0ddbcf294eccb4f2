package httplimit

import (
	"cmp"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/web"
)

// clientStreamAfter is longer than an ordinary chunked body takes to arrive.
const clientStreamAfter = 2 * time.Second

// Transport returns a RoundTripper that sends through base, or
// [http.DefaultTransport] if that is nil, only the requests that gate admits.
// The rest fail with an error that matches [weir.ErrRejected].
//
// A successful call holds its slot until its body ends, fails or is closed. An
// upgrade or event stream gives it back at once, and so, after [WithStreamAfter],
// does a body of unknown length or a call that keeps waiting for its caller.
//
// Statuses 429 and 503, and any error status with a Retry-After, are pushback.
// While a host keeps pushing back, a matching share of the calls to it fail here
// with [weir.Backoff]. The gate is told of pushback as [weir.Overload], unless it
// is a single gate that serves several hosts. Use a [weir.Keyed] for those.
//
// The transport sets or removes [PriorityHeader] and [TenantHeader] on a copy of
// each request, so a proxy does not pass on what an untrusted caller claimed.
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
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil {
		return t.Base.RoundTrip(r) // for its error
	}
	ctx := r.Context()
	request := weir.Request{Key: r.URL.Host}
	admit.Nest(ctx, &request)
	priority, tenant := t.Outbound(ctx, r, &request)
	sent := web.WithHeader(web.WithHeader(r, PriorityHeader, priority), TenantHeader, tenant)
	sent = web.WithHeader(sent, admit.OriginHeader, t.OriginFor(r, &request))
	if t.Exempts(r) {
		return t.Base.RoundTrip(sent)
	}
	call, err := t.client.Begin(ctx, r.URL.Host, request)
	if err != nil {
		return web.Unsent(r, err)
	}
	x := &exchange{transport: t, call: call, request: r}
	x.pace = pace{pacing: t.pacing, call: &x.call, start: t.pacing.now()}
	return x.send(sent)
}
