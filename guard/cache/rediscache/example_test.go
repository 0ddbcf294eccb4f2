package rediscache_test

import (
	"context"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/guard/cache/rediscache"
)

func loadPrice(context.Context, string) (int, error) { return 250, nil }

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})

	shared, err := rediscache.New(client, rediscache.Config[string, int]{Name: "prices"})
	if err != nil {
		log.Fatal(err)
	}
	prices, err := cache.New(cache.Config[string, int]{
		Load:     loadPrice,
		TTL:      time.Hour,
		Shared:   shared,
		LocalTTL: 5 * time.Second, // how soon another node's Invalidate is seen
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(prices.Get(context.Background(), "tea"))
}
