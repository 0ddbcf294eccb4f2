// Package grpclimit puts a [weir.Gate] in front of a gRPC server or behind a
// gRPC client, as interceptors.
//
// A unary call holds its permit until it ends, and is judged by its status code.
// So does a stream, whose latency is the time to its first message and the gaps
// between the rest, and never its lifetime. A call's route is its method.
// Calls to the standard health service are neither refused nor measured.
package grpclimit

import (
	"context"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// The metadata keys in which clients pass on a call's priority, by name, and its
// tenant, percent-encoded. Servers read them only under [WithTrust].
const (
	PriorityKey = "weir-priority"
	TenantKey   = "weir-tenant"
)

// A Call is what options are told about an RPC.
type Call struct {
	// Context has the call's metadata and, on a server, its peer.
	Context context.Context
	// Method is the full name, as in "/package.Service/Method".
	Method string
	// Target is what a client's connection dials. It is empty on a server.
	Target string
	// Message is the request of a unary call, and nil for a stream.
	Message any
}

// An Option adjusts an interceptor.
type Option func(*settings)

type settings struct {
	admit.Policy[Call]
	classify  func(Result) weir.Outcome
	refuse    func(Call, error) error
	live      weir.Gate
	noBackoff bool
}

func newSettings(gate weir.Gate, opts []Option) *settings {
	if gate == nil {
		panic("grpclimit: the Gate is nil")
	}
	s := new(settings)
	for _, apply := range opts {
		apply(s)
	}
	if s.live == nil {
		s.live = weir.Chain()
	}
	return s
}

func (s *settings) exempts(c Call) bool {
	return strings.HasPrefix(c.Method, "/grpc.health.v1.Health/") || s.Exempts(c)
}

// WithKey says which gate of a [weir.Keyed] a call goes to. By default a server
// uses the method and a client the target.
func WithKey(key func(Call) string) Option {
	return func(s *settings) { s.Key = key }
}

// WithRoute names a call's route, in place of its method, unless it returns "".
// Names appear in logs and metrics, so keep them few and free of anything that a
// caller chose.
func WithRoute(route func(Call) string) Option {
	return func(s *settings) { s.Route = route }
}

// WithRequest amends what the gate is told, to set a priority, tenant or cost.
// The priority and tenant pass on to the calls made with the handler's context.
func WithRequest(amend func(Call, weir.Request) weir.Request) Option {
	return func(s *settings) { s.Amend = amend }
}

// WithExempt picks calls, besides health checks, that are neither refused nor measured.
func WithExempt(exempt func(Call) bool) Option {
	return func(s *settings) { s.Exempt = exempt }
}

// WithTrust picks the calls whose other end is one of your own services. A server
// believes their priority and tenant, and a client sends them the tenant as well
// as the priority. By default none is trusted.
func WithTrust(trusted func(Call) bool) Option {
	return func(s *settings) { s.Trust = trusted }
}

// WithClassifier replaces the judgement of how a call ended. Of streams, it is
// asked only about those that end in an error.
func WithClassifier(classify func(Result) weir.Outcome) Option {
	return func(s *settings) { s.classify = classify }
}

// WithRefusal replaces [Refuse] as a server's answer to a call that the gate did
// not admit.
func WithRefusal(refuse func(Call, error) error) Option {
	return func(s *settings) { s.refuse = refuse }
}

// WithLiveStreams makes each stream hold a permit from live for as long as it is
// open, and end it with [weir.Ignore]. A fixed limit makes that a cap.
func WithLiveStreams(live weir.Gate) Option {
	return func(s *settings) { s.live = live }
}

// WithoutBackoff makes a client send all that its gate admits, even to a target
// that keeps refusing.
func WithoutBackoff() Option {
	return func(s *settings) { s.noBackoff = true }
}
