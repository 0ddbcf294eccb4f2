package httplimit

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
	"github.com/weir/weir/internal/record"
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
	record   *record.Record       // of the calls made for the request, or nil
	unnamed  *http.Request        // set while the request's route waits for its status
	status   int16
	written  int16 // since the last flush, counted up to just over bufferedBytes
	trusted  bool  // the caller may be told of overload further down
	stream   stream
}

// finish ends the call, which cut or the end of ctx may have cut short.
func (w *writer) finish(ctx context.Context, r *http.Request, cut error) {
	outcome := weir.Ignore
	defer func() { w.permit.Done(outcome) }() // deferred, in case a classifier panics
	defer w.record.End()

	status := cmp.Or(int(w.status), http.StatusOK)
	w.learn(status)
	if isRPC(r) {
		status = cmp.Or(rpcStatus(w.Header()), status)
	}
	w.passOnOverload(r, status)
	if err := ctx.Err(); err != nil && cut != os.ErrDeadlineExceeded { //nolint:errorlint // from missed
		cut = err
	}
	if w.streaming() {
		outcome = w.endStream(ctx, r, status, cut)
		return
	}
	running, slow := true, false
	if p := w.pace.Load(); p != nil {
		running, slow = p.stop()
	}
	if running {
		outcome = excuse(w.server.amend(Result{r, status, cut, admit.Blame(w.record, outcomeOf(status, cut))}), cut, slow)
	}
}

// missed returns an error if the response has come too late for the server's
// write deadline. Nothing says whether that was moved, so a flush has to find out.
func (w *writer) missed(deadline time.Duration) error {
	if deadline == 0 || w.streaming() || w.status == http.StatusSwitchingProtocols || w.server.pacing.now() < deadline {
		return nil
	}
	if http.NewResponseController(w.ResponseWriter).Flush() == nil {
		return nil
	}
	return os.ErrDeadlineExceeded
}

func (w *writer) learn(status int) {
	if r := w.unnamed; r != nil {
		w.unnamed = nil
		w.server.routes.Learn(r.Method, r.URL.Path, status)
	}
}

// passOnOverload marks a gRPC error, whose status comes in a trailer.
func (w *writer) passOnOverload(r *http.Request, status int) {
	if status >= http.StatusBadRequest && w.trusted && w.record.Overloaded() && isRPC(r) {
		w.Header().Set(http.TrailerPrefix+admit.OverloadHeader, "1")
	}
}

func (w *writer) paced() *pace {
	if w.pace.Load() == nil {
		w.pace.CompareAndSwap(nil, w.begin(new(pace)))
	}
	return w.pace.Load()
}

func (w *writer) begin(p *pace) *pace {
	p.pacing, p.call, p.start = w.server.pacing, (*earlyEnd)(w), w.admitted
	return p
}

// An earlyEnd ends the call of a writer whose handler runs on.
type earlyEnd writer

func (w *earlyEnd) Done(o weir.Outcome) {
	w.record.End()
	w.permit.Done(o)
}

func (w *writer) upgrade() {
	w.status = http.StatusSwitchingProtocols
	w.learn(http.StatusSwitchingProtocols)
	w.paced().stop()
	(*earlyEnd)(w).Done(weir.Ignore)
}

func (w *writer) WriteHeader(status int) {
	switch {
	case w.status != 0:
	case status == http.StatusSwitchingProtocols:
		w.upgrade()
	case status >= http.StatusOK:
		w.status = int16(status)
		if status >= http.StatusBadRequest && w.trusted && w.record.Overloaded() {
			w.Header().Set(admit.OverloadHeader, "1")
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

// mayWait counts n more bytes, and reports whether writing them may block.
func (w *writer) mayWait(n int) bool {
	w.status = cmp.Or(w.status, http.StatusOK)
	w.written = int16(min(int(w.written)+n, bufferedBytes+1))
	return w.written > bufferedBytes
}

func (w *writer) Write(p []byte) (int, error) {
	if len(p) > 0 && w.scanner(p[0]).Scan(p) {
		w.stream.pending = true
	}
	if w.mayWait(len(p)) {
		defer w.afterSend(w.beforeSend())
	}
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(s string) (int, error) {
	if s != "" && w.scanner(s[0]).ScanString(s) {
		w.stream.pending = true
	}
	if w.mayWait(len(s)) {
		defer w.afterSend(w.beforeSend())
	}
	return io.WriteString(w.ResponseWriter, s)
}

func (w *writer) FlushError() error {
	w.status = cmp.Or(w.status, http.StatusOK)
	if !w.streaming() && w.status/100 == 2 {
		return w.beginStream()
	}
	return w.flush()
}

func (w *writer) flush() error {
	p := w.beforeSend()
	err := http.NewResponseController(w.ResponseWriter).Flush()
	w.afterSend(p)
	w.written, w.stream.sending = 0, false
	return err
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, rw, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.upgrade()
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
	w.stream.pending = true
	defer w.afterSend(w.beforeSend())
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
