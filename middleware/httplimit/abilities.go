package httplimit

import (
	"bufio"
	"io"
	"io/fs"
	"net"
	"net/http"
)

// Handlers find out what a ResponseWriter can do by type assertion, so there is
// a type for each mix of Flusher, Hijacker and ReaderFrom. Each is one pointer
// wide, and so fits an interface without an allocation.
type (
	canF   struct{ *writer }
	canH   struct{ *writer }
	canR   struct{ *writer }
	canFH  struct{ canF }
	canFR  struct{ canF }
	canHR  struct{ canH }
	canFHR struct{ canFH }
)

func (w canF) Flush() { _ = w.FlushError() }

func (w canH) Hijack() (net.Conn, *bufio.ReadWriter, error)  { return w.hijack() }
func (w canFH) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

func (w canR) ReadFrom(src io.Reader) (int64, error)   { return w.readFrom(src) }
func (w canFR) ReadFrom(src io.Reader) (int64, error)  { return w.readFrom(src) }
func (w canHR) ReadFrom(src io.Reader) (int64, error)  { return w.readFrom(src) }
func (w canFHR) ReadFrom(src io.Reader) (int64, error) { return w.readFrom(src) }

// CloseNotify is there for gin, whose streams assert it without a check.
func (w canF) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// withAbilities returns w as a type that can do what the writer it wraps can.
func (w *writer) withAbilities() http.ResponseWriter {
	_, f := w.ResponseWriter.(http.Flusher)
	_, h := w.ResponseWriter.(http.Hijacker)
	_, r := w.ResponseWriter.(io.ReaderFrom)
	switch {
	case f && h && r:
		return canFHR{canFH{canF{w}}}
	case f && h:
		return canFH{canF{w}}
	case f && r:
		return canFR{canF{w}}
	case h && r:
		return canHR{canH{w}}
	case f:
		return canF{w}
	case h:
		return canH{w}
	case r:
		return canR{w}
	}
	return w
}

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
