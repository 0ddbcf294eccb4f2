package httplimit

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/pacer"
	"github.com/weir/weir/internal/ticket"
	"github.com/weir/weir/internal/web"
)

// An exchange follows one admitted outgoing request, and then stands in for the
// body of its response.
type exchange struct {
	*transport
	call    admit.Call
	request *http.Request
	pace    pace

	response *http.Response
	status   int
	body     io.ReadCloser
	left     atomic.Int64 // reaches zero at the end of a body of known length

	// A body of unknown length is read through relay. One that is declared to be a
	// stream holds its slot however slowly it is read.
	unbounded bool
	relay     web.Relay
	unwatch   func() bool // stops the watch on a stream's context
}

// send sends r, which is the exchange's request or a copy with other headers.
func (x *exchange) send(r *http.Request) (*http.Response, error) {
	if hasBody(r) && r.GetBody == nil { // not in memory, so the caller may be slow to supply it
		r = r.WithContext(r.Context())
		r.Body = &upload{r.Body, &x.pace}
	}
	defer func() {
		if x.body == nil { // does nothing unless base or a classifier has panicked
			x.call.Done(weir.Failure)
		}
	}()
	resp, err := x.Base.RoundTrip(r)
	if err != nil {
		x.end(err)
		return resp, err
	}
	x.response, x.status = resp, cmp.Or(rpcStatus(resp.Header), resp.StatusCode)
	if x.status >= http.StatusBadRequest {
		x.pace.stop()
		x.endFailed(x.status, resp.Header)
		return resp, nil
	}
	x.call.Accepted(pacer.ReadQuota(resp.Header, x.call.Sent()))
	switch {
	case x.status == http.StatusSwitchingProtocols:
		x.pace.giveUp()
	case resp.Body == nil, resp.Body == http.NoBody, resp.ContentLength == 0 && resp.ProtoMajor > 0, r.Method == http.MethodHead:
		x.relay.Begin(resp.Header)
		x.end(nil)
	default:
		x.follow(resp)
	}
	return resp, nil
}

// follow takes the place of resp's body.
func (x *exchange) follow(resp *http.Response) {
	x.left.Store(resp.ContentLength)
	x.body, resp.Body = resp.Body, x
	if x.unbounded = resp.ContentLength <= 0; x.unbounded {
		x.relay.Begin(resp.Header)
	}
	if ctx := x.request.Context(); x.relay.Declared() { // its caller may cancel it and never come back
		x.unwatch = context.AfterFunc(ctx, func() { x.end(ctx.Err()) })
	} else {
		x.pace.wait()
	}
}

// end ends the call, which err cut short unless it is nil.
func (x *exchange) end(err error) {
	running, slow := x.pace.stop()
	if !running {
		return
	}
	if err != nil {
		err = ticket.Cause(x.request.Context(), err)
	}
	outcome := weir.Failure
	defer func() { x.call.Done(outcome) }() // deferred, in case a classifier panics
	outcome = excuse(x.judge(x.request, x.status, false, err), err, slow)
	if x.relay.Declared() {
		outcome = admit.StreamOutcome(outcome, x.relay.HadEvent())
	}
}

// Read counts the time between reads as the caller's.
func (x *exchange) Read(p []byte) (n int, err error) {
	if !x.relay.Declared() {
		x.pace.resume()
	}
	if x.unbounded {
		n, err = x.relay.Read(x.body, p, &x.call)
	} else {
		n, err = x.body.Read(p)
	}
	switch ended := err == io.EOF; { //nolint:errorlint // a Reader returns it unwrapped
	case ended && rpcStatus(x.response.Trailer) != 0:
		if running, _ := x.pace.stop(); running {
			x.endFailed(rpcStatus(x.response.Trailer), x.response.Trailer)
		}
	case ended, n > 0 && x.left.Add(-int64(n)) == 0:
		x.end(nil)
	case err != nil:
		x.end(err)
	case !x.relay.Declared():
		x.pace.wait()
	}
	if err != nil && x.unwatch != nil {
		x.unwatch()
	}
	return n, err
}

func (x *exchange) Close() error {
	if x.unwatch != nil {
		x.unwatch()
	}
	x.end(x.request.Context().Err())
	return x.body.Close()
}
