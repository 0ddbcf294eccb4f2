package trace

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/route"
)

// A recording may have maxRoutes routes, with names of up to maxName characters.
// Any more share one.
const maxRoutes, maxName = 500, 120

// A routeID is an index of routes.all. The zero one is for a recording that has no routes.
type routeID uint16

// Up to maxUnsettled calls at a time, with paths of a usual length, can wait for
// their route's name. Their IDs are then from firstUnsettled.
const firstUnsettled, maxUnsettled, maxUnsettledBytes = 2 * maxRoutes, 4096, 1024

// moreAnswers than its own earn any call that was served a name, while there is room.
const moreAnswers = 2

type request struct {
	method, path string
	status       int
}

type routeTally struct {
	name   string
	pooled bool
	work   float64 // in seconds
}

// routes names calls as the middleware would, and knows which need a worker.
type routes struct {
	namer            route.Namer
	ids              map[string]routeID
	all              []routeTally
	unsettled        []request
	pooled, unpooled []*glob
	listed           []*glob // a scenario's routes
}

func newRoutes(c Config) *routes {
	r := &routes{ids: map[string]routeID{}, all: []routeTally{{pooled: true}}}
	for _, text := range c.Pooled {
		r.pooled = append(r.pooled, newGlob(text))
	}
	for _, text := range c.Unpooled {
		r.unpooled = append(r.unpooled, newGlob(text))
	}
	for _, text := range c.Routes {
		g := newGlob(text)
		if !strings.Contains(text, "*") {
			g.matcher = newGlob(folded(text)).matcher
		}
		r.listed = append(r.listed, g)
	}
	return r
}

// folded returns the name of the route of a call that is recorded as text.
func folded(text string) string {
	r := newRoutes(Config{})
	call := []record{{route: r.of(nil, nil, []byte(text), http.StatusOK)}}
	r.settle(call)
	return r.all[call[0].route].name
}

// target returns the method and path in text, which may be a path, a URL or a
// request line. The path is nil if it is none of those.
func target(method, text []byte) (_, path []byte) {
	method = methodIn(method)
	first, rest, spaced := bytes.Cut(text, []byte(" "))
	if spaced && len(first) > 0 && !bytes.ContainsFunc(first, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		method, text = first, rest
	}
	if len(text) > 0 && text[0] != '/' {
		_, rest, isURL := bytes.Cut(text, []byte("://"))
		if !isURL {
			rest, isURL = bytes.CutPrefix(text, []byte("${}")) // k6 puts that for the variable parts of a URL
		}
		if !isURL {
			return method, nil
		}
		if text = []byte("/"); bytes.IndexByte(rest, '/') >= 0 {
			text = rest[bytes.IndexByte(rest, '/'):]
		}
	}
	for i, b := range text {
		if b == '?' || b == ' ' || b == '#' || b == '"' {
			return method, text[:i]
		}
	}
	return method, text
}

var methods = bytes.Fields([]byte("GET POST PUT DELETE PATCH HEAD OPTIONS CONNECT TRACE QUERY"))

// methodIn returns the HTTP method that text is, or that begins it as in a request line.
func methodIn(text []byte) []byte {
	if len(text) == 0 {
		return nil
	}
	word, _, spaced := bytes.Cut(text, []byte(" "))
	for _, method := range methods {
		if bytes.Equal(word, method) || !spaced && bytes.EqualFold(word, method) {
			return method
		}
	}
	return nil
}

// of returns the route of a call that has a path, or else a label.
func (r *routes) of(method, path, label []byte, status int) routeID {
	if len(path) == 0 {
		method, path = target(method, label)
	}
	if len(path) == 0 {
		if id, known := r.ids[string(label)]; known {
			return id
		}
		return r.add(cmp.Or(string(label), route.Other), "")
	}
	name, final := r.namer.Name(string(method), string(path))
	if !final {
		r.namer.Learn(string(method), string(path), status)
		if len(r.unsettled) < maxUnsettled && len(method)+len(path) < maxUnsettledBytes {
			r.unsettled = append(r.unsettled, request{string(method), string(path), status})
			return firstUnsettled + routeID(len(r.unsettled)-1)
		}
	}
	return r.id(name, len(method) > 0, path)
}

func (r *routes) id(name string, hasMethod bool, path []byte) routeID {
	if !hasMethod { // which the namer takes for GET
		name = strings.TrimPrefix(name, http.MethodGet+" ")
	}
	if id, known := r.ids[name]; known {
		return id
	}
	return r.add(name, string(path))
}

