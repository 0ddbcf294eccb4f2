package httplimit

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// clientStreamAfter is longer than an ordinary chunked body takes to arrive.
const clientStreamAfter = time.Second

// Transport returns a RoundTripper that sends through base, or
// [http.DefaultTransport] if that is nil, only the requests that gate admits.
// The rest fail with an error that matches [weir.ErrRejected].
//
// A successful call holds its slot until its body ends, fails or is closed. An
// upgrade or event stream gives it back at once, and another body of unknown
// length after [WithStreamAfter].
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
	s.streamAfter = cmp.Or(s.streamAfter, clientStreamAfter)
	if base == nil {
		base = http.DefaultTransport
	}
	return &transport{settings: s, base: base, client: admit.NewClient(gate, !s.noBackoff)}
}

type transport struct {
	settings
	base   http.RoundTripper
	client *admit.Client
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL == nil {
		return t.base.RoundTrip(r) // for its error
	}
	ctx := r.Context()
	request, headers := t.Outbound(ctx, r, r.URL.Host)
	if t.Exempts(r) {
		return t.base.RoundTrip(withHeaders(r, headers))
	}
	call, err := t.client.Begin(ctx, r.URL.Host, request)
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	backstop := call
	defer func() { backstop.Done(weir.Failure) }() // in case base or a classifier panics

	start := time.Now()
	resp, err := t.base.RoundTrip(withHeaders(r, headers))
	switch {
	case err != nil:
		call.Done(t.judge(r, 0, false, cmp.Or(ctx.Err(), err)))
	case resp.StatusCode >= http.StatusBadRequest:
		t.endError(call, r, resp)
	case resp.StatusCode == http.StatusSwitchingProtocols, declaresStream(resp.Header):
		call.Done(weir.Ignore)
	case resp.Body == nil, resp.Body == http.NoBody, resp.ContentLength == 0, r.Method == http.MethodHead:
		call.Done(t.judge(r, resp.StatusCode, false, nil))
	default:
		resp.Body = t.follow(call, r, resp, start)
		backstop = admit.Call{}
	}
	return resp, err
}

// endError ends a call that got an error status, without waiting for its body.
func (t *transport) endError(call admit.Call, r *http.Request, resp *http.Response) {
	status, retryAfter := resp.StatusCode, resp.Header.Get("Retry-After")
	pushback := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || retryAfter != ""
	if outcome := t.judge(r, status, pushback, nil); outcome == weir.Overload && status != http.StatusGatewayTimeout {
		call.PushedBack(parseRetryAfter(retryAfter))
	} else {
		call.Done(outcome)
	}
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// withHeaders returns r, or a copy if that is needed for it to have the headers.
func withHeaders(r *http.Request, headers [2]admit.Header) *http.Request {
	for _, h := range headers {
		if h.Value == "" && r.Header[h.Name] == nil {
			continue
		}
		r = r.Clone(r.Context())
		if r.Header == nil {
			r.Header = http.Header{}
		}
		if delete(r.Header, h.Name); h.Value != "" {
			r.Header.Set(h.Name, h.Value)
		}
	}
	return r
}

// parseRetryAfter reads whole seconds or a date. Anything else is no wait.
func parseRetryAfter(text string) time.Duration {
	if text == "" {
		return 0
	}
	if date, err := http.ParseTime(text); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(text, 10, 32) // the largest value if out of range
	return time.Duration(seconds) * time.Second
}
