package gate

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/time/rate"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/ratelimit"
)

const (
	admitted, refused, queued = "admitted", "refused", "queued"

	crowd  = 10_000
	plenty = 1_000_000_000
	// pace is the calls a second of a queue for a rate, which sets a floor of 250 ns.
	pace = 4_000_000
	// period outlasts any cell, so that what is used up stays so.
	period = 365 * 24 * time.Hour
)

// A row is a gate, set up to give every call the same answer.
type row struct {
	name, answer string
	gate         func() weir.Gate
	peers        []peer
	ctx          context.Context
	requests     *[1024]weir.Request // taken in turn, by direct calls only
}

type peer struct {
	name   string
	direct func() caller
	policy func() policy // nil unless it has middleware
}

type (
	result = *http.Response
	policy = failsafe.Policy[result]
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rates make gates that admit n calls in a period.
var rates = map[string]func(n int) weir.Gate{
	"token": func(n int) weir.Gate {
		return must(ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: float64(n) / period.Seconds(), Burst: n}))
	},
	"fixed": func(n int) weir.Gate {
		return must(ratelimit.NewFixedWindow(ratelimit.FixedWindowConfig{Limit: n, Window: period}))
	},
	"sliding": func(n int) weir.Gate {
		return must(ratelimit.NewSlidingWindow(ratelimit.SlidingWindowConfig{Limit: n, Window: period}))
	},
	"stock": func(n int) weir.Gate { return must(ratelimit.NewStock(ratelimit.StockConfig{Count: n})) },
}

func rows() (all []row) {
	add := func(name, answer string, gate func() weir.Gate, peers ...peer) *row {
		all = append(all, row{name: name, answer: answer, gate: gate, peers: peers, ctx: context.Background()})
		return &all[len(all)-1]
	}
	add("none", admitted, func() weir.Gate { return weir.Chain() })

	roomy := limiter(adaptive.Config{MinLimit: 2 * crowd})
	add("adaptive", admitted, roomy, theirLimiter(2*crowd, admitted))
	add("adaptive", refused, taken(limiter(adaptive.Config{MaxLimit: 1})), theirLimiter(1, refused))
	add("adaptive", queued, limiter(adaptive.Config{MaxLimit: 1, Queue: adaptive.Queue{Backpressure: true}}), theirLimiter(1, queued))
	add("target", admitted, limiter(adaptive.Config{MinLimit: 2 * crowd, Target: adaptive.Target{P99: time.Second}}))
	add("priority", admitted, roomy, theirPriorities).requests = each(func(i int) weir.Request {
		return weir.Request{Priority: []weir.Priority{weir.Normal, weir.High}[i%2]}
	})
	add("tenants", admitted, roomy).requests = each(func(i int) weir.Request { return weir.Request{Tenant: "user-" + strconv.Itoa(i)} })

	for _, name := range slices.Sorted(maps.Keys(rates)) {
		add(name, admitted, func() weir.Gate { return rates[name](plenty) }, theirRates(name, plenty)...)
		add(name, refused, taken(func() weir.Gate { return rates[name](1) }), theirRates(name, 1)...)
	}
	add("keys", admitted, func() weir.Gate {
		return keyed(func() weir.Gate { return rates["token"](plenty) })
	}).requests = each(func(i int) weir.Request { return weir.Request{Key: "user-" + strconv.Itoa(i)} })
	add("leaky", queued, func() weir.Gate {
		return must(ratelimit.NewLeakyBucket(ratelimit.LeakyBucketConfig{Rate: pace, MaxWait: time.Minute}))
	}, theirPacer)
	add("latency", admitted, func() weir.Gate {
		return must(ratelimit.NewLatencyRate(ratelimit.LatencyRateConfig{Target: ratelimit.Target{P99: time.Minute}}))
	})

	for failures, answer := range []string{admitted, refused} {
		add("breaker", answer, func() weir.Gate { return ourBreaker(10 * failures) }, theirBreakers(10*failures)...)
	}
	ourBudget := func() weir.Gate { return must(budget.New(budget.Config{})) }
	add("budget", admitted, ourBudget).ctx = budget.With(context.Background(), plenty)
	add("budget", refused, ourBudget).ctx = budget.With(context.Background(), 0)
	return all
}

func each(request func(i int) weir.Request) *[1024]weir.Request {
	var requests [1024]weir.Request
	for i := range requests {
		requests[i] = request(i)
	}
	return &requests
}

