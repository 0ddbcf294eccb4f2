package httplimit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

// Code that streams over some other protocol reports the events itself.
func Example_streamByHand() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	send := func(token string) { fmt.Print(token) }
	answer := func(ctx context.Context, tokens []string) error {
		permit, err := limiter.Acquire(ctx, weir.Request{Route: "generate"})
		if err != nil {
			return err
		}
		defer permit.Done(weir.Ignore) // counts only if the function ends early
		for _, token := range tokens {
			permit.Event()
			send(token)
			permit.Resume() // the time in send was the reader's
		}
		permit.Done(weir.Success)
		return nil
	}
	if err := answer(context.Background(), []string{"Hello", " there"}); err != nil {
		log.Fatal(err)
	}
	// Output: Hello there
}
