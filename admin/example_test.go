package admin_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/httplimit"
)

func Example() {
	ctx, app := context.Background(), http.NotFoundHandler()
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}

	var registry admin.Registry
	gate, err := registry.Add("api", limiter)
	if err != nil {
		log.Fatal(err)
	}
	gate.SetMode(admin.DryRun)
	public := httplimit.Middleware(gate)(app)

	private := http.NewServeMux()
	private.Handle("/", registry.Handler(admin.HandlerConfig{Writable: true}))
	private.Handle("/level", registry.LevelHandler())
	go registry.Log(ctx, slog.Default())

	// Later, an operator ends the dry run and sets a target.
	public.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	update := strings.NewReader(`{"mode": "enforce", "config": {"target": {"p99": "250ms"}}}`)
	private.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPatch, "/gates/api", update))
	fmt.Println(gate.Mode(), limiter.Config().Target.P99, gate.Stats().Admitted)
	// Output: enforce 250ms 1
}

func ExampleNewKeyed() {
	perRoute, err := admin.NewKeyed(adaptive.New, adaptive.Config{}, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(perRoute.Update(adaptive.Config{MaxLimit: 200}), perRoute.Config().MaxLimit)
	// Output: <nil> 200
}
