package web

import (
	"bufio"
	"io"
	"iter"
	"net"
	"net/http"
)

// A Wrapper sees everything that a handler does to a response.
type Wrapper interface {
	http.ResponseWriter
	io.StringWriter
	FlushError() error
	http.Hijacker
	io.ReaderFrom
	Unwrap() http.ResponseWriter
}

// A Face shows a Wrapper to a handler without changing what the handler finds that
// it can do. It is meant to be a field of the Wrapper, so that the two take one
// allocation. With the same hooks, httpsnoop v1.1.0 takes 15 for each request.
type Face struct{ wrapper Wrapper }

// Handlers find out what a writer can do by type assertion, so there is a type
// for each mix of Flusher, Hijacker and ReaderFrom. Each is one pointer wide,
// and so fits an interface without an allocation.
type (
	plain  struct{ face *Face }
	canF   struct{ plain }
	canH   struct{ plain }
	canR   struct{ plain }
	canFH  struct{ canF }
	canFR  struct{ canF }
	canHR  struct{ canH }
	canFHR struct{ canFH }
)

// Show returns w as a writer that can do just what inner, which it wraps, can.
func (f *Face) Show(w Wrapper, inner http.ResponseWriter) http.ResponseWriter {
	f.wrapper = w
	_, flushes := inner.(http.Flusher)
	_, hijacks := inner.(http.Hijacker)
	_, reads := inner.(io.ReaderFrom)
	switch p := (plain{f}); {
	case flushes && hijacks && reads:
		return canFHR{canFH{canF{p}}}
	case flushes && hijacks:
		return canFH{canF{p}}
	case flushes && reads:
		return canFR{canF{p}}
	case hijacks && reads:
		return canHR{canH{p}}
	case flushes:
		return canF{p}
	case hijacks:
		return canH{p}
	case reads:
		return canR{p}
	default:
		return p
	}
}

// Wrappers yields the Wrappers that w leads to, through any writer that has Unwrap.
func Wrappers(w http.ResponseWriter) iter.Seq[Wrapper] {
	return func(yield func(Wrapper) bool) {
		for {
			if shown, ok := w.(interface{ behind() Wrapper }); ok {
				w = shown.behind()
			}
			if wrapper, ok := w.(Wrapper); ok && !yield(wrapper) {
				return
			}
			unwrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
			if !ok {
				return
			}
			w = unwrapper.Unwrap()
		}
	}
}

func (w plain) behind() Wrapper                   { return w.face.wrapper }
func (w plain) Header() http.Header               { return w.behind().Header() }
func (w plain) WriteHeader(status int)            { w.behind().WriteHeader(status) }
func (w plain) Write(p []byte) (int, error)       { return w.behind().Write(p) }
func (w plain) WriteString(s string) (int, error) { return w.behind().WriteString(s) }

// FlushError is what [http.ResponseController] looks for first. Having it always
// shows the Wrapper the flushes that would have gone round it through Unwrap.
func (w plain) FlushError() error { return w.behind().FlushError() }

// Unwrap returns the wrapped writer, unless that one hides a Hijacker. Then the
// Wrapper comes first, so that a hijack does not go round it.
func (w plain) Unwrap() http.ResponseWriter {
	inner := w.behind().Unwrap()
	for next := inner; ; {
		unwrapper, unwraps := next.(interface{ Unwrap() http.ResponseWriter })
		if _, hijacks := next.(http.Hijacker); hijacks || !unwraps {
			return inner
		}
		next = unwrapper.Unwrap()
		if _, hijacks := next.(http.Hijacker); hijacks {
			return w.behind()
		}
	}
}

func (w canF) Flush() { _ = w.FlushError() }

// CloseNotify is there for gin, whose streams assert it without a check.
func (w canF) CloseNotify() <-chan bool {
	if notifier, ok := w.behind().Unwrap().(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

func (w canH) Hijack() (net.Conn, *bufio.ReadWriter, error)  { return w.behind().Hijack() }
func (w canFH) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.behind().Hijack() }

func (w canR) ReadFrom(src io.Reader) (int64, error)   { return w.behind().ReadFrom(src) }
func (w canFR) ReadFrom(src io.Reader) (int64, error)  { return w.behind().ReadFrom(src) }
func (w canHR) ReadFrom(src io.Reader) (int64, error)  { return w.behind().ReadFrom(src) }
func (w canFHR) ReadFrom(src io.Reader) (int64, error) { return w.behind().ReadFrom(src) }
