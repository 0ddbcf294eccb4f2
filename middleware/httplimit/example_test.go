package httplimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/httplimit"
)

func ExampleMiddleware() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })

	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.Middleware(limiter)(mux)

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 hello
}

func ExampleMiddleware_timeout() {
	mux := http.NewServeMux()
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	handler := http.TimeoutHandler(httplimit.Middleware(limiter)(mux), 5*time.Second, "timed out")

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(w.Code)
	// Output: 404
}

func ExampleWithRoute() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	limit := httplimit.Middleware(limiter, httplimit.WithRoute(func(r *http.Request) string {
		if r.URL.Path == "/search" && r.URL.Query().Has("export") {
			return "search export"
		}
		return ""
	}))

	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, path := range []string{"/search?q=hats", "/search?q=hats&export", "/users/alice"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}
	for _, route := range limiter.Stats().Routes {
		fmt.Println(route.Route)
	}
	// Unordered output:
	// GET /search
	// search export
	// GET /users/{id}
}

func ExampleWithKey() {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", func(http.ResponseWriter, *http.Request) {})

	perRoute, err := weir.NewKeyed(weir.KeyedConfig{
		New: func(string) (weir.Gate, error) { return adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(50)}) },
	})
	if err != nil {
		log.Fatal(err)
	}
	handler := httplimit.Middleware(perRoute,
		httplimit.WithKey(func(r *http.Request) string {
			_, pattern := mux.Handler(r)
			return pattern
		}),
		httplimit.WithExempt(func(r *http.Request) bool { return r.URL.Path == "/healthz" }),
	)(mux)

	for _, path := range []string{"/items/1", "/items/2", "/healthz"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}
	for route := range perRoute.All() {
		fmt.Println(route)
	}
	// Output: GET /items/{id}
}

func ExampleWithRequest() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	limit := httplimit.Middleware(limiter,
		httplimit.WithTrust(func(r *http.Request) bool {
			peer, err := netip.ParseAddrPort(r.RemoteAddr)
			return err == nil && peer.Addr().IsLoopback()
		}),
		httplimit.WithRequest(func(r *http.Request, call weir.Request) weir.Request {
			if r.URL.Path == "/checkout" {
				call.Priority = weir.Critical
			}
			return call
		}),
	)

	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.URL.Path, weir.PriorityFrom(r.Context()))
	}))
	for _, path := range []string{"/browse", "/checkout"} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil))
	}
	// Output:
	// /browse normal
	// /checkout critical
}
