package grpcbudget_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/guard/budget/grpcbudget"
)

func Example() {
	b, err := budget.New(budget.Config{})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpcbudget.UnaryServerInterceptor(b, nil)),
		grpc.ChainStreamInterceptor(grpcbudget.StreamServerInterceptor(b, nil)),
	)
	conn, err := grpc.NewClient("localhost:50051",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithChainUnaryInterceptor(grpcbudget.UnaryClientInterceptor(b)),
		grpc.WithChainStreamInterceptor(grpcbudget.StreamClientInterceptor(b)),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Stop()
	defer conn.Close()

	spent := budget.With(context.Background(), 0)
	fmt.Println(status.Code(conn.Invoke(spent, "/shop.Cart/Get", nil, nil)))
	// Output: ResourceExhausted
}
