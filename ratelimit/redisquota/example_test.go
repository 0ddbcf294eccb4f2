package redisquota_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/ratelimit/redisquota"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})

	quota, err := redisquota.New(client, redisquota.Config{Name: "api", Rate: 1000})
	if err != nil {
		log.Fatal(err)
	}
	defer quota.Close()
	limit := httplimit.Middleware(quota)

	http.Handle("/", limit(http.NotFoundHandler()))
	fmt.Println("until it reaches Redis, this node may admit", quota.Stats().Capacity, "a second")
	// Output: until it reaches Redis, this node may admit 50 a second
}

func ExampleStock() {
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	charge := func() error { return errors.New("declined") }

	seats, err := redisquota.NewStock(client, redisquota.StockConfig{Name: "concert"})
	if err != nil {
		log.Fatal(err)
	}
	defer seats.Close()

	// Once, from one place:
	if err := seats.Open(ctx, 5000); err != nil {
		log.Print(err)
	}

	// On every node:
	permit, err := seats.Acquire(ctx, weir.Request{Cost: 2})
	if err != nil {
		return // sold out, or Redis is away
	}
	if charge() != nil {
		permit.Done(weir.Unused) // back on sale
		return
	}
	permit.Done(weir.Success)
}
