package breaker_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/middleware/httplimit"
)

func Example() {
	// Open when 40% of at least 30 recent calls fail, and try again after 4 s.
	b, err := breaker.New(breaker.Config{MinCalls: 30, FailureShare: 0.4, OpenFor: 4 * time.Second})
	if err != nil {
		log.Fatal(err)
	}

	for call := 1; ; call++ {
		permit, err := b.Acquire(context.Background(), weir.Request{})
		if err != nil {
			fmt.Println("call", call, "finds the breaker", b.State())
			return
		}
		if call%2 == 0 {
			permit.Done(weir.Failure)
		} else {
			permit.Done(weir.Success)
		}
	}
	// Output: call 31 finds the breaker open
}

// Each host that a client calls gets a breaker, and a limiter behind it.
func Example_client() {
	perHost, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) {
		b, err := breaker.New(breaker.Config{})
		if err != nil {
			return nil, err
		}
		limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{MaxWait: 50 * time.Millisecond}})
		return weir.Chain(b, limiter), err
	}})
	if err != nil {
		log.Fatal(err)
	}
	client := &http.Client{Transport: httplimit.Transport(perHost, nil), Timeout: 2 * time.Second}

	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer broken.Close()
	for range 100 {
		if response, err := client.Get(broken.URL); err == nil {
			response.Body.Close()
		}
	}
	fmt.Println(perHost.Stats().Admitted, "of 100 calls were sent")
	// Output: 10 of 100 calls were sent
}
