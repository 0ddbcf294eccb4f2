package proxy

import (
	"cmp"
	"context"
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
	gate weir.Gate
	// keys are the sources for its keyed gates. A weir.Request has one Key for the
	// whole chain, so their values are joined, and each gate takes its own.
	keys []Source
}

// newRoutes returns the routes with the most specific first.
func newRoutes(routes []Route, gates map[string]*gate) []*route {
	var built []*route
	for _, settings := range routes {
		r := &route{Route: settings}
		r.Path = settings.prefix()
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
		built = append(built, r)
	}
	slices.SortStableFunc(built, func(a, b *route) int {
		return cmp.Or(len(b.Host)-len(a.Host), len(b.Path)-len(a.Path), len(b.Methods)-len(a.Methods))
	})
	return built
}

// prefix is the route's path with no slash at its end, and so empty for the root.
func (r Route) prefix() string {
	decoded, err := url.PathUnescape(r.Path)
	if err != nil {
		decoded = r.Path
	}
	return strings.TrimSuffix(path.Clean("/"+decoded), "/")
}

// sameMatch reports whether a request could match both, with neither more specific.
func (r Route) sameMatch(o Route) bool {
	sameMethods := len(r.Methods)+len(o.Methods) == 0 || slices.ContainsFunc(r.Methods, o.lists)
	return sameMethods && strings.EqualFold(r.Host, o.Host) && r.prefix() == o.prefix()
}

func (r Route) lists(method string) bool {
	return slices.ContainsFunc(r.Methods, func(m string) bool { return strings.EqualFold(m, method) })
}

func (r *route) matches(req *http.Request, path string) bool {
	rest, under := strings.CutPrefix(path, r.Path)
	return under && (rest == "" || rest[0] == '/' || r.Path == "") &&
		(r.Host == "" || strings.EqualFold(r.Host, hostname(req.Host))) &&
		(len(r.Methods) == 0 || r.lists(req.Method) || req.Method == http.MethodHead && r.lists(http.MethodGet))
}

// match returns the request's route, of which the last takes everything. It
// returns nil if that hangs on whether the upstream resolves ".." in paths, which
// would let /health/../search round the gates.
func match(routes []*route, req *http.Request) *route {
	find := func(path string) *route {
		return routes[slices.IndexFunc(routes, func(r *route) bool { return r.matches(req, path) })]
	}
	r := find(path.Clean(req.URL.Path))
	if strings.Contains(req.URL.Path, "/..") && r != find(req.URL.Path) {
		return nil
	}
	return r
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
