package httplimit_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

func muxOf(patterns ...string) *http.ServeMux {
	mux := http.NewServeMux()
	for _, pattern := range patterns {
		mux.Handle(pattern, answering(200))
	}
	return mux
}

// routeOf makes a call such as "GET /orders/7", and returns the route that gate was told.
func routeOf(h http.Handler, gate *gatetest.Recorder, call string) string {
	method, target, _ := strings.Cut(call, " ")
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, target, nil))
	requests := gate.Requests()
	return requests[len(requests)-1].Route
}

func TestAroundAMuxTheRouteIsThePattern(t *testing.T) {
	mux := muxOf("GET /{$}", "GET /users/{name}", "GET /users/me", "PUT /users/{name}", "/frob", "GET /files/{path...}",
		"GET /assets/", "admin.example/users/{name}/keys", "/legacy/", "/acme.v1.Carts/")
	mux.Handle("/v2/", muxOf("GET /v2/orders/{order}"))
	var gate gatetest.Recorder
	h := httplimit.Middleware(&gate)(mux)
	for range 2 {
		for call, want := range map[string]string{
			"GET /":                                 "GET /{$}",
			"GET /users/7?token=secret":             "GET /users/{name}",
			"HEAD /users/alice":                     "GET /users/{name}",
			"GET /users/a%2Fb":                      "GET /users/{name}",
			"GET /users/me":                         "GET /users/me",
			"PUT /users/7":                          "PUT /users/{name}",
			"POST /frob":                            "/frob",
			"GET /files/a/b/c":                      "GET /files/{path...}",
			"GET /assets/logo.png":                  "GET /assets/",
			"GET /v2/orders/7":                      "GET /v2/orders/{order}",
			"GET /legacy/orders/7":                  "GET /legacy/orders/{id}",
			"POST /acme.v1.Carts/Add":               "/acme.v1.Carts/Add",
			"GET http://admin.example/users/7/keys": "admin.example/users/{name}/keys",
			"GET /users/7/keys":                     "(other)",
			"DELETE /users/7":                       "(other)",
		} {
			assert.Equal(t, want, routeOf(h, &gate, call), call)
		}
	}
}

func TestAPatternThatLooksLikeAnIdentifierIsToldApartAfterOneCall(t *testing.T) {
	for _, calls := range [][]string{{"GET /reports/7", "GET /reports/2024"}, {"GET /reports/2024", "GET /reports/7"}} {
		var gate gatetest.Recorder
		h := httplimit.Middleware(&gate)(muxOf("GET /reports/{id}", "GET /reports/2024"))
		for _, call := range calls {
			routeOf(h, &gate, call)
		}
		assert.Equal(t, "GET /reports/{id}", routeOf(h, &gate, "GET /reports/8"))
		assert.Equal(t, "GET /reports/2024", routeOf(h, &gate, "GET /reports/2024"))
	}
}

func TestWithAnotherRouterTheRouteIsTheFoldedPath(t *testing.T) {
	var gate gatetest.Recorder
	h := guarded(&gate, muxOf("GET /orders/{id}", "GET /frob/{id}").ServeHTTP)
	assert.Equal(t, "GET /orders/{id}", routeOf(h, &gate, "GET /orders/7"))
	for range 3 {
		assert.Equal(t, "(other)", routeOf(h, &gate, "GET /frob/7"))
		routeOf(h, &gate, "GET /wp-login.php")
	}
	assert.Regexp(t, `^GET /{word-\w{4}}/{id}$`, routeOf(h, &gate, "GET /frob/8"))
	assert.Equal(t, "(other)", routeOf(h, &gate, "GET /wp-login.php"))
}

func TestStreamsThatNeverEndStillGetARoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate gatetest.Recorder
		h := guarded(&gate, eventStream)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range 4 {
			go get(ctx, h, "/frob")
			synctest.Wait()
		}
		assert.Contains(t, gate.Requests()[3].Route, "GET /{word-")
	})
}

func TestWithRouteOverrides(t *testing.T) {
	var gate gatetest.Recorder
	byOperation := httplimit.WithRoute(func(r *http.Request) string { return map[string]string{"1": "search"}[r.URL.Query().Get("op")] })
	h := httplimit.Middleware(&gate, byOperation)(muxOf("/graphql"))
	assert.Equal(t, "search", routeOf(h, &gate, "POST /graphql?op=1"))
	assert.Equal(t, "/graphql", routeOf(h, &gate, "POST /graphql?op=2"))
}

func TestARefusedRequestShowsOuterLayersItsPattern(t *testing.T) {
	r := httptest.NewRequest(http.MethodGet, "/orders/7", nil)
	httplimit.Middleware(gatetest.Refusing{Err: weir.ErrRejected})(muxOf("GET /orders/{id}")).ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, "GET /orders/{id}", r.Pattern)
}

func TestAMuxRoutesEachRequestOnlyOnce(t *testing.T) {
	mux := http.NewServeMux()
	for i := range 50 {
		mux.Handle(fmt.Sprintf("GET /r%d/{id}", i), answering(200))
	}
	allocations := func(h http.Handler) float64 { // the mux allocates for the wildcard each time
		r := httptest.NewRequest(http.MethodGet, "/r17/42", nil)
		return testing.AllocsPerRun(100, func() { h.ServeHTTP(bareWriter{}, r) })
	}
	assert.InDelta(t, allocations(mux)+1, allocations(httplimit.Middleware(newLimiter(t, adaptive.Config{}))(mux)), 0)
}
