// Package graph overloads the last of three gRPC services, on loopback sockets:
//
//	go test ./graph -v -play
//
// A home page calls feed, which works and then calls rank four times at once. A
// profile page calls feed alone. Handlers turn any error into INTERNAL.
package graph

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/failsafegrpc"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/rpctest"
	"github.com/weir/weir/middleware/grpclimit"
)

var enabled = flag.Bool("play", false, "play the graph, which takes 50 s")

const (
	feedWorkers, feedWork = 16, 20 * time.Millisecond
	rankWorkers, rankWork = 12, 30 * time.Millisecond
	fanOut                = 4
	// homeCapacity is the home pages a second that rank can serve.
	homeCapacity          = rankWorkers * float64(time.Second) / float64(rankWork) / fanOut
	profileRate, overload = 100, 2.5

	timeout                 = time.Second
	calm, settling, counted = 3 * time.Second, 3 * time.Second, 8 * time.Second
)

// A guard is the protection that each service installs.
type guard struct {
	name   string
	server func(t *testing.T, internal bool) []grpc.ServerOption
	client func(t *testing.T) []grpc.DialOption
}

func noClient(*testing.T) []grpc.DialOption { return nil }

func newLimiter(t *testing.T) *adaptive.Limiter {
	limiter, err := adaptive.New(adaptive.Config{})
	require.NoError(t, err)
	return limiter
}

func trust(trusted bool) grpclimit.Option {
	return grpclimit.WithTrust(func(grpclimit.Call) bool { return trusted })
}

var guards = []guard{
	{"no limiter", func(*testing.T, bool) []grpc.ServerOption { return nil }, noClient},
	{"failsafe-go", func(*testing.T, bool) []grpc.ServerOption {
		return []grpc.ServerOption{grpc.UnaryInterceptor(failsafegrpc.NewUnaryServerInterceptor(adaptivelimiter.NewWithDefaults[any]()))}
	}, noClient},
	{"weir", func(t *testing.T, internal bool) []grpc.ServerOption {
		return []grpc.ServerOption{grpc.UnaryInterceptor(grpclimit.UnaryServerInterceptor(newLimiter(t), trust(internal)))}
	}, func(t *testing.T) []grpc.DialOption {
		return []grpc.DialOption{grpc.WithUnaryInterceptor(grpclimit.UnaryClientInterceptor(newLimiter(t), trust(true)))}
	}},
}

type methods map[string]func(context.Context) error

// serve returns the address of a service whose messages are all empty.
func serve(t *testing.T, service string, handlers methods, opts []grpc.ServerOption) string {
	desc := grpc.ServiceDesc{ServiceName: service}
	for name, handle := range handlers {
		info := &grpc.UnaryServerInfo{FullMethod: "/" + service + "/" + name}
		answer := func(ctx context.Context, req any) (any, error) { return req, handle(ctx) }
		desc.Methods = append(desc.Methods, grpc.MethodDesc{
			MethodName: name,
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				req := new(emptypb.Empty)
				if err := decode(req); err != nil {
					return nil, err
				}
				if intercept == nil {
					return answer(ctx, req)
				}
				return intercept(ctx, req, info, answer)
			},
		})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(opts...)
	server.RegisterService(&desc, nil)
	go server.Serve(listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func call(ctx context.Context, c rpctest.Client, method string) error {
	if err := c.Invoke(ctx, method, new(emptypb.Empty), new(emptypb.Empty)); err != nil {
		return status.Error(codes.Internal, "a call failed")
	}
	return nil
}

// A pool is some workers with a queue. A call whose caller has gone leaves the queue.
type pool struct {
	workers chan struct{}
	each    time.Duration
	done    atomic.Int64
}

func (p *pool) work(ctx context.Context) error {
	select {
	case p.workers <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	time.Sleep(time.Duration(float64(p.each) * (0.5 + rand.Float64())))
	p.done.Add(1)
	<-p.workers
	return nil
}

// start returns a user's connection to the graph, and rank's pool.
func start(t *testing.T, g guard) (rpctest.Client, *pool) {
	ranking := &pool{workers: make(chan struct{}, rankWorkers), each: rankWork}
	feeding := &pool{workers: make(chan struct{}, feedWorkers), each: feedWork}
	rank := rpctest.Dial(t, serve(t, "Rank", methods{"Score": ranking.work}, g.server(t, true)), g.client(t)...)
	list := func(ctx context.Context) error {
		if err := feeding.work(ctx); err != nil {
			return err
		}
		scores, ctx := errgroup.WithContext(ctx)
		for range fanOut {
			scores.Go(func() error { return call(ctx, rank, "/Rank/Score") })
		}
		return scores.Wait()
	}
	feed := rpctest.Dial(t, serve(t, "Feed", methods{"List": list, "User": feeding.work}, g.server(t, true)), g.client(t)...)
	return rpctest.Dial(t, serve(t, "Web", methods{
		"Home":    func(ctx context.Context) error { return call(ctx, feed, "/Feed/List") },
		"Profile": func(ctx context.Context) error { return call(ctx, feed, "/Feed/User") },
	}, g.server(t, false))), ranking
}

// pages is what became of the requests for one page.
type pages struct {
	mu        sync.Mutex
	asked     float64
	latencies []time.Duration // of those served
}

// ask starts requests at random for a while. They go on after it returns.
func (p *pages) ask(users *sync.WaitGroup, web rpctest.Client, method string, rate float64, length time.Duration) {
	for next, end := time.Now(), time.Now().Add(length); next.Before(end); {
		p.asked++
		users.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			if began := time.Now(); call(ctx, web, method) == nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.latencies = append(p.latencies, time.Since(began))
			}
		})
		next = next.Add(time.Duration(rand.ExpFloat64() / rate * float64(time.Second)))
		time.Sleep(time.Until(next))
	}
}

func (p *pages) median() time.Duration {
	if len(p.latencies) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(p.latencies))[len(p.latencies)/2].Round(time.Millisecond)
}

func TestGraph(t *testing.T) {
	if !*enabled {
		t.Skip("it needs -play")
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprintln(table, "\thome pages, % of capacity\ttheir median\tprofiles served, %\trank's work wasted, %\t")
	for _, g := range guards {
		t.Run(g.name, func(t *testing.T) {
			web, ranking := start(t, g)
			var users sync.WaitGroup
			stage := func(load float64, length time.Duration) (home, profile *pages) {
				home, profile = new(pages), new(pages)
				var asking sync.WaitGroup
				asking.Go(func() { home.ask(&users, web, "/Web/Home", load*homeCapacity, length) })
				asking.Go(func() { profile.ask(&users, web, "/Web/Profile", profileRate, length) })
				asking.Wait()
				return home, profile
			}
			stage(0.5, calm)
			stage(overload, settling)
			scored := -ranking.done.Load()
			home, profile := stage(overload, counted)
			scored += ranking.done.Load()
			stage(overload, timeout) // so that the last counted pages meet the same load
			users.Wait()
			served := float64(len(home.latencies))
			fmt.Fprintf(table, "%s\t%.0f\t%v\t%.1f\t%.0f\t\n", g.name, 100*served/(homeCapacity*counted.Seconds()), home.median(),
				100*float64(len(profile.latencies))/profile.asked, max(0, 100*(1-served*fanOut/float64(scored))))
		})
	}
}
