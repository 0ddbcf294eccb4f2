package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/ratelimit"
)

// A server that answers 503 to what it could not serve in time.
func Example() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "hello")
	})
	protected := httplimit.Middleware(limiter)(hello)
	server := &http.Server{Addr: "localhost:8080", Handler: protected, ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}

// A rate for each user, in front of one limit for the whole service.
func ExampleChain() {
	perUser, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) {
		return ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 0.1, Burst: 1})
	}})
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	gate := weir.Chain(perUser, limiter)

	for _, user := range []string{"ada", "ada", "grace"} {
		permit, err := gate.Acquire(context.Background(), weir.Request{Key: user})
		if rejection, ok := errors.AsType[*weir.Rejection](err); ok {
			fmt.Println(user, "refused:", rejection.Reason())
			continue
		}
		fmt.Println(user, "served")
		permit.Done(weir.Success)
	}
	// Output:
	// ada served
	// ada refused: over_rate
	// grace served
}