// settle names the first calls of each route, which came before it had earned its
// name, and counts the work of all.
func (r *routes) settle(records []record) {
	for i := range records {
		call := &records[i]
		if call.route >= firstUnsettled {
			first := r.unsettled[call.route-firstUnsettled]
			name, _ := r.namer.Name(first.method, first.path)
			// A server would go on to see a rare route again, as a short recording may not.
			for try := 0; name == route.Other && try < moreAnswers; try++ {
				r.namer.Learn(first.method, first.path, first.status)
				name, _ = r.namer.Name(first.method, first.path)
			}
			call.route = r.id(name, first.method != "", []byte(first.path))
		}
		r.all[call.route].work += call.took.Seconds()
	}
	r.unsettled = r.unsettled[:0]
}

func (r *routes) add(key, path string) routeID {
	if key = fmt.Sprintf("%.*s", maxName, key); len(r.all) >= maxRoutes {
		key = route.Other
	}
	if id, known := r.ids[key]; known {
		return id
	}
	name := display.Text(unmask(key, path))
	r.ids[key] = routeID(len(r.all))
	in, out := matchAny(r.pooled, name), matchAny(r.unpooled, name)
	if i := slices.IndexFunc(r.listed, func(g *glob) bool { return g.matcher.MatchString(name) }); i >= 0 {
		name, r.listed[i].matched = r.listed[i].text, true
	} else if r.listed != nil {
		out = true
	}
	r.all = append(r.all, routeTally{name: name, pooled: (in || r.pooled == nil) && !out})
	return r.ids[key]
}

// unmask puts back the words of path that the middleware keeps out of logs and
// labels. Whoever has the recording has them already.
func unmask(name, path string) string {
	masked, plain := strings.Split(name, "/"), strings.Split(path, "/")
	for i := range min(len(masked), len(plain)) {
		if strings.HasPrefix(masked[i], "{word-") && !strings.Contains(plain[i], ":") {
			masked[i] = plain[i]
		}
	}
	return strings.Join(masked, "/")
}

// A glob matches a route's name. Either may leave out the method.
type glob struct {
	text    string
	matcher *regexp.Regexp
	matched bool
}

func newGlob(text string) *glob {
	method, rest := "[A-Z]+", text
	if own := methodIn([]byte(text)); own != nil && len(own) < len(text) {
		method, rest = string(own), text[len(own)+1:]
	}
	quoted := regexp.QuoteMeta(display.Text(rest))
	return &glob{text: text, matcher: regexp.MustCompile(`^(` + method + ` )?` + strings.ReplaceAll(quoted, `\*`, ".*") + `$`)}
}

func matchAny(globs []*glob, name string) (matched bool) {
	for _, g := range globs {
		if g.matcher.MatchString(name) {
			g.matched, matched = true, true
		}
	}
	return matched
}

// checkGlobs returns an error for one that no route has matched, which is likely a slip.
// Of a scenario's routes, one is enough.
func (r *routes) checkGlobs() error {
	var slip string
	globs := slices.Concat(r.pooled, r.unpooled)
	if i := slices.IndexFunc(globs, func(g *glob) bool { return !g.matched }); i >= 0 {
		slip = fmt.Sprintf("%.80q", globs[i].text)
	} else if r.listed != nil && !slices.ContainsFunc(r.listed, func(g *glob) bool { return g.matched }) {
		slip = fmt.Sprintf("any of the scenario's, such as %.80q", r.listed[0].text)
	} else {
		return nil
	}
	var names []string
	for _, t := range r.all[1:] {
		names = append(names, t.name)
	}
	return fmt.Errorf("no route matches %s: the recording has %.400s", slip, cmp.Or(strings.Join(names, ", "), "no routes (--route names their column)"))
}

// A Demand is the mean number of workers that a route kept busy, as it was recorded.
type Demand struct {
	Route   string
	Workers float64
}

func (r *routes) demands(span time.Duration) (all []Demand) {
	for _, t := range r.all {
		if t.pooled && t.work > 0 {
			all = append(all, Demand{t.name, t.work / span.Seconds()})
		}
	}
	slices.SortStableFunc(all, func(a, b Demand) int { return cmp.Compare(b.Workers, a.Workers) })
	return all
}
