package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/grpclimit"
	"github.com/weir/weir/middleware/httplimit"
)

// In a mixed server one call in mixedOneIn computes, and the rest sleep for mixedWait.
const mixedOneIn, mixedWait = 10, 20 * time.Millisecond

// A server is what the server process is to be.
type server struct {
	Protocol  string // http, http2 or grpc
	Limiter   string // none, failsafe or weir
	Cores     int
	Service   time.Duration // of CPU, for each call
	FanOut    int           // goroutines that share a call's work, if not zero
	Mixed     bool          // whether most calls only wait, and a few do the work of all
	Neighbour bool          // whether an unrelated goroutine is always busy
}

func (s server) build() (rig.Server, error) {
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		return nil, err
	}
	work := s.work()
	if s.Neighbour {
		burn := rig.Burn(time.Second)
		go func() {
			for {
				burn()
			}
		}()
	}
	if s.Protocol == "grpc" {
		grpcServer := grpc.NewServer(grpc.UnaryInterceptor(map[string]grpc.UnaryServerInterceptor{
			"weir":     grpclimit.UnaryServerInterceptor(limiter),
			"failsafe": failsafegrpc.NewUnaryServerInterceptor(adaptivelimiter.NewWithDefaults[any]()),
		}[s.Limiter]))
		testpb.RegisterTestServiceServer(grpcServer, service{work: work})
		return grpcServer, nil
	}
	handler := rig.Handler(work)
	switch s.Limiter {
	case "weir":
		handler = httplimit.Middleware(limiter)(handler)
	case "failsafe":
		handler = failsafehttp.NewHandler(handler, adaptivelimiter.NewWithDefaults[*http.Response]()) //nolint:bodyclose // only a type
	}
	if s.Protocol == "http2" {
		return &http.Server{Handler: handler, Protocols: onlyHTTP2()}, nil
	}
	return &http.Server{Handler: handler}, nil
}

// onlyHTTP2 is without TLS, which would add to the cost of a call and change no queue.
func onlyHTTP2() *http.Protocols {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols
}

func (s server) work() func() {
	if s.Mixed {
		burn := rig.Burn(mixedOneIn * s.Service)
		return func() {
			if rand.N(mixedOneIn) == 0 {
				burn()
			} else {
				time.Sleep(mixedWait)
			}
		}
	}
	if s.FanOut == 0 {
		return rig.Burn(s.Service)
	}
	part := rig.Burn(s.Service / time.Duration(s.FanOut))
	return func() {
		var parts sync.WaitGroup
		for range s.FanOut {
			parts.Go(part)
		}
		parts.Wait()
	}
}

type service struct {
	testpb.UnimplementedTestServiceServer
	work func()
}

func (s service) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	s.work()
	return &testpb.Empty{}, nil
}
