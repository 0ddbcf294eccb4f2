package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafehttp"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/httplimit"
)

type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) WriteHeader(int)             {}
func (discard) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkRouter times whole requests, routing included, to each of a mux's routes in turn.
func BenchmarkRouter(b *testing.B) {
	guards := []struct {
		name string
		wrap func(http.Handler) http.Handler
	}{
		{"none", func(h http.Handler) http.Handler { return h }},
		{"weir", func(h http.Handler) http.Handler {
			return httplimit.Middleware(must(adaptive.New(adaptive.Config{})))(h)
		}},
		{"failsafe", func(h http.Handler) http.Handler {
			return failsafehttp.NewHandler(h, adaptivelimiter.NewWithDefaults[*http.Response]()) //nolint:bodyclose // only a type
		}},
	}
	for _, s := range []api{
		{name: "numbers", routes: 50, id: "12345"},
		{name: "200-routes", routes: 200, id: "12345"},
		{name: "names", routes: 50, id: "alice"},
		{name: "other-router", routes: 50, id: "12345", hidden: true},
		{name: "body", routes: 50, id: "12345", body: `{"item": 42}`},
	} {
		for _, guard := range guards {
			b.Run(s.name+"/"+guard.name, func(b *testing.B) { s.drive(b, guard.wrap) })
		}
	}
}

type api struct {
	name, id, body string
	routes         int
	hidden         bool // the middleware cannot tell that its handler is a ServeMux
}

func (a api) drive(b *testing.B, guard func(http.Handler) http.Handler) {
	mux, body, reply := http.NewServeMux(), new(strings.Reader), []byte("ok")
	requests := make([]*http.Request, a.routes)
	for i := range requests {
		r := httptest.NewRequest(http.MethodGet, fmt.Sprintf("/api/v%d/orders/%s", i, a.id), nil)
		if a.body != "" {
			r.Method, r.Body, r.ContentLength = http.MethodPost, io.NopCloser(body), int64(len(a.body))
		}
		requests[i] = r
		mux.HandleFunc(fmt.Sprintf("%s /api/v%d/orders/{id}", r.Method, i), func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength > 0 {
				_, _ = io.Copy(io.Discard, r.Body)
			}
			_, _ = w.Write(reply)
		})
	}
	h := guard(mux)
	if a.hidden {
		h = guard(http.HandlerFunc(mux.ServeHTTP))
	}
	var w http.ResponseWriter = discard{http.Header{}}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		r := requests[i%len(requests)]
		r.Pattern = ""
		body.Reset(a.body)
		h.ServeHTTP(w, r)
	}
}
