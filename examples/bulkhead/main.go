// Bulkhead is a service in which a dependency that hangs ties up only its own slots.
//
//	go run ./examples/bulkhead -redis localhost:6379
//
// /views counts in Redis, and /hello needs nothing. Both share the server's slots.
// Stop Redis with kill -STOP and load /views: /hello answers as fast as before.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/httplimit"
)

// serverSlots stands for whatever all calls share: workers, memory, connections.
const serverSlots = 32

// newBulkhead returns a gate for one dependency. However the dependency behaves,
// it holds up no more than the 8 calls in it and the 8 that wait for it.
func newBulkhead() (*adaptive.Limiter, error) {
	return adaptive.New(adaptive.Config{
		Algorithm: adaptive.Fixed(8),
		Queue:     adaptive.Queue{Size: 8, MaxWait: 50 * time.Millisecond},
	})
}

func countView(ctx context.Context, bulkhead weir.Gate, client *redis.Client) (int64, error) {
	permit, err := bulkhead.Acquire(ctx, weir.Request{})
	if err != nil {
		return 0, err
	}
	defer permit.Done(weir.Failure) // only the first Done counts
	views, err := client.Incr(ctx, "bulkhead-example:views").Result()
	if err == nil {
		permit.Done(weir.Success)
	}
	return views, err
}

func newService(bulkhead weir.Gate, client *redis.Client) (http.Handler, error) {
	server, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(serverSlots)})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	mux.HandleFunc("GET /views", func(w http.ResponseWriter, r *http.Request) {
		switch views, err := countView(r.Context(), bulkhead, client); {
		case err == nil:
			fmt.Fprintln(w, views)
		case errors.Is(err, weir.ErrRejected):
			httplimit.Refuse(w, r, err)
		default:
			http.Error(w, "Redis failed", http.StatusBadGateway)
		}
	})
	return httplimit.Middleware(server)(mux), nil
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	redisAddr := flag.String("redis", "127.0.0.1:6379", "address of Redis")
	flag.Parse()

	bulkhead, err := newBulkhead()
	if err != nil {
		log.Fatal(err)
	}
	service, err := newService(bulkhead, redis.NewClient(&redis.Options{Addr: *redisAddr}))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/views and /hello", *listen)
	log.Fatal((&http.Server{Addr: *listen, Handler: service, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe())
}
