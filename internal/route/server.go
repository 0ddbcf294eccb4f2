package route

import (
	"bytes"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

// maxPatterns bounds the shapes whose pattern is remembered. Others are routed twice.
const maxPatterns = 2048

// A Server names the requests for one handler: by their pattern if a ServeMux
// routes them, and otherwise by their path. It is safe for concurrent use.
type Server struct {
	*Namer
	mux *http.ServeMux // the handler, if it is one

	// Asking the mux would cost as much as the rest of the middleware, so its answers
	// are remembered by shape. An empty one means that the shape does not tell.
	patterns atomic.Pointer[map[string]string] // replaced, never changed
	mu       sync.Mutex
}

// NewServer returns a Server for the requests to h, which leaves paths to n.
func NewServer(h http.Handler, n *Namer) *Server {
	s := &Server{Namer: n}
	s.mux, _ = h.(*http.ServeMux)
	s.patterns.Store(&map[string]string{})
	return s
}

// A Match is the route of a request.
type Match struct {
	Name string
	// Pattern is the one that a ServeMux has given the request, or would.
	Pattern string
	// Provisional is set if [Namer.Learn] should hear how the request was answered.
	Provisional bool
}

// Match names r before it is served.
func (s *Server) Match(r *http.Request) Match {
	pattern := r.Pattern
	// For CONNECT, a mux may give the path in place of a pattern.
	if s.mux != nil && r.Method != http.MethodConnect {
		if pattern = s.patternOf(r); pattern == "" {
			return Match{Name: Other}
		}
	}
	if pattern != "" && (!isMount(pattern) || pattern == r.URL.Path) {
		return Match{Name: pattern, Pattern: pattern}
	}
	name, final := s.Name(r.Method, r.URL.Path)
	if name == Other && pattern != "" {
		name = pattern
	}
	return Match{name, pattern, !final}
}

// Check is given a request that has been served, and the Pattern of its Match. If
// the mux chose another, requests of that shape are looked up from now on.
func (s *Server) Check(r *http.Request, pattern string) {
	if r.Pattern != pattern && r.Pattern != "" && s.mux != nil {
		var buf [maxShape]byte
		if shape := appendShape(buf[:0], r.Method, r.URL.Path, foldIDs); (*s.patterns.Load())[string(shape)] != "" {
			s.remember(string(shape), "")
		}
	}
}

// isMount reports whether a pattern takes every method and path below it, as one
// does that leads to another router. chi ends those with a star.
func isMount(pattern string) bool {
	last := pattern[len(pattern)-1]
	return (last == '/' || last == '*') && !strings.ContainsAny(pattern, " \t")
}

func (s *Server) patternOf(r *http.Request) string {
	if r.URL.RawPath != "" { // its segments are not those of Path
		return lookUp(s.mux, r)
	}
	var buf [maxShape]byte
	shape := appendShape(buf[:0], r.Method, r.URL.Path, foldIDs)
	patterns := *s.patterns.Load()
	pattern, known := patterns[string(shape)]
	if pattern != "" {
		return pattern
	}
	pattern = lookUp(s.mux, r)
	if path := pathOf(pattern); !known && len(patterns) < maxPatterns && hasShape(r.Method, path, shape) {
		if strings.Count(path, "{") == bytes.Count(shape, []byte("{")) {
			s.remember(string(shape), pattern)
		} else { // it spells out an identifier, as in "/reports/2024"
			s.remember(string(shape), "")
		}
	}
	return pattern
}

// lookUp follows a request through muxes that are registered with each other.
func lookUp(mux *http.ServeMux, r *http.Request) (pattern string) {
	for mux != nil {
		var h http.Handler
		h, pattern = mux.Handler(r)
		mux, _ = h.(*http.ServeMux)
	}
	return pattern
}

// pathOf returns the path of a pattern that is for any host, and otherwise "".
func pathOf(pattern string) string {
	start := strings.IndexByte(pattern, '/')
	if start < 0 || start > 0 && pattern[start-1] != ' ' {
		return ""
	}
	return strings.TrimSuffix(pattern[start:], "{$}")
}

// hasShape takes a pattern's wildcards for identifiers.
func hasShape(method, path string, shape []byte) bool {
	var buf [maxShape]byte
	return path != "" && bytes.Equal(appendShape(buf[:0], method, path, foldIDs), shape)
}

func (s *Server) remember(shape, pattern string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	patterns := maps.Clone(*s.patterns.Load())
	patterns[shape] = pattern
	s.patterns.Store(&patterns)
}
