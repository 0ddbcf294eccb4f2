package otellimit_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/middleware/otellimit"
)

func Example() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", func(http.ResponseWriter, *http.Request) {})

	var registry admin.Registry
	gate, err := registry.Add("api", limiter)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := otellimit.Register(otellimit.Config{Registry: &registry}); err != nil {
		log.Fatal(err)
	}
	guarded := httplimit.Middleware(otellimit.Trace("api", gate))(mux)
	handler := otelhttp.NewHandler(guarded, "")

	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/orders/7", nil))
	fmt.Println(w.Code)
	// Output: 200
}
