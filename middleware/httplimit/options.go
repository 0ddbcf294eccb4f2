// Package httplimit puts a [weir.Gate] in front of an HTTP server, with
// [Middleware], or behind an HTTP client, with [Transport].
//
// Both hold a permit for as long as the backend works on a call, and judge the
// call by its status. Neither lets the gate take the life of a stream, or the
// pace of a slow peer, for latency.
package httplimit

import (
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// The headers in which [Transport] passes on a call's priority, by name, and its
// tenant, percent-encoded. [Middleware] reads them only under [WithTrust].
const (
	PriorityHeader = admit.PriorityHeader
	TenantHeader   = admit.TenantHeader
)

// An Option adjusts [Middleware] or [Transport].
type Option func(*settings)

type settings struct {
	admit.Policy[*http.Request]
	classify    func(Result) weir.Outcome
	refuse      func(http.ResponseWriter, *http.Request, error)
	streamAfter time.Duration
	noBackoff   bool
}

func newSettings(gate weir.Gate, opts []Option) settings {
	if gate == nil {
		panic("httplimit: the Gate is nil")
	}
	var s settings
	for _, apply := range opts {
		apply(&s)
	}
	return s
}

// WithKey says which gate of a [weir.Keyed] a request goes to. By default a
// server uses the request's Pattern, which is set once a ServeMux has routed it,
// and a client uses the URL's host.
func WithKey(key func(*http.Request) string) Option {
	return func(s *settings) { s.Key = key }
}

// WithRoute names a request's route, in place of its pattern or folded path, unless
// it returns "". Names appear in logs and metrics, so keep them few and free of
// anything that a caller chose.
func WithRoute(route func(*http.Request) string) Option {
	return func(s *settings) { s.Route = route }
}

// WithRequest amends what the gate is told, to set a priority, tenant or cost.
// The priority and tenant pass on to the calls made with the handler's context.
func WithRequest(amend func(*http.Request, weir.Request) weir.Request) Option {
	return func(s *settings) { s.Amend = amend }
}

// WithExempt picks requests, such as health checks, that are neither refused
// nor measured.
func WithExempt(exempt func(*http.Request) bool) Option {
	return func(s *settings) { s.Exempt = exempt }
}

// WithTrust picks the requests whose other end is one of your own services. A
// server believes their priority and tenant headers, and a client sends them the
// tenant as well as the priority. By default none is trusted.
func WithTrust(trusted func(*http.Request) bool) Option {
	return func(s *settings) { s.Trust = trusted }
}

// WithClassifier replaces the judgement of how a call ended. A stream that had no
// event is never a [weir.Success], whatever it returns.
func WithClassifier(classify func(Result) weir.Outcome) Option {
	return func(s *settings) { s.classify = classify }
}

// WithRefusal replaces [Refuse] as a server's answer to a request that the gate
// did not admit.
func WithRefusal(refuse func(http.ResponseWriter, *http.Request, error)) Option {
	return func(s *settings) { s.refuse = refuse }
}

// WithStreamAfter sets how long a call that is not a stream of events may wait for
// a slow caller before it gives up its slot. The default, for zero or less, is
// 250 ms on a server and 2 s on a client.
func WithStreamAfter(d time.Duration) Option {
	return func(s *settings) { s.streamAfter = max(d, 0) }
}

// WithoutBackoff makes a client send all that its gate admits, even to a host
// that keeps refusing.
func WithoutBackoff() Option {
	return func(s *settings) { s.noBackoff = true }
}
