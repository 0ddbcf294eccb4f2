package promlimit_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/middleware/promlimit"
)

func Example() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	metrics := prometheus.NewRegistry() // or prometheus.DefaultRegisterer

	var registry admin.Registry
	if err := registry.Watch("api", limiter); err != nil {
		log.Fatal(err)
	}
	collector, err := promlimit.New(promlimit.Config{Registry: &registry})
	if err != nil {
		log.Fatal(err)
	}
	metrics.MustRegister(collector)

	fmt.Println(testutil.CollectAndCount(collector, "weir_completed_total"), "outcomes")
	// Output: 5 outcomes
}
