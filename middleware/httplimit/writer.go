package httplimit

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// bufferedBytes is what net/http takes from a handler without using the network.
// Writes within it cannot wait for the client, so they are not timed.
const bufferedBytes = 2048

// A writer follows one admitted request. It is never reused, because a
// handler's stray goroutine may keep it.
type writer struct {
	http.ResponseWriter
	permit   weir.Permit
	server   *server
	admitted time.Duration        // since server.epoch
	pace     atomic.Pointer[pace] // nil until the call might wait for its client
	status   int32
	written  int32 // counted up to just over bufferedBytes
}

func (w *writer) release(o weir.Outcome) { w.permit.Done(o) }

// finish ends the call, which err cut short unless it is nil.
func (w *writer) finish(r *http.Request, err error) {
	outcome := weir.Ignore
	defer func() { w.release(outcome) }() // deferred, in case a classifier panics
	if p := w.pace.Load(); p != nil && p.stop(time.Since(w.server.epoch)-w.admitted) {
		return
	}
	outcome = w.server.judge(r, cmp.Or(int(w.status), http.StatusOK), false, err)
}

func (w *writer) paced() *pace {
	if w.pace.Load() == nil {
		w.pace.CompareAndSwap(nil, &pace{permit: w.permit, patience: w.server.streamAfter})
	}
	return w.pace.Load()
}

func (w *writer) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status == http.StatusSwitchingProtocols:
		w.release(weir.Ignore)
	case status >= http.StatusOK:
		w.status = int32(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

// mayWait counts n more bytes, and reports whether writing them may block.
func (w *writer) mayWait(n int) bool {
	w.status = cmp.Or(w.status, http.StatusOK)
	w.written = int32(min(int(w.written)+n, bufferedBytes+1))
	return w.written > bufferedBytes
}

func (w *writer) Write(p []byte) (int, error) {
	if w.mayWait(len(p)) {
		defer w.paced().wait().resume()
	}
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	if w.mayWait(len(s)) {
		defer w.paced().wait().resume()
	}
	return io.WriteString(w.ResponseWriter, s)
}

// FlushError is what [http.ResponseController] looks for first. Having it
// always lets the writer see flushes meant for a writer further out.
func (w *writer) FlushError() error {
	w.status = cmp.Or(w.status, http.StatusOK)
	p := w.paced()
	if p.flush() && declaresStream(w.Header()) {
		p.giveUp()
	}
	defer p.wait().resume()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.paced().giveUp()
	}
	return conn, rw, err
}

// readFrom keeps sendfile for files. Any other source may be slow itself, so it
// is copied through Write, where only the client's share of the time counts.
func (w *writer) readFrom(src io.Reader) (int64, error) {
	if !isFile(src) {
		return io.Copy(w, src)
	}
	w.mayWait(bufferedBytes + 1)
	defer w.paced().wait().resume()
	return w.ResponseWriter.(io.ReaderFrom).ReadFrom(src)
}

// Unwrap returns the writer further out, for [http.ResponseController].
func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// An upload is a request's body, whose reads wait for the client.
type upload struct {
	io.ReadCloser
	call *writer
}

func (u *upload) Read(p []byte) (int, error) {
	defer u.call.paced().wait().resume()
	return u.ReadCloser.Read(p)
}
