package breaker_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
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
