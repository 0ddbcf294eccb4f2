package httplimit

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/pacer"
)

// connectErrorBytes is room for a Connect error that has only a code and a message.
const connectErrorBytes = 512

// endFailed ends a call that got an error status, with h as its headers or trailers.
func (x *exchange) endFailed(status int, h http.Header) {
	behind := h[admit.OverloadHeader] != nil
	delete(h, admit.OverloadHeader) // or a proxy would show it to its own caller
	if status == http.StatusTooManyRequests && x.oversized(h) {
		status = http.StatusRequestEntityTooLarge
	}
	quota := pacer.ReadQuota(h, x.call.Sent())
	pushback := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable ||
		h.Get("Retry-After") != "" || status == http.StatusForbidden && quota.Known && quota.Remaining == 0
	outcome := x.judge(x.request, status, pushback || behind, nil)
	switch {
	case outcome != weir.Overload, status == http.StatusGatewayTimeout && !behind:
		x.call.Accepted(quota)
		x.call.Done(outcome)
	case behind && !pushback:
		x.call.Accepted(quota)
		x.call.Overloaded()
	case status < http.StatusInternalServerError:
		x.call.OverRate(waitIn(h), quota)
	default:
		x.call.Unavailable(waitIn(h))
	}
}

func waitIn(h http.Header) time.Duration {
	return cmp.Or(admit.PushbackWait(h.Get("Grpc-Retry-Pushback-Ms")), pacer.ReadWait(h))
}

// oversized reports whether a 429 is gRPC's or Connect's answer to too large a message.
// Connect says so only in a short body, which the caller still gets whole.
func (x *exchange) oversized(h http.Header) bool {
	resp := x.response
	if x.request.Header["Connect-Protocol-Version"] == nil || x.body != nil || resp.Body == nil || resp.ContentLength > connectErrorBytes {
		return admit.Oversized(h.Get("Grpc-Message"))
	}
	text, _ := io.ReadAll(io.LimitReader(resp.Body, connectErrorBytes)) // the caller's own read meets the error again
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(text), resp.Body), resp.Body}
	return admit.Oversized(string(text))
}
