// Command cpubound overloads a CPU-bound Go server that runs in its own process,
// with weir and with failsafe-go, each on its defaults.
//
//	go run ./cpubound -protocol http,http2,grpc -service 500us,2ms,20ms -cores 1,2
//
// Load is open-loop, in multiples of the capacity that the same server shows to
// a few callers with no limiter. The generator shares the machine, so a server
// that is given every core does not have them to itself.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weir/weir/internal/rig"
)

const (
	timeout = time.Second
	// An overload comes after calm load, and is followed by coolDown of it.
	calm     = 0.5
	coolDown = 3 * time.Second
	// closedCallers is a usual setting of a benchmarking tool.
	closedCallers = 200
)

type trial struct {
	name      string
	load      float64 // zero for callers that each call again as soon as they are answered
	fanOut    int
	mixed     bool
	neighbour bool
}

var trials = []trial{
	{name: "2x", load: 2},
	{name: "4x", load: 4},
	{name: "0.8x", load: 0.8},
	{name: "neighbour", load: 0.3, neighbour: true},
	{name: "fan-out", load: 0.5, fanOut: 32},
	{name: "closed"},
	{name: "mixed-2x", load: 2, mixed: true},
	{name: "mixed-0.7x", load: 0.7, mixed: true},
}

var (
	protocols = flag.String("protocol", "http", "any of http,http2,grpc")
	services  = flag.String("service", "2ms", "CPU time of a call; a list")
	cores     = flag.String("cores", "1", "GOMAXPROCS of the server; a list")
	limiters  = flag.String("limiter", "weir,failsafe", "any of weir,failsafe,none")
	only      = flag.String("trial", "2x,4x,0.8x,neighbour,fan-out", "any of those, closed, mixed-2x and mixed-0.7x")
	warmUp    = flag.Duration("warm", 2*time.Second, "length of the calm load that comes first")
	settle    = flag.Duration("settle", 0, "time under a trial's load before measuring starts")
	length    = flag.Duration("length", 5*time.Second, "time for which a trial is measured")
)

func main() {
	log.SetFlags(0)
	if rig.Started() {
		must(0, rig.Serve(server.build))
		return
	}
	flag.Parse()
	fmt.Println("protocol cores service capacity trial      limiter   goodput  p99/service    shed  recovery")
	for _, protocol := range choices(*protocols, "http", "http2", "grpc") {
		for n := range strings.SplitSeq(*cores, ",") {
			for service := range strings.SplitSeq(*services, ",") {
				compare(server{Protocol: protocol, Cores: must(strconv.Atoi(n)), Service: must(time.ParseDuration(service))})
			}
		}
	}
}

func compare(s server) {
	var capacity float64
	against(s, func(call rig.Caller) { capacity = rig.Capacity(context.Background(), call, 4*s.Cores, time.Second) })

	var names []string
	for _, t := range trials {
		names = append(names, t.name)
	}
	for _, name := range choices(*only, names...) {
		t := trials[slices.Index(names, name)]
		phases := []rig.Phase{
			{Rate: min(calm, t.load) * capacity, Length: *warmUp},
			{Rate: t.load * capacity, Length: *settle},
			{Rate: t.load * capacity, Length: *length},
		}
		if t.load > 1 {
			phases = append(phases, rig.Phase{Rate: calm * capacity, Length: coolDown})
		}
		heading := func() string {
			return fmt.Sprintf("%-8s %5d %7v %6.0f/s %-10s %-9s", s.Protocol, s.Cores, s.Service, capacity, t.name, s.Limiter)
		}
		s.FanOut, s.Mixed, s.Neighbour = t.fanOut, t.mixed, t.neighbour
		for _, s.Limiter = range choices(*limiters, "weir", "failsafe", "none") {
			if t.load == 0 {
				against(s, func(call rig.Caller) {
					fmt.Printf("%s %6.0f%%\n", heading(), 100*rig.Capacity(context.Background(), call, closedCallers, *length)/capacity)
				})
				continue
			}
			var results []rig.Result
			against(s, func(call rig.Caller) { results = rig.Offer(context.Background(), call, timeout, phases...) })
			r, recovery := results[2], "-"
			if t.load > 1 {
				recovery = fmt.Sprintf("%.1fs", results[3].LastUnserved.Seconds())
			}
			fmt.Printf("%s %6.0f%% %12.1f %6.1f%% %9s\n", heading(), 100*r.Goodput()/(min(1, t.load)*capacity),
				float64(r.P99())/float64(s.Service), 100*r.Share(rig.Refused), recovery)
		}
	}
}

// against starts a fresh server and loads it.
func against(s server, load func(rig.Caller)) {
	process := must(rig.Start(context.Background(), s, s.Cores))
	defer process.Stop()
	if s.Protocol == "http" {
		client := rig.NewHTTPClient(process.Addr, nil)
		defer client.Close()
		load(client.Call)
		return
	}
	if s.Protocol == "http2" {
		transport := &http.Transport{Protocols: onlyHTTP2()}
		defer transport.CloseIdleConnections()
		load(func(deadline time.Time) rig.Answer {
			ctx, cancel := context.WithDeadline(context.Background(), deadline)
			defer cancel()
			resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+process.Addr, nil)))
			if err != nil {
				return rig.Lost
			}
			defer resp.Body.Close()
			_, _ = io.Copy(io.Discard, resp.Body) // or closing it would reset the stream
			return rig.AnswerOf(resp.StatusCode)
		})
		return
	}
	conn := must(grpc.NewClient(process.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := testpb.NewTestServiceClient(conn)
	load(func(deadline time.Time) rig.Answer {
		ctx, cancel := context.WithDeadline(context.Background(), deadline)
		defer cancel()
		switch _, err := client.EmptyCall(ctx, &testpb.Empty{}); status.Code(err) {
		case codes.OK:
			return rig.Served
		case codes.Unavailable, codes.Unknown: // weir's refusal and failsafe-go's
			return rig.Refused
		default:
			return rig.Lost
		}
	})
}

func choices(list string, allowed ...string) []string {
	chosen := strings.Split(list, ",")
	for _, choice := range chosen {
		if !slices.Contains(allowed, choice) {
			log.Fatalf("%q is not one of %s", choice, strings.Join(allowed, ", "))
		}
	}
	return chosen
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
