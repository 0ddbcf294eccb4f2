package grpclimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/middleware/grpclimit"
)

func Example_server() {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limiter)),
		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(limiter)),
	)
	defer server.Stop()
}

func Example_client() {
	limiter, err := adaptive.New(adaptive.Config{MaxLimit: 1})
	if err != nil {
		log.Fatal(err)
	}
	conn, err := grpc.NewClient("localhost:50051",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(grpclimit.UnaryClientInterceptor(limiter)),
		grpc.WithChainStreamInterceptor(grpclimit.StreamClientInterceptor(limiter)),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	// With the only slot taken, a call is refused before it is sent.
	permit, _ := limiter.Acquire(context.Background(), weir.Request{})
	defer permit.Done(weir.Unused)
	err = conn.Invoke(context.Background(), "/shop.Cart/Get", nil, nil)
	fmt.Println(status.Code(err), errors.Is(err, weir.ErrRejected))
	// Output: Unavailable true
}
