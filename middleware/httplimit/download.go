package httplimit

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// A download is a response's body, which ends its call.
type download struct {
	io.ReadCloser
	transport *transport
	call      admit.Call
	request   *http.Request
	status    int
	start     time.Time

	mu        sync.Mutex
	left      int64         // bytes, or negative if unknown
	idleSince time.Time     // zero during a read
	idle      time.Duration // time for which the caller was not reading
	timer     *time.Timer
	unwatch   func() bool
	ended     bool
}

func (t *transport) follow(call admit.Call, r *http.Request, resp *http.Response, start time.Time) *download {
	d := &download{
		ReadCloser: resp.Body, transport: t, call: call, request: r, status: resp.StatusCode,
		start: start, left: resp.ContentLength, idleSince: time.Now(),
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.left < 0 {
		d.timer = time.AfterFunc(t.streamAfter, func() { call.Done(weir.Ignore) })
	}
	// Ending the context frees the connection of a body that is never closed, so
	// it frees the slot too.
	if ctx := r.Context(); ctx.Done() != nil {
		d.unwatch = context.AfterFunc(ctx, func() { d.end(ctx.Err()) })
	}
	return d
}

func (d *download) Read(p []byte) (int, error) {
	d.mu.Lock()
	d.stopIdling()
	d.mu.Unlock()

	n, err := d.ReadCloser.Read(p)

	d.mu.Lock()
	d.idleSince = time.Now()
	d.left -= int64(n)
	complete := d.left == 0 || err == io.EOF
	d.mu.Unlock()
	if complete {
		d.end(nil)
	} else if err != nil {
		d.end(cmp.Or(d.request.Context().Err(), err))
	}
	return n, err
}

func (d *download) Close() error {
	d.end(d.request.Context().Err())
	return d.ReadCloser.Close()
}

func (d *download) stopIdling() {
	if !d.idleSince.IsZero() {
		d.idle += time.Since(d.idleSince)
		d.idleSince = time.Time{}
	}
}

// end ends the call, which err cut short unless it is nil.
func (d *download) end(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended {
		return
	}
	d.ended = true
	if d.unwatch != nil {
		d.unwatch()
	}
	outcome := weir.Ignore
	defer func() { d.call.Done(outcome) }() // deferred, in case a classifier panics
	d.stopIdling()
	if stream := d.timer != nil && !d.timer.Stop(); !stream && !pacedByPeer(d.idle, time.Since(d.start)) {
		outcome = d.transport.judge(d.request, d.status, false, err)
	}
}
