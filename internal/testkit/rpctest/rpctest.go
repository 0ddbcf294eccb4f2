// Package rpctest runs small gRPC services on loopback, for testing interceptors.
package rpctest

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
)

// A Handler answers both kinds of call that a [Client] makes.
type Handler func(context.Context) error

type service struct {
	testpb.UnimplementedTestServiceServer
	handle Handler
}

func (s service) UnaryCall(ctx context.Context, _ *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{}, s.handle(ctx)
}

func (s service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	return s.handle(stream.Context())
}

// Serve serves handle and the health service until the test ends, and returns the address.
func Serve(t testing.TB, handle Handler, opts ...grpc.ServerOption) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(opts...)
	testpb.RegisterTestServiceServer(server, service{handle: handle})
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// A Client calls a server started by [Serve].
type Client struct{ *grpc.ClientConn }

// Dial returns a client that lasts until the test ends.
func Dial(t testing.TB, addr string, opts ...grpc.DialOption) Client {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(opts, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return Client{conn}
}

// Unary makes a unary call with an empty message.
func (c Client) Unary(ctx context.Context, opts ...grpc.CallOption) error {
	_, err := testpb.NewTestServiceClient(c).UnaryCall(ctx, &testpb.SimpleRequest{}, opts...)
	return err
}

// Open opens a stream.
func (c Client) Open(ctx context.Context, opts ...grpc.CallOption) (testpb.TestService_FullDuplexCallClient, error) {
	return testpb.NewTestServiceClient(c).FullDuplexCall(ctx, opts...)
}

// Stream opens a stream and waits for its end.
func (c Client) Stream(ctx context.Context, opts ...grpc.CallOption) error {
	stream, err := c.Open(ctx, opts...)
	if err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Kinds are the two kinds of call.
var Kinds = map[string]func(Client, context.Context, ...grpc.CallOption) error{"unary": Client.Unary, "stream": Client.Stream}

// Retrying makes a client try each call up to five times when it is refused, by
// grpc-go's own policy. Without pushback it waits for backoff, such as "0.1s".
func Retrying(backoff string) grpc.DialOption {
	return grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 5, "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
		"initialBackoff": "` + backoff + `", "maxBackoff": "` + backoff + `", "backoffMultiplier": 1}}]}`)
}
