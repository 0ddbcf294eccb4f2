package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/admit"
)

// keySeparator can be in no header, host or address.
const keySeparator = "\n"

// A route is a Route with its gates.
type route struct {
	Route
	path prefix
	gate weir.Gate
	// keys are the sources for its keyed gates. A weir.Request has one Key for the
	// whole chain, so their values are joined, and each gate takes its own.
	keys []Source
}

func newRoute(settings Route, gates map[string]*gate) *route {
	escaped := (&url.URL{Path: settings.prefix()}).EscapedPath()
	r := &route{Route: settings, path: prefix{escaped, readPath(escaped).folded}}
	var chain []weir.Gate
	for _, name := range r.gates() {
		g := gates[name]
		if g.key == (Source{}) {
			chain = append(chain, g.Gate)
			continue
		}
		chain, r.keys = append(chain, keyPart{g.Gate, len(r.keys)}), append(r.keys, g.key)
	}
	r.gate = weir.Chain(chain...)
	return r
}

// newRoutes returns the routes with the most specific first.
func newRoutes(routes []Route, gates map[string]*gate) []*route {
	var built []*route
	for _, settings := range routes {
		built = append(built, newRoute(settings, gates))
	}
	slices.SortStableFunc(built, bySpecificity)
	return built
}

func bySpecificity(a, b *route) int {
	return cmp.Or(len(b.Host)-len(a.Host), len(b.path.folded)-len(a.path.folded), len(b.Methods)-len(a.Methods))
}

// prefix is the route's path with no slash at its end, and so empty for the root.
func (r Route) prefix() string {
	decoded, err := url.PathUnescape(r.Path)
	if err != nil {
		decoded = r.Path
	}
	return strings.TrimSuffix(path.Clean("/"+decoded), "/")
}

// A claim is one of the sets of requests that a route takes. No two routes may share one.
type claim struct{ host, prefix, method string }

func (r Route) claims() []claim {
	all := claim{host: strings.ToLower(r.Host), prefix: r.prefix()}
	if len(r.Methods) == 0 {
		return []claim{all}
	}
	var each []claim
	for _, method := range r.Methods {
		each = append(each, claim{all.host, all.prefix, strings.ToUpper(method)})
	}
	return each
}

func (r Route) takes(method string) bool {
	return len(r.Methods) == 0 || slices.ContainsFunc(r.Methods, func(listed string) bool {
		return strings.EqualFold(listed, method) || method == http.MethodHead && strings.EqualFold(listed, http.MethodGet)
	})
}

// overrideHeaders make Rails, Laravel and others take a POST for another method.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// match returns the request's route. If upstreams differ on which that is, it
// returns one that is no easier to pass than any of them.
func (s *settings) match(req *http.Request) (*route, error) {
	path, host := readPath(req.URL.EscapedPath()), hostname(req.Host)
	if path.escapes && strings.Trim(s.upstream.Path, "/") != "" {
		return nil, errors.New(`the path leaves the root through ".."`)
	}
	found := s.candidates(nil, host, req.Method, &path)
	if path.climbs && len(found) > 1 {
		return nil, errors.New(`the path leaves its route through ".."`)
	}
	for _, name := range overrideHeaders {
		if method := req.Header.Get(name); method != "" {
			found = s.candidates(found, host, method, &path)
		}
	}
	if len(found) == 1 {
		return found[0], nil
	}
	return newRoute(strictest(found), s.gates), nil
}

// candidates adds to found each route that a request may be for. They end with the
// first that it is surely under, and the last route takes everything.
func (s *settings) candidates(found []*route, host, method string, path *reading) []*route {
	before := len(found)
	for _, r := range s.routes {
		if r.Host != "" && !strings.EqualFold(r.Host, host) || !path.perhapsUnder(r.path) || !r.takes(method) {
			continue
		}
		if !path.surelyUnder(r.path) {
			found = append(found, r)
			continue
		}
		for len(found) > before && bySpecificity(found[len(found)-1], r) == 0 {
			found = found[:len(found)-1] // a file that lists both /a and /A tells them apart
		}
		return append(found, r)
	}
	return found
}

// strictest has the gates of all the routes, their lowest priority and their highest cost.
func strictest(routes []*route) Route {
	all := Route{Priority: routes[0].Priority, Stream: routes[0].Stream}
	for _, r := range routes {
		for _, name := range r.gates() {
			if !slices.Contains(all.Gates, name) {
				all.Gates = append(all.Gates, name)
			}
		}
		all.Priority, all.Cost, all.Tenant = min(all.Priority, r.Priority), max(all.Cost, r.Cost), cmp.Or(all.Tenant, r.Tenant)
	}
	all.Exempt = len(all.Gates) == 0
	return all
}

// describe says what the gates are told of a request.
func (r *route) describe(req *http.Request, c client) weir.Request {
	request := weir.Request{Priority: r.Priority, Tenant: r.Tenant.tenant(req, c), Cost: r.Cost}
	for i, source := range r.keys {
		if i > 0 {
			request.Key += keySeparator
		}
		request.Key += source.key(req, c)
	}
	if c.trusted {
		admit.Believe(&request, req.Header.Get(admit.PriorityHeader), req.Header.Get(admit.TenantHeader))
		admit.BelieveOrigin(&request, req.Header, http.Header.Get)
	}
	return request
}

// A keyPart gives a gate one part of a joined key.
type keyPart struct {
	gate  weir.Gate
	index int
}

func (k keyPart) Unwrap() weir.Gate { return k.gate }

func (k keyPart) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	for range k.index {
		_, r.Key, _ = strings.Cut(r.Key, keySeparator)
	}
	r.Key, _, _ = strings.Cut(r.Key, keySeparator)
	return k.gate.Acquire(ctx, r)
}
