package proxy

import (
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"time"
)

const (
	// idleConns is enough that a busy proxy does not dial for each call.
	idleConns   = 4096
	idleConnFor = 30 * time.Second
)

// idempotent are the methods that RFC 9110, section 9.2.2, lets a proxy send again.
var idempotent = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete}

// A sender takes requests to the upstream.
type sender struct{ pooled, fresh *http.Transport }

func newSender() sender {
	pooled := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: idleConns,
		IdleConnTimeout:     idleConnFor,
		DisableCompression:  true,
	}
	fresh := pooled.Clone()
	fresh.DisableKeepAlives = true
	return sender{pooled, fresh}
}

// send makes a ReverseProxy's request. An upstream may close an idle connection
// just as that is sent. If it is safe to, send then tries once more on a new one.
func (s sender) send(r *http.Request) (*http.Response, error) {
	trace := httptrace.ContextClientTrace(r.Context()) // which ReverseProxy makes for each request
	if !r.ProtoAtLeast(1, 1) {
		trace.Got1xxResponse = nil // the client would take a 103 for the answer
	}
	var reused bool
	trace.GotConn = func(conn httptrace.GotConnInfo) { reused = conn.Reused }
	resp, err := s.pooled.RoundTrip(r)
	if err == nil || !reused || r.Context().Err() != nil || !slices.Contains(idempotent, r.Method) || r.Body != nil && r.GetBody == nil {
		return resp, err
	}
	again := *r
	if r.Body != nil {
		again.Body, _ = r.GetBody() // an upload's cannot fail
	}
	return s.fresh.RoundTrip(&again)
}
