package httplimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/httplimit"
)

func ExampleTransport() {
	perHost, err := weir.NewKeyed(weir.KeyedConfig{
		New: func(string) (weir.Gate, error) { return adaptive.New(adaptive.Config{}) },
	})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: httplimit.Transport(perHost, nil)}

	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println("sent as", r.Header.Get(httplimit.PriorityHeader))
	}))
	defer server.Close()

	ctx := weir.WithPriority(context.Background(), weir.Sheddable)
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	resp, err := client.Do(r)
	switch {
	case errors.Is(err, weir.ErrRejected):
		fmt.Println("not sent")
	case err == nil:
		resp.Body.Close()
	}
	// Output: sent as sheddable
}

// A batch job would rather wait than fail. Inside a server, this queue would hold
// calls until their users had gone.
func ExampleTransport_batchJob() {
	limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: httplimit.Transport(limiter, nil)}
	defer client.CloseIdleConnections()
}

func ExampleTransport_betweenServices() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	internal := httplimit.WithTrust(func(r *http.Request) bool {
		return strings.HasSuffix(r.URL.Hostname(), ".svc.cluster.local")
	})
	client := &http.Client{Transport: httplimit.Transport(limiter, nil, internal)}
	defer client.CloseIdleConnections()
}