func limiter(c adaptive.Config) func() weir.Gate {
	return func() weir.Gate { return must(adaptive.New(c)) }
}

func keyed(gate func() weir.Gate) weir.Gate {
	return must(weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return gate(), nil }}))
}

// taken uses up a gate that has room for one call.
func taken(gate func() weir.Gate) func() weir.Gate {
	return func() weir.Gate {
		g := gate()
		must(g.Acquire(context.Background(), weir.Request{}))
		return g
	}
}

func ourBreaker(failures int) weir.Gate {
	b := must(breaker.New(breaker.Config{OpenFor: time.Hour}))
	for range failures {
		must(b.Acquire(context.Background(), weir.Request{})).Done(weir.Failure)
	}
	return b
}

func theirLimiter(limit uint, answer string) peer {
	build := func() adaptivelimiter.AdaptiveLimiter[result] {
		builder := adaptivelimiter.NewBuilder[result]().WithLimits(limit, limit, limit)
		if answer == queued {
			builder = builder.WithQueueing(1e6, 1e6).WithMaxWaitTime(time.Minute)
		}
		l := builder.Build()
		if answer == refused {
			must(l.AcquirePermit(context.Background()))
		}
		return l
	}
	return peer{"failsafe", func() caller {
		l := build()
		if answer == queued {
			return func(int) bool { return record(l.AcquirePermit(context.Background())) }
		}
		return func(int) bool {
			permit, ok := l.TryAcquirePermit()
			return ok && record(permit, nil)
		}
	}, func() policy { return build() }}
}

func record(permit adaptivelimiter.Permit, err error) bool {
	if err == nil {
		work()
		permit.Record()
	}
	return err == nil
}

var theirPriorities = peer{name: "failsafe", direct: func() caller {
	l := adaptivelimiter.NewBuilder[result]().WithLimits(2*crowd, 2*crowd, 2*crowd).BuildPrioritized(adaptivelimiter.NewPrioritizer())
	return func(i int) bool {
		return record(l.AcquirePermitWithPriority(context.Background(), priority.Medium+priority.Priority(i%2)))
	}
}}

// allowing is a caller of a peer that has no permits.
func allowing(allow func() bool) caller {
	return func(int) bool {
		ok := allow()
		if ok {
			work()
		}
		return ok
	}
}

// theirRates are the peers of a rate of n in a period, of which one is used up.
func theirRates(name string, n int) []peer {
	window := func() ratelimiter.RateLimiter[result] {
		l := ratelimiter.NewBursty[result](uint(n), period)
		l.TryAcquirePermit()
		return l
	}
	return map[string][]peer{
		"token": {{name: "x-time", direct: func() caller {
			l := rate.NewLimiter(rate.Limit(float64(n)/period.Seconds()), n)
			l.Allow()
			return allowing(l.Allow)
		}}},
		"fixed": {{
			"failsafe", func() caller { return allowing(window().TryAcquirePermit) }, func() policy { return window() },
		}},
	}[name]
}

var theirPacer = peer{name: "x-time", direct: func() caller {
	l := rate.NewLimiter(pace, 1)
	return allowing(func() bool { return l.Wait(context.Background()) == nil })
}}

func theirBreakers(failures int) []peer {
	build := func() circuitbreaker.CircuitBreaker[result] {
		b := circuitbreaker.NewBuilder[result]().WithFailureRateThreshold(0.5, 10, 10*time.Second).WithDelay(time.Hour).Build()
		for range failures {
			b.RecordFailure()
		}
		return b
	}
	return []peer{
		{"failsafe", func() caller {
			b := build()
			return func(int) bool {
				ok := b.TryAcquirePermit()
				if ok {
					work()
					b.RecordSuccess()
				}
				return ok
			}
		}, func() policy { return build() }},
		{name: "gobreaker", direct: func() caller {
			b := gobreaker.NewCircuitBreaker[int](gobreaker.Settings{Interval: 10 * time.Second, BucketPeriod: time.Second, Timeout: time.Hour})
			for range failures {
				_, _ = b.Execute(func() (int, error) { return 0, context.DeadlineExceeded })
			}
			return func(int) bool {
				_, err := b.Execute(func() (int, error) { work(); return 0, nil })
				return err == nil
			}
		}},
	}
}
