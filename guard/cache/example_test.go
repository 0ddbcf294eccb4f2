package cache_test

import (
	"context"
	"fmt"
	"log"
	"maps"
	"time"

	"github.com/weir/weir/guard/cache"
)

var pricesInDatabase = map[string]int{"tea": 250, "cake": 400}

func loadPrice(_ context.Context, product string) (int, error) {
	fmt.Println("loading", product)
	price, ok := pricesInDatabase[product]
	if !ok {
		return 0, cache.ErrNotFound
	}
	return price, nil
}

func Example() {
	ctx := context.Background()
	prices, err := cache.New(cache.Config[string, int]{TTL: time.Minute, Load: loadPrice})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(prices.Get(ctx, "tea"))
	fmt.Println(prices.Get(ctx, "tea"))
	// Output:
	// loading tea
	// 250 <nil>
	// 250 <nil>
}

func ExampleCache_Lookup() {
	ctx := context.Background()
	prices, err := cache.New(cache.Config[string, int]{TTL: time.Minute, MaxStale: time.Hour, Load: loadPrice})
	if err != nil {
		log.Fatal(err)
	}
	item, err := prices.Lookup(ctx, "tea")
	if err == nil && item.Stale {
		fmt.Println("this price is", item.Age, "old")
	}
	// Output: loading tea
}

func ExampleCache_Warm() {
	ctx := context.Background()
	prices, err := cache.New(cache.Config[string, int]{TTL: time.Minute, Load: loadPrice})
	if err != nil {
		log.Fatal(err)
	}
	if err := prices.Warm(ctx, maps.Keys(pricesInDatabase)); err != nil {
		log.Print(err)
	}
	// Unordered output:
	// loading tea
	// loading cake
}

func ExampleFilter() {
	ctx := context.Background()
	filter, err := cache.NewFilter(ctx, cache.FilterConfig[string]{
		List: func(_ context.Context, add func(string)) error {
			for product := range pricesInDatabase {
				add(product)
			}
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	prices, err := cache.New(cache.Config[string, int]{TTL: time.Minute, Load: loadPrice, Filter: filter})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(prices.Get(ctx, "unicorn"))
	// Output: 0 cache: not found
}
