package httplimit

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/weir/weir"
)

// maxReadAhead bounds the body that is read while its request waits in a queue.
const maxReadAhead = 64 << 10

// hasBody knows that HTTP/2 has its own type for an empty body.
func hasBody(r *http.Request) bool {
	return r.Body != nil && r.Body != http.NoBody && (r.ContentLength != 0 || r.ProtoMajor < 2)
}

// isSmall reports whether r's body is on its way and soon read. net/http
// treats such a body the same whatever its type.
func isSmall(r *http.Request) bool {
	return r.ContentLength > 0 && r.ContentLength <= maxReadAhead && r.Header["Expect"] == nil
}

// A requestBody is the body as a server's handler sees it, whose reads wait for the caller.
type requestBody struct {
	io.ReadCloser
	pace    pace
	permit  *weir.Permit
	left    int64 // by its declared length, and negative without one
	waiting waitingContext
}

// whileWaiting returns r's context for the gate. If the gate makes r wait, its body
// is read meanwhile, so that the context ends if the caller hangs up.
func (b *requestBody) whileWaiting(r *http.Request) context.Context {
	b.waiting.Context, b.waiting.request = r.Context(), r
	return &b.waiting
}

// catchUp waits for any reading ahead to end.
func (b *requestBody) catchUp() {
	if ahead := b.waiting.end(); ahead != nil {
		<-ahead.done
	}
}

// enter makes b the body of r, until leave.
func (b *requestBody) enter(r *http.Request, permit *weir.Permit) {
	b.ReadCloser, b.permit, b.left = r.Body, permit, cmp.Or(r.ContentLength, -1)
	if ahead := b.waiting.end(); ahead != nil {
		defer b.pace.wait().resume()
		<-ahead.done
		b.ReadCloser, b.left = ahead, 0
	}
	r.Body = b
}

// leave takes b out of r, unless the handler has.
func (b *requestBody) leave(r *http.Request) {
	if current, _ := r.Body.(*requestBody); current == b {
		r.Body = b.ReadCloser
	}
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.left == 0 { // all has arrived
		return b.ReadCloser.Read(p)
	}
	b.pace.wait()
	n, err := b.ReadCloser.Read(p)
	// A stream's next event is not late by the time that it waited for its caller.
	if running, slow := b.pace.resume(); slow || !running && b.left < 0 {
		b.permit.Resume()
	}
	b.left -= int64(n)
	return n, err
}

// A waitingContext starts to read its request's body when a gate asks for Done,
// which one does only in order to wait.
type waitingContext struct {
	context.Context
	request *http.Request
	ahead   atomic.Pointer[readAhead] // nil while reading may still start
}

// neverRead marks a waitingContext that has ended with nothing read.
var neverRead readAhead

func (c *waitingContext) Done() <-chan struct{} {
	if c.ahead.Load() == nil {
		if ahead := (&readAhead{done: make(chan struct{})}); c.ahead.CompareAndSwap(nil, ahead) {
			go ahead.fill(c.request.Body)
		}
	}
	return c.Context.Done()
}

// end keeps reading from starting, and returns any that has.
func (c *waitingContext) end() *readAhead {
	if c.request == nil || c.ahead.CompareAndSwap(nil, &neverRead) {
		return nil
	}
	return c.ahead.Load()
}

// A readAhead gives what a body gave, including its error, once done is closed.
type readAhead struct {
	io.ReadCloser // the rest
	done          chan struct{}
	bytes         bytes.Buffer
	err           error
}

// fill is bounded, since a layer further out may be decompressing the body.
func (a *readAhead) fill(body io.ReadCloser) {
	defer close(a.done)
	a.ReadCloser = body
	_, a.err = a.bytes.ReadFrom(io.LimitReader(body, maxReadAhead+1))
}

func (a *readAhead) Read(p []byte) (int, error) {
	switch {
	case a.bytes.Len() > 0:
		return a.bytes.Read(p)
	case a.err != nil:
		return 0, a.err
	}
	return a.ReadCloser.Read(p)
}
