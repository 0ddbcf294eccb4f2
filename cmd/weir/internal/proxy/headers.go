package proxy

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// malformed says why a request cannot be forwarded, or is nil. Sent on, it would
// fail in a way that looks like the upstream's fault, or go round its route.
func malformed(r *http.Request) error {
	switch {
	case r.Method == http.MethodConnect || r.URL.Opaque != "":
		return errors.New("the request's target is not a path")
	case !httpguts.ValidHostHeader(r.Host):
		return errors.New("the host is not valid")
	case upgrades(r.Header) && strings.ContainsFunc(r.Header.Get("Upgrade"), func(c rune) bool { return c < ' ' || c > '~' }):
		return errors.New("the Upgrade header is not valid")
	}
	for name := range r.Trailer {
		if !httpguts.ValidHeaderFieldName(name) {
			return errors.New("a trailer's name is not valid")
		}
	}
	return nil
}

func upgrades(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade")
}

// relayHeaders, and all that begin with X-Forwarded, are how a balancer tells a
// server where a request came from and what it first asked for.
var relayHeaders = []string{
	"Forwarded", "X-Real-Ip", "X-Client-Ip", "X-Cluster-Client-Ip", "Client-Ip", "True-Client-Ip", "Cf-Connecting-Ip",
	"X-Original-Forwarded-For", "X-Original-Url", "X-Rewrite-Url",
}

// mayClaim reports whether the client may pass a header of that name to the upstream.
func (c client) mayClaim(name string) bool {
	spelled := name
	if strings.Contains(name, "_") { // which CGI, WSGI and Rack read as a dash, and balancers let by
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	switch {
	case strings.HasPrefix(name, "Weir-"):
		return c.trusted && name == spelled
	case strings.HasPrefix(name, "X-Forwarded"), slices.Contains(relayHeaders, name):
		return c.relayed && name == spelled
	}
	return true
}

// rewrite turns the client's request into the upstream's.
func (c *call) rewrite(r *httputil.ProxyRequest) {
	in, out := r.In.Header, r.Out.Header
	r.Out.URL.RawQuery = r.In.URL.RawQuery // no decision here rests on it, so none of it need be dropped
	r.SetURL(c.settings.upstream)
	if !c.settings.RewriteHost {
		r.Out.Host = r.In.Host
	}
	r.Out.Trailer = r.In.Trailer // not a copy, since the values come after the body
	delete(out, "Expect")        // reading the body answers it
	// HTTP/1.0 has no upgrades, and one to HTTP/2 would carry requests past the gates.
	if upgrades(out) && (!r.In.ProtoAtLeast(1, 1) || httpguts.HeaderValuesContainsToken(out["Upgrade"], "h2c")) {
		delete(out, "Upgrade")
		delete(out, "Connection")
	}

	for name := range out {
		if !c.client.mayClaim(name) {
			delete(out, name)
		}
	}
	if c.client.relayed {
		out["X-Forwarded-For"] = in["X-Forwarded-For"]
	}
	r.SetXForwarded()
	for _, name := range [...]string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} { // which ReverseProxy drops
		if values := in[name]; c.client.relayed && values != nil {
			out[name] = values
		}
	}

	delete(out, admit.PriorityHeader)
	delete(out, admit.TenantHeader)
	if c.request.Priority != weir.Normal {
		out.Set(admit.PriorityHeader, c.request.Priority.String())
	}
	if c.request.Tenant != "" {
		out.Set(admit.TenantHeader, url.PathEscape(c.request.Tenant))
	}
}
