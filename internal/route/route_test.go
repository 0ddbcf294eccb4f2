package route

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

// call names a call, and answers it with status.
func (n *Namer) call(method, path string, status int) string {
	name, final := n.Name(method, path)
	if !final {
		n.Learn(method, path, status)
	}
	return name
}

// repeat returns the name of the last of several GETs that are served.
func (n *Namer) repeat(times int, path string) (name string) {
	for range times {
		name = n.call(http.MethodGet, path, http.StatusOK)
	}
	return name
}

func randomWord(rng *rand.Rand) string {
	word := make([]byte, 6+rng.IntN(8))
	for i := range word {
		word[i] = byte('a' + rng.IntN(26))
	}
	return string(word)
}

func TestAnOrdinaryRouteIsNamedOnItsFirstCall(t *testing.T) {
	for call, want := range map[string]string{
		"GET /":          "GET /",
		" /orders/":      "GET /orders/",
		"GET /orders/17": "GET /orders/{id}",
		"PUT /api/v1beta1/orders/6f1c2a9e-0b7d-4c58-9a53-2f0e8d1b7c44/line-items": "PUT /api/v1beta1/orders/{id}/line-items",
		"GET /users/alice/repos/weir":                      "GET /users/{id}/repos/{id}",
		"GET /users/user7":                                 "GET /users/{id}",
		"GET /users/me":                                    "GET /users/me",
		"GET /contact/jane@example.com":                    "GET /contact/{id}",
		"GET /reset/correct-horse-battery":                 "GET /reset/{id}",
		"GET /search/café\n":                               "GET /search/{id}",
		"GET /.well-known/jwks.json":                       "GET /.well-known/jwks.json",
		"POST /v1/chat/completions":                        "POST /v1/chat/completions",
		"POST /v1/models/big-2.5:streamGenerateContent":    "POST /v1/models/{id}:streamGenerateContent",
		"POST /acme.shop.v1.Basket/AddFrob":                "/acme.shop.v1.Basket/AddFrob",
		"GET /acme.v1.FrobService/Peek":                    "/acme.v1.FrobService/Peek",
		"hunter2 /categories":                              "OTHER /categories",
		"GET /files" + strings.Repeat("/1", maxSegments*9): "GET /files" + strings.Repeat("/{id}", maxSegments-1) + "/...",
	} {
		method, path, _ := strings.Cut(call, " ")
		name, final := new(Namer).Name(method, path)
		assert.Equal(t, want, name)
		assert.True(t, final, call)
	}
}

func TestAnUnknownWordGetsItsOwnRouteButIsNeverSpelled(t *testing.T) {
	names := map[string]bool{}
	var n Namer
	for _, path := range []string{"/alice", "/bob", "/alice/7", "/api/alice", "/api/Alice.Smith", "/r1/7", "/r2/7", "/alice.Smith/Photos"} {
		name := n.repeat(answersNeeded+1, path)
		assert.Contains(t, name, "{word-")
		assert.NotRegexp(t, "(?i)alice|bob|smith", name)
		assert.Equal(t, name, n.repeat(1000, path), "the name is stable")
		assert.Equal(t, name, new(Namer).repeat(answersNeeded+1, path), "and the same on another machine")
		assert.False(t, names[name], "%s is taken", name)
		names[name] = true
	}
}

func TestAScannerNeitherEvictsRoutesNorKeepsNewOnesOut(t *testing.T) {
	testkit.LongSimulation(t)
	words := strings.Fields(wordList)
	for name, scan := range map[string]struct{ status, paths, repeats int }{
		"not found":                   {http.StatusNotFound, 100_000, 1},
		"all served":                  {http.StatusOK, 100_000, 1},
		"all served, and asked again": {http.StatusOK, 2000, answersNeeded + 1},
	} {
		t.Run(name, func(t *testing.T) {
			var n Namer
			rng := rand.New(rand.NewPCG(1, 2))
			before := n.repeat(2*settledCalls, "/frob/1")
			seen := map[string]bool{}
			for range scan.paths {
				path := "/" + words[rng.IntN(len(words))] + "/" + words[rng.IntN(len(words))] + "/" + words[rng.IntN(len(words))]
				if rng.IntN(2) == 0 {
					path = "/" + randomWord(rng) + "/" + randomWord(rng)
				}
				for range scan.repeats {
					seen[n.call(http.MethodGet, path, scan.status)] = true
				}
			}
			if scan.repeats == 1 {
				assert.Less(t, len(seen), 2*namedOnSight)
			}
			assert.LessOrEqual(t, len(n.table()), maxRoutes)
			assert.LessOrEqual(t, len(n.candidates), maxCandidates)
			assert.Equal(t, before, n.repeat(1, "/frob/2"))
			assert.Equal(t, "GET /reports/{id}", n.repeat(answersNeeded+1, "/reports/3"))
		})
	}
}

func TestManyWordsInOnePlaceShareARoute(t *testing.T) {
	var n Namer
	rng := rand.New(rand.NewPCG(3, 4))
	var last string
	for range 3 * maxSiblings {
		last = n.repeat(2*settledCalls, "/"+randomWord(rng)+"/followers")
	}
	assert.Equal(t, "GET /{id}/followers", last)
	assert.LessOrEqual(t, len(n.table()), maxSiblings+1)
}

func TestNamingAllocatesNothing(t *testing.T) {
	var n Namer
	for _, path := range []string{"/orders/17", "/users/alice", "/frob/17"} {
		n.repeat(answersNeeded, path)
		assert.Zero(t, testing.AllocsPerRun(100, func() { n.call(http.MethodGet, path, http.StatusOK) }), path)
	}
	assert.Zero(t, testing.AllocsPerRun(100, func() { n.call(http.MethodGet, "/wp-admin/x.php", http.StatusNotFound) }))
}

func TestConcurrentCallersAgree(t *testing.T) {
	var n Namer
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range maxSiblings {
				path := fmt.Sprint("/r", i)
				assert.Equal(t, new(Namer).repeat(answersNeeded+1, path), n.repeat(answersNeeded+1, path))
			}
		})
	}
	callers.Wait()
}

func FuzzANameIsShortPlainText(f *testing.F) {
	f.Add("GET", "/users/alice:x//\xff\"")
	f.Add("POST", "/a.B/C")
	f.Add("", "*")
	f.Fuzz(func(t *testing.T, method, path string) {
		var n Namer
		for range answersNeeded + 1 {
			require.Regexp(t, `^[\w ./:{}()-]{1,512}$`, n.call(method, path, http.StatusOK))
		}
	})
}
