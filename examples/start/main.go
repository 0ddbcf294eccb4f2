// Start is the service that docs/start.md builds: one slow route, protected by
// the default limiter as a dry run, with metrics and a log.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/middleware/promlimit"
)

func main() {
	// Your service. This one has 4 database connections, enough for 20 reports a second.
	connections := make(chan struct{}, 4)
	app := http.NewServeMux()
	app.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	app.HandleFunc("GET /reports", func(w http.ResponseWriter, _ *http.Request) {
		connections <- struct{}{}
		time.Sleep(200 * time.Millisecond)
		<-connections
		fmt.Fprintln(w, "a report")
	})

	// The limiter. A registry gives it a name and a mode.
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

	// Its log, metrics and controls, on a private address.
	go registry.Log(context.Background(), slog.Default())
	collector, err := promlimit.New(promlimit.Config{Registry: &registry})
	if err != nil {
		log.Fatal(err)
	}
	prometheus.MustRegister(collector)
	private := http.NewServeMux()
	private.Handle("/metrics", promhttp.Handler())
	private.Handle("/", registry.Handler(admin.HandlerConfig{Writable: true}))
	go serve("localhost:9901", private)

	serve("localhost:8080", httplimit.Middleware(gate)(app))
}

func serve(addr string, handler http.Handler) {
	server := &http.Server{Addr: addr, Handler: handler, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
