package httplimit

import (
	"cmp"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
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
	switch {
	case x.status >= http.StatusBadRequest:
		x.pace.stop()
		x.endRefused(x.status, resp.Header.Get("Retry-After"))
	case x.status == http.StatusSwitchingProtocols, web.IsStream(resp.Header):
		x.pace.giveUp()
	case resp.Body == nil, resp.Body == http.NoBody, resp.ContentLength == 0 && resp.ProtoMajor > 0, r.Method == http.MethodHead:
		x.end(nil)
	default:
		if resp.ContentLength <= 0 {
			x.pace.flush()
		}
		x.left.Store(resp.ContentLength)
		x.body, resp.Body = resp.Body, x
		x.pace.wait()
	}
	return resp, nil
}

// endRefused ends a call that got an error status, without waiting for its body.
func (x *exchange) endRefused(status int, retryAfter string) {
	pushback := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || retryAfter != ""
	outcome := x.judge(x.request, status, pushback, nil)
	if outcome == weir.Overload && status != http.StatusGatewayTimeout {
		x.call.PushedBack(parseRetryAfter(retryAfter))
	} else {
		x.call.Done(outcome)
	}
}

// end ends the call, which err cut short unless it is nil.
func (x *exchange) end(err error) {
	running, slow := x.pace.stop()
	if !running {
		return
	}
	if err != nil {
		err = admit.Cause(x.request.Context(), err)
	}
	outcome := weir.Failure
	defer func() { x.call.Done(outcome) }() // deferred, in case a classifier panics
	outcome = excuse(x.judge(x.request, x.status, false, err), err, slow)
}

// Read counts the time between reads as the caller's.
func (x *exchange) Read(p []byte) (int, error) {
	x.pace.resume()
	n, err := x.body.Read(p)
	switch {
	case err == io.EOF && rpcStatus(x.response.Trailer) != 0:
		if running, _ := x.pace.stop(); running {
			x.endRefused(rpcStatus(x.response.Trailer), "")
		}
	case err == io.EOF, n > 0 && x.left.Add(-int64(n)) == 0:
		x.end(nil)
	case err != nil:
		x.end(err)
	default:
		x.pace.wait()
	}
	return n, err
}

func (x *exchange) Close() error {
	x.end(x.request.Context().Err())
	return x.body.Close()
}

// parseRetryAfter reads whole seconds or a date. Anything else is no wait.
func parseRetryAfter(text string) time.Duration {
	if seconds, _ := strconv.ParseUint(text, 10, 32); seconds > 0 || text == "" { // the largest value if out of range
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(text); err == nil {
		return time.Until(date)
	}
	return 0
}
