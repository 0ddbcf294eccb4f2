package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/ratelimit"
)

func Example() {
	ctx := context.Background()

	bucket, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 100, Burst: 10})
	if err != nil {
		log.Fatal(err)
	}
	permit, err := bucket.Acquire(ctx, weir.Request{Cost: 3})
	if err != nil {
		return // refused: errors.As gives a *weir.Rejection with the retry delay
	}
	defer permit.Done(weir.Success)

	fmt.Println("admitted")
	// Output: admitted
}

func Example_perUser() {
	perUser, err := weir.NewKeyed(weir.KeyedConfig{
		MaxKeys: 1_000_000,
		New: func(string) (weir.Gate, error) {
			return ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: 2, Window: time.Minute})
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	limit := httplimit.Middleware(perUser, httplimit.WithKey(func(r *http.Request) string {
		return r.Header.Get("X-User")
	}))

	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, user := range []string{"ann", "ann", "ann", "bob"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-User", user)
		handler.ServeHTTP(w, r)
		fmt.Println(user, w.Code, w.Header().Get("Retry-After") != "")
	}
	// Output:
	// ann 200 false
	// ann 200 false
	// ann 429 true
	// bob 200 false
}

func ExampleStock() {
	tickets, err := ratelimit.NewStock(ratelimit.StockConfig{Count: 3})
	if err != nil {
		log.Fatal(err)
	}
	buy := func(n int, payment weir.Outcome) {
		permit, err := tickets.Acquire(context.Background(), weir.Request{Cost: n})
		permit.Done(payment)
		fmt.Println(errors.Is(err, weir.ErrRejected), tickets.Left())
	}
	buy(2, weir.Unused) // the card was declined
	buy(2, weir.Success)
	buy(2, weir.Success)
	// Output:
	// false 3
	// false 1
	// true 1
}
