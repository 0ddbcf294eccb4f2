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
	// heldBytes of a response fit any socket's buffer, so passing them on cannot
	// wait for the client. Once that much has come, the upstream's work counts as done.
	heldBytes = 16 << 10
	// streamAfter is how long a body with no end in sight may keep its slot.
	streamAfter = 250 * time.Millisecond
	// statusClientClosed is nginx's status for a call whose client has gone.
	statusClientClosed = 499
)

// A call is an admitted request on its way through a ReverseProxy, to which it
// is the transport and then the response's body.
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
	upload   *upload // nil without a body
	streamed bool    // the body was still arriving on admission

	ctx      context.Context
	watchdog *time.Timer // cancels ctx when the upstream has been silent too long
	answered atomic.Bool

	body    io.ReadCloser
	outcome weir.Outcome // if the body arrives
	sized   bool
	read    int
	giveUp  *time.Timer // frees the slot of what turns out to be a stream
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
		r.Body, c.upload.onWait = c.upload, c.waitForClient
		if c.streamed = !c.upload.complete.Load(); c.streamed {
			c.limitHold()
		} else if r.GetBody = c.upload.again; len(r.Trailer) == 0 { // not every server reads chunked bodies
			r.ContentLength, r.TransferEncoding = int64(c.upload.size), nil
		}
	}
	reverse := httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: c, ErrorHandler: c.fail,
		BufferPool: &chunks, ErrorLog: c.proxy.errorLog,
	}
	reverse.ServeHTTP(c.writer, r)
	if c.giveUp != nil {
		c.giveUp.Stop()
	}
}

func (c *call) limitHold() {
	if c.giveUp == nil {
		c.giveUp = time.AfterFunc(streamAfter, func() { c.permit.Done(weir.Ignore) })
	}
}

// waitForClient keeps the client's time off the upstream's clock.
func (c *call) waitForClient(waiting bool) {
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
		return nil, err
	}
	c.outcome = web.Outcome(resp.StatusCode)
	if resp.StatusCode == http.StatusNotImplemented || resp.StatusCode == http.StatusHTTPVersionNotSupported {
		c.outcome = weir.Ignore // any client can ask for a method that the upstream lacks
	}
	if resp.StatusCode == http.StatusSwitchingProtocols {
		c.permit.Done(weir.Ignore)
		return resp, nil
	}
	closeIfUnread(c.writer, c.upload)
	if resp.Header["Content-Type"] == nil {
		c.writer.Header()["Content-Type"] = nil // or net/http would guess one
	}
	events := web.IsStream(resp.Header)
	if c.outcome == weir.Success && (events || c.streamed) {
		c.outcome = weir.Ignore
	}
	c.sized = resp.ContentLength >= 0
	if events || resp.Body == http.NoBody {
		c.permit.Done(c.outcome)
	} else if !c.sized {
		c.limitHold()
	}
	c.body, resp.Body = resp.Body, c
	return resp, nil
}

// Read reads the response's body. One with no length may be silent for ever.
func (c *call) Read(p []byte) (int, error) {
	if c.sized {
		c.watch(true)
		defer c.watch(false)
	}
	n, err := c.body.Read(p)
	if c.read = min(c.read+n, heldBytes); c.read == heldBytes || err == io.EOF {
		c.permit.Done(c.outcome)
	} else if err != nil {
		c.permit.Done(c.blame(err))
	}
	return n, err
}

func (c *call) Close() error { return c.body.Close() }

// blame is the outcome of a call that err cut short.
func (c *call) blame(err error) weir.Outcome {
	if c.upload != nil && c.upload.failed.Load() {
		return weir.Ignore
	}
	return admit.Interrupted(cmp.Or(context.Cause(c.ctx), err))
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
