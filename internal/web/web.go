// Package web holds the HTTP plumbing that weir's middleware and transports
// share, so that each keeps net/http's rules in the same way.
package web

import (
	"net/http"

	"github.com/weir/weir"
)

// A Base is the RoundTripper beneath another. Embedding it forwards
// CloseIdleConnections.
type Base struct{ http.RoundTripper }

// BaseOr returns base, or [http.DefaultTransport] if that is nil.
func BaseOr(base http.RoundTripper) Base {
	if base == nil {
		base = http.DefaultTransport
	}
	return Base{base}
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (b Base) CloseIdleConnections() {
	(&http.Client{Transport: b.RoundTripper}).CloseIdleConnections()
}

// Unsent ends a round trip that err kept from starting.
func Unsent(r *http.Request, err error) (*http.Response, error) {
	if r.Body != nil {
		r.Body.Close()
	}
	return nil, err
}

// WithHeader returns a request that has value as the only one for name, or has
// none if value is empty. It copies r rather than alter it. name is canonical.
func WithHeader(r *http.Request, name, value string) *http.Request {
	if value == "" && r.Header[name] == nil {
		return r
	}
	r = r.WithContext(r.Context())
	if r.Header = r.Header.Clone(); r.Header == nil {
		r.Header = http.Header{}
	}
	if delete(r.Header, name); value != "" {
		r.Header[name] = []string{value}
	}
	return r
}

// CopyBack is for a handler that passed on a copy of its request. It shows the
// layers further out the route that was taken, and net/http the temporary files
// that it is to remove.
func CopyBack(r, copied *http.Request) {
	if r.Pattern != copied.Pattern {
		r.Pattern = copied.Pattern
	}
	if r.MultipartForm != copied.MultipartForm {
		r.MultipartForm = copied.MultipartForm
	}
}

// Outcome judges a call by the status of its response.
func Outcome(status int) weir.Outcome {
	switch {
	case status < http.StatusBadRequest:
		return weir.Success
	case status < http.StatusInternalServerError,
		status == http.StatusNotImplemented, status == http.StatusHTTPVersionNotSupported: // any caller can bring these on
		return weir.Ignore
	case status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return weir.Overload
	}
	return weir.Failure
}
