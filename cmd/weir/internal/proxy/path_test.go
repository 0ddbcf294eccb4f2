package proxy

import (
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/config/spelling"
)

const guardedPaths = `
gates: {reports: {}, admin: {}, erase: {}}
routes:
- {path: /healthz, exempt: true}
- {path: /healthz/admin, gates: admin}
- {path: /reports, gates: reports}
- {path: /reports/open, exempt: true}
- {path: /café, exempt: true}
- {path: /users, methods: DELETE, gates: erase}
`

func TestAPathMeetsTheGatesOfEveryRouteItCouldBeReadAs(t *testing.T) {
	g := start(t, guardedPaths, showHeaders())
	met := func(request string) string {
		before := map[string]uint64{}
		for name := range g.proxy.settings.Load().gates {
			before[name] = g.stats(name).Admitted
		}
		if status := g.statusOn(g.dial(request + "\nHost: a\n\n")); status != http.StatusOK {
			return http.StatusText(status)
		}
		var names []string
		for name, n := range before {
			if g.stats(name).Admitted > n {
				names = append(names, name)
			}
		}
		slices.Sort(names)
		return strings.Join(names, " ")
	}
	for target, want := range map[string]string{
		"/healthz": "", "/healthz/": "", "/healthz/a;b/c%2Fd//e": "", "/healthz/a/../b": "", "/caf%C3%A9": "",
		"/reports/1": "reports", "/reports/A%2Fb;v=1": "reports",
		"/a%2Fb/reports": "default", "/a;v=1/reports": "default", "/reports.css": "default", "/a/../b": "default", "/": "default",

		"/REPORTS": "default reports", "/reports;x": "default reports", "/r%65ports": "default reports",
		"/reports%2Fx": "default reports", `/reports\x`: "default reports", "/reports%20": "default reports",
		"/./reports": "default reports", "//healthz/reports": "default reports", "/reports#x": "default reports",
		"/HEALTHZ": "default", "/healthz;x": "default", "/healthz//admin": "admin", "/reports/OPEN": "reports",

		"/healthz/..;/reports": "Bad Request", "/healthz/a%2Fb/../../reports": "Bad Request",
		"/healthz/%2e%2E/reports": "Bad Request", `/healthz/..\reports`: "Bad Request",
		"/healthz/%252e%252e/reports": "Bad Request", "x:http://a/reports": "Bad Request",
	} {
		assert.Equal(t, want, met("GET "+target+" HTTP/1.1"), target)
	}
	assert.Equal(t, "default erase", met("POST /users/1 HTTP/1.1\nX-HTTP-Method-Override: DELETE"))

	require.NoError(t, g.reload("gates: {upper: {}}\nroutes: [{path: /A, gates: upper}, {path: /a, exempt: true}]"))
	assert.Equal(t, []string{"upper", ""}, []string{met("GET /A HTTP/1.1"), met("GET /a HTTP/1.1")})
}

func TestAPathStaysUnderTheUpstreamsOwn(t *testing.T) {
	g := start(t, "", func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Got", r.RequestURI) })
	require.NoError(t, g.reload("upstream: "+g.upstream.URL+"/base"))
	for _, target := range []string{"/../secret", "/a/../../secret", "/%2e%2e/secret", "/..;/secret", "//../secret", "/a%2Fb/../../secret"} {
		assert.Equal(t, http.StatusBadRequest, g.get(target).status, target)
	}
	assert.Equal(t, "/base/a/../b", g.get("/a/../b").header.Get("Got"))
}

func replacing(pattern, with string) func(string) string {
	form := regexp.MustCompile(pattern)
	return func(p string) string { return form.ReplaceAllString(p, with) }
}

// serverSteps are what real servers do to a path, each taking some in its own order.
var serverSteps = []func(string) string{
	strings.ToLower,
	func(p string) string { return path.Clean("/" + p) },
	func(p string) string { // RFC 3986's removal of dot segments
		return (&url.URL{Path: "/"}).ResolveReference(&url.URL{Path: p}).Path
	},
	func(p string) string {
		if decoded, err := url.PathUnescape(p); err == nil {
			return decoded
		}
		return p
	},
	replacing(`(?i)%2e`, "."),
	replacing(`\\`, "/"),
	replacing(`;[^/]*`, ""),
	replacing(`(?s)[;?#].*`, ""),
	replacing(`/+`, "/"),
	replacing(`^//+[^/]*`, ""),
}

// pathChecker returns a check that no order of serverSteps gets a path past a gate.
func pathChecker(t testing.TB) func(t *testing.T, target string, seed uint64) {
	c := file{Upstream: "127.0.0.1:1"}
	require.NoError(t, spelling.Decode([]byte("version: 1"+guardedPaths), &c))
	p, err := New(Config(c), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	s := p.settings.Load()
	return func(t *testing.T, target string, seed uint64) {
		u, err := url.ParseRequestURI("/" + target)
		if err != nil {
			return
		}
		matched, err := s.match(&http.Request{Method: http.MethodGet, URL: u})
		if err != nil {
			return
		}
		random := rand.New(rand.NewPCG(seed, 0))
		for range 8 {
			read, based := u.EscapedPath(), "/base"+u.EscapedPath()
			steps := random.Perm(len(serverSteps))[:random.IntN(len(serverSteps))]
			for _, step := range steps {
				read, based = serverSteps[step](read), serverSteps[step](based)
			}
			served := s.routes[slices.IndexFunc(s.routes, func(r *route) bool { return under(read, r.prefix()) && r.takes(http.MethodGet) })]
			require.Subset(t, matched.gates(), served.gates(), "%s is read as %s after steps %v", u, read, steps)
			require.True(t, under(based, "/base") || readPath(u.EscapedPath()).escapes, "%s is read as %s", u, based)
		}
	}
}

func TestNoServerReadsARandomPathAsAStricterRoute(t *testing.T) {
	check, random := pathChecker(t), rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("/ / / / / healthz/ healthz/ reports/ healthz reports REPORTS open admin a .. ../ . ; ;x %2F %2e %5C %3B %3F %252F")
	for range 1500 {
		var target string
		for range 1 + random.IntN(8) {
			target += words[random.IntN(len(words))]
		}
		check(t, target, random.Uint64())
	}
}

func FuzzPaths(f *testing.F) {
	for _, target := range []string{"healthz/..;/reports", "/healthz/reports", "healthz/a%2Fb/../admin", "reports/open;x%2F..%5Ca"} {
		f.Add(target, uint64(1))
	}
	f.Fuzz(pathChecker(f))
}
