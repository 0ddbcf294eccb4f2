package proxy

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/web"
)

const (
	// holdFor is how long a call may keep its slot while it waits for its client.
	holdFor = 250 * time.Millisecond
	// statusClientClosed is nginx's status for a call whose client has gone.
	statusClientClosed = 499
)

// A call is an admitted request on its way through a ReverseProxy, to which it
// is the transport.
//
// It ends its permit from the upstream's side, before anything that a client
// could slow down. That is why it is not httplimit's middleware, which must
// hold a slot for as long as a handler runs.
type call struct {
	proxy    *Proxy
	settings *settings
	writer   http.ResponseWriter
	client   client
	request  weir.Request
	permit   weir.Permit
	upload   *upload       // nil without a body
	streamed bool          // the body was still arriving on admission
	giveUp   *time.Timer   // frees the slot of such a call, unless the body arrives in time
	unnamed  *http.Request // set if the route's name waits for the answer

	ctx      context.Context
	watchdog *time.Timer // cancels ctx when the upstream has been silent too long
	answered atomic.Bool
}

func (c *call) forward(r *http.Request) {
	defer c.permit.Done(weir.Ignore)
	ctx, cancel := context.WithCancelCause(r.Context())
	defer cancel(nil)
	c.ctx = ctx
	c.watchdog = time.AfterFunc(c.settings.Timeouts.Upstream, func() { cancel(context.DeadlineExceeded) })
	defer c.watchdog.Stop()

	r = r.WithContext(ctx)
	if c.upload != nil {
		// The transport closes a body that it has sent, but this one may have to be sent again.
		r.Body, c.upload.onWait = io.NopCloser(c.upload), c.waitForClient
		if c.streamed = !c.upload.complete.Load(); c.streamed {
			c.giveUp = time.AfterFunc(holdFor, func() { c.permit.Done(weir.Ignore) })
			defer c.giveUp.Stop()
		} else if r.GetBody = c.upload.again; len(r.Trailer) == 0 { // not every server reads chunked bodies
			r.ContentLength, r.TransferEncoding = int64(c.upload.size), nil
		}
	}
	reverse := httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: c, ErrorHandler: c.fail,
		BufferPool: &chunks, ErrorLog: c.proxy.errorLog,
	}
	reverse.ServeHTTP(c.writer, r)
}

// waitForClient keeps the client's time off the upstream's clock.
func (c *call) waitForClient(waiting bool) {
	if c.streamed && c.upload.complete.Load() {
		c.giveUp.Stop()
	}
	if c.answered.Load() {
		return
	}
	if c.watch(!waiting); c.answered.Load() { // the answer came in between
		c.watch(false)
	}
}

func (c *call) watch(on bool) {
	if on {
		c.watchdog.Reset(c.settings.Timeouts.Upstream)
	} else {
		c.watchdog.Stop()
	}
}

// RoundTrip implements [http.RoundTripper].
func (c *call) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := c.proxy.sender.send(r)
	c.answered.Store(true)
	c.watch(false)
	if err != nil {
		c.learn(0)
		return nil, err
	}
	c.learn(resp.StatusCode)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		c.permit.Done(weir.Ignore)
		return resp, nil
	}
	closeIfUnread(c.writer, c.upload)
	if resp.Header["Content-Type"] == nil {
		c.writer.Header()["Content-Type"] = nil // or net/http would guess one
	}
	resp.Body = c.follow(resp, outcomeOf(resp))
	if !c.client.trusted {
		delete(resp.Header, admit.OverloadHeader)
	}
	return resp, nil
}

func (c *call) learn(status int) {
	if r := c.unnamed; r != nil {
		c.proxy.names.Learn(r.Method, r.URL.Path, status)
	}
}

func outcomeOf(resp *http.Response) weir.Outcome {
	if resp.StatusCode >= http.StatusBadRequest && resp.Header[admit.OverloadHeader] != nil {
		return weir.Overload
	}
	return web.Outcome(resp.StatusCode)
}

// blame is the outcome of a call that err cut short.
func (c *call) blame(err error) weir.Outcome {
	if c.upload != nil && c.upload.failed.Load() {
		return weir.Ignore
	}
	return weir.OutcomeOf(cmp.Or(context.Cause(c.ctx), err))
}

// fail answers a call that got no response.
func (c *call) fail(w http.ResponseWriter, _ *http.Request, err error) {
	outcome := c.blame(err)
	if outcome == weir.Failure && c.upload != nil && c.upload.partlySent() {
		c.permit.Done(weir.Ignore) // servers hang up on a body that is too large for them
	}
	c.permit.Done(outcome)
	closeIfUnread(w, c.upload)
	switch {
	case outcome == weir.Overload:
		c.proxy.upstreamFailed(err)
		http.Error(w, "weir: the upstream did not answer in time", http.StatusGatewayTimeout)
	case outcome != weir.Ignore:
		c.proxy.upstreamFailed(err)
		http.Error(w, "weir: the upstream failed", http.StatusBadGateway)
	case c.upload != nil && !c.upload.complete.Load():
		c.upload.refuse(w)
	default:
		w.WriteHeader(statusClientClosed)
	}
}
