// Package demo overloads real HTTP servers without weir and with it.
package demo

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/rig"
	"github.com/weir/weir/middleware/httplimit"
)

// The load, as multiples of the measured capacity.
const (
	Calm     = 0.5
	Overload = 2
)

// A Case is one kind of server. Each runs on one core, in a process of its own.
type Case struct {
	Name, Description string
	// Workers is the size of the pool that calls queue for, or zero if they compute.
	Workers int
	// Service is what one call takes when it meets no queue.
	Service time.Duration
}

// Cases are the two ways in which a Go server of one route runs out of capacity.
var Cases = []Case{
	{"Slow backend", "each call needs one of 10 connections for 20 ms", 10, 20 * time.Millisecond},
	{"CPU-bound", "each call computes for 2 ms, on one core", 0, 2 * time.Millisecond},
}

// A Plan gives the lengths of a comparison's parts.
type Plan struct {
	// Measure is spent finding the capacity.
	Measure time.Duration
	// Calm and Overload are spent without weir, and again with it.
	Calm, Overload time.Duration
	// Timeout is when callers give up.
	Timeout time.Duration
	// Args make this program call [Serve].
	Args []string
}

// Length is about how long a comparison takes.
func (p Plan) Length() time.Duration { return p.Measure + 2*(p.Calm+p.Overload) + p.Timeout }

// A Comparison is how a server fared under overload.
type Comparison struct {
	// Capacity is in calls per second.
	Capacity      float64
	Without, With rig.Result
}

// Starved reports whether the server got under half of the capacity that it was built
// with, as on a busy machine. The comparison then says little.
func (c Case) Starved(measured Comparison) bool {
	return measured.Capacity < 0.5*float64(max(c.Workers, 1))/c.Service.Seconds()
}

type spec struct {
	Case
	Protected bool
	// Shop makes it the server of the report flood, and not a Case.
	Shop bool
}

// Compare overloads a fresh server without weir, and another with weir on its
// defaults. It tells step what it is about to do.
func (p Plan) Compare(ctx context.Context, c Case, step func(string)) (Comparison, error) {
	var result Comparison
	overload := func(call rig.Caller) rig.Result {
		return rig.Offer(ctx, call, p.Timeout,
			rig.Phase{Rate: Calm * result.Capacity, Length: p.Calm},
			rig.Phase{Rate: Overload * result.Capacity, Length: p.Overload})[1]
	}
	err := p.against(ctx, spec{Case: c}, func(call rig.Caller) {
		step("measuring capacity")
		result.Capacity = rig.Capacity(ctx, call, 2*c.Workers+4, p.Measure)
		step("overload without weir")
		result.Without = overload(call)
	})
	if err != nil {
		return Comparison{}, err
	}
	if result.Capacity == 0 {
		return Comparison{}, errors.New("the demo's server answered no call")
	}
	step("overload with weir")
	err = p.against(ctx, spec{Case: c, Protected: true}, func(call rig.Caller) { result.With = overload(call) })
	return result, err
}

func (p Plan) against(ctx context.Context, s spec, load func(rig.Caller)) error {
	server, err := rig.Start(ctx, s, 1, p.Args...)
	if err != nil {
		return err
	}
	defer server.Stop()
	client := rig.NewHTTPClient(server.Addr, nil)
	defer client.Close()
	load(client.Call)
	return ctx.Err()
}

// Serve is the server process of a comparison.
func Serve() error {
	return rig.Serve(func(s spec) (rig.Server, error) {
		if !s.Protected {
			return &http.Server{Handler: s.handler()}, nil
		}
		limiter, err := adaptive.New(adaptive.Config{})
		if err != nil {
			return nil, err
		}
		protected := httplimit.Middleware(limiter)(s.handler())
		return &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == whyPath {
				_, _ = io.WriteString(w, limiter.Stats().Explanation)
			} else {
				protected.ServeHTTP(w, r)
			}
		})}, nil
	})
}

func (s spec) handler() http.Handler {
	switch {
	case s.Shop:
		return shop()
	case s.Workers == 0:
		return rig.Handler(rig.Burn(s.Service))
	}
	return rig.Handler(rig.Pool(s.Workers, s.Service))
}
