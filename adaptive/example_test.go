package adaptive_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

func query(context.Context) error { return nil }

func Example() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}

	guarded := func(ctx context.Context) error {
		permit, err := limiter.Acquire(ctx, weir.Request{})
		if err != nil {
			return err // matches weir.ErrRejected
		}
		defer permit.Done(weir.Ignore) // counts only if no other Done does, as in a panic
		switch err = query(ctx); {
		case err == nil:
			permit.Done(weir.Success)
		case errors.Is(err, context.DeadlineExceeded):
			permit.Done(weir.Overload)
		case ctx.Err() == nil:
			permit.Done(weir.Failure)
		}
		return err
	}

	fmt.Println(guarded(context.Background()), limiter.Stats().Admitted)
	// Output: <nil> 1
}

func ExampleTarget() {
	limiter, err := adaptive.New(adaptive.Config{
		Target: adaptive.Target{P90: 50 * time.Millisecond, P99: 200 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(limiter.Stats().TargetP99)
	// Output: 200ms
}

func ExampleQueue() {
	limiter, err := adaptive.New(adaptive.Config{
		Algorithm: adaptive.Fixed(1),
		Queue:     adaptive.Queue{MaxWait: 10 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		_, err := limiter.Acquire(context.Background(), weir.Request{})
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// weir: rejected: stale
}

func Example_prioritiesAndTenants() {
	ctx := context.Background()
	limiter, err := adaptive.New(adaptive.Config{TenantWeights: map[string]float64{"acme": 3}})
	if err != nil {
		log.Fatal(err)
	}
	permit, err := limiter.Acquire(ctx, weir.Request{Tenant: "acme", Priority: weir.Critical})
	permit.Done(weir.Success)
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRule() {
	gentle := adaptive.Rule(func(r adaptive.Round) (float64, weir.Cause) {
		if r.Slowdown > 1.5 {
			return 0.9 * r.Limit, adaptive.CauseLatency
		}
		return r.Limit + 1, adaptive.CauseRoom
	})
	_, err := adaptive.New(adaptive.Config{Algorithm: gentle})
	fmt.Println(err)
	// Output: <nil>
}
