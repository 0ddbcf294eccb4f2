package weir_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

func ExampleEach() {
	ctx, ids := context.Background(), []int{1, 2, 3, 4}
	var total atomic.Int64
	reindex := func(_ context.Context, id int) error {
		total.Add(int64(id))
		return nil
	}

	limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
	if err != nil {
		log.Fatal(err)
	}
	err = weir.Each(ctx, limiter, weir.Request{Route: "reindex"}, slices.Values(ids), reindex)
	fmt.Println(total.Load(), err)
	// Output: 10 <nil>
}

// A message stands in for one from a broker.
type message struct {
	body          string
	acked, nacked *atomic.Int32
}

func (m message) Ack()  { m.acked.Add(1) }
func (m message) Nack() { m.nacked.Add(1) }

func ExampleEach_queueConsumer() {
	ctx := context.Background()
	var acked, nacked atomic.Int32
	deliveries := make(chan message, 3)
	for _, body := range []string{"first", "", "third"} {
		deliveries <- message{body, &acked, &nacked}
	}
	close(deliveries)
	store := func(_ context.Context, body string) error {
		if body == "" {
			return errors.New("an empty message")
		}
		return nil
	}
	limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
	if err != nil {
		log.Fatal(err)
	}

	messages := func(yield func(message) bool) {
		for {
			select {
			case m, open := <-deliveries:
				if !open || !yield(m) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
	err = weir.Each(ctx, limiter, weir.Request{Route: "store"}, messages, func(ctx context.Context, m message) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if err := store(ctx, m.body); err != nil {
			m.Nack()
			return weir.Skip(err)
		}
		m.Ack()
		return nil
	})
	fmt.Println(acked.Load(), nacked.Load(), err)
	// Output: 2 1 <nil>
}
