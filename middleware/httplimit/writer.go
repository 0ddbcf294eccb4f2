package httplimit

import (
	"bufio"
	"cmp"
	"io"
	"io/fs"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/web"
)

// bufferedBytes is what net/http takes from a handler without using the network.
// Writes within it cannot wait for the client, so they are not timed.
const bufferedBytes = 2048

// A writer follows one admitted request. It is never reused, because a
// handler's stray goroutine may keep it.
type writer struct {
	http.ResponseWriter
	face     web.Face
	permit   weir.Permit
	server   *server
	admitted time.Duration        // on the clock of the server's queue
	pace     atomic.Pointer[pace] // nil until the call might wait for its client
	status   int32
	written  int32 // counted up to just over bufferedBytes
}

// finish ends the call, which err cut short unless it is nil.
func (w *writer) finish(r *http.Request, err error) {
	running, slow := true, false
	if p := w.pace.Load(); p != nil {
		running, slow = p.stop()
	}
	outcome := weir.Ignore
	defer func() { w.permit.Done(outcome) }() // deferred, in case a classifier panics
	if running {
		status := cmp.Or(int(w.status), http.StatusOK)
		if isRPC(r) {
			status = cmp.Or(rpcStatus(w.Header()), status)
		}
		outcome = excuse(w.server.judge(r, status, false, err), err, slow)
	}
}

func (w *writer) paced() *pace {
	if w.pace.Load() == nil {
		w.pace.CompareAndSwap(nil, w.begin(new(pace)))
	}
	return w.pace.Load()
}

func (w *writer) begin(p *pace) *pace {
	p.pacing, p.call, p.start = w.server.pacing, &w.permit, w.admitted
	return p
}

func (w *writer) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status == http.StatusSwitchingProtocols:
		w.paced().giveUp()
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

func (w *writer) FlushError() error {
	w.status = cmp.Or(w.status, http.StatusOK)
	p := w.paced()
	if p.flush() && web.IsStream(w.Header()) {
		p.giveUp()
	}
	defer p.wait().resume()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.paced().giveUp()
	}
	return conn, rw, err
}

// ReadFrom keeps sendfile for files. Any other source may be slow itself, so it
// is copied through Write, where only the client's share of the time counts.
func (w *writer) ReadFrom(src io.Reader) (int64, error) {
	if !isFile(src) {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	w.mayWait(bufferedBytes + 1)
	defer w.paced().wait().resume()
	return io.Copy(w.ResponseWriter, src)
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func isFile(src io.Reader) bool {
	if limited, ok := src.(*io.LimitedReader); ok {
		src = limited.R
	}
	file, ok := src.(fs.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}
