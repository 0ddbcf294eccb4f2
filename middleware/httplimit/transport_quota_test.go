package httplimit_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/middleware/httplimit"
)

const (
	apiURL    = "http://api/orders"
	roundTrip = 20 * time.Millisecond
)

// limitedClient has a limiter for each host, as in the manual.
func limitedClient(t *testing.T, q adaptive.Queue, base http.RoundTripper) http.RoundTripper {
	perHost, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return adaptive.New(adaptive.Config{Queue: q}) }})
	require.NoError(t, err)
	return httplimit.Transport(perHost, base)
}

func batchClient(t *testing.T, base http.RoundTripper) http.RoundTripper {
	return limitedClient(t, adaptive.Queue{Backpressure: true}, base)
}

// play runs a test in virtual time, with a load that is stopped at its end.
func play(t *testing.T, name string, test func(*testing.T, *apitest.Load)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			load := apitest.NewLoad(t.Context())
			defer load.Stop()
			test(t, load)
		})
	})
}

func assertPaced(t *testing.T, got apitest.Counts) {
	t.Helper()
	assert.Greater(t, got.Use(), 0.95)
	assert.Less(t, got.Waste(), 0.05)
}

func TestAQuotaIsFoundFromRefusalsAlone(t *testing.T) {
	testkit.LongSimulation(t)
	for name, c := range map[string]struct {
		api              *apitest.API
		clients, workers int
	}{
		"quick calls":      {&apitest.API{Rate: 30, Window: time.Second}, 1, 20},
		"calls of seconds": {&apitest.API{Rate: 10, Window: time.Second, Latency: 3500 * time.Millisecond}, 1, 100},
		"calls of 30 s":    {&apitest.API{Rate: 10, Window: time.Second, Latency: 30 * time.Second}, 1, 500},
		"a deep bucket":    {&apitest.API{Rate: 10, Window: time.Minute, Latency: time.Second}, 1, 50},
		"each second":      {&apitest.API{Meter: apitest.FixedWindow, Rate: 10, Window: time.Second, Latency: time.Second}, 1, 50},
		"each minute":      {&apitest.API{Meter: apitest.FixedWindow, Rate: 10, Window: time.Minute, Latency: time.Second}, 1, 50},
		"a sliding window": {&apitest.API{Meter: apitest.SlidingWindow, Rate: 20, Window: time.Second, Latency: time.Second}, 1, 50},
		"a padded wait":    {&apitest.API{Headers: apitest.Padded, Rate: 10, Window: time.Second, Latency: time.Second}, 1, 50},
		"five clients":     {&apitest.API{Rate: 30, Window: time.Second, Latency: time.Second}, 5, 30},
	} {
		play(t, name, func(t *testing.T, load *apitest.Load) {
			c.api.RoundTrip = roundTrip
			for range c.clients {
				load.Workers(c.workers, batchClient(t, c.api.Transport()), apiURL)
			}
			time.Sleep(6 * time.Minute)
			assertPaced(t, c.api.Measure(4*time.Minute))
			assert.Zero(t, load.Unsent.Load())
		})
	}
}

func TestThePaceFollowsAQuotaThatChanges(t *testing.T) {
	testkit.LongSimulation(t)
	play(t, "", func(t *testing.T, load *apitest.Load) {
		api := &apitest.API{Rate: 20, Window: time.Second, Latency: time.Second, RoundTrip: roundTrip}
		load.Workers(150, batchClient(t, api.Transport()), apiURL)
		for _, rate := range []float64{20, 60, 10, 20} {
			api.SetRate(rate)
			time.Sleep(40 * time.Second)
			assertPaced(t, api.Measure(time.Minute))
		}
	})
}

func TestCallsThatCannotWaitAreRefusedLocally(t *testing.T) {
	play(t, "", func(t *testing.T, load *apitest.Load) {
		api := &apitest.API{Rate: 50, Window: time.Second, Latency: time.Second, RoundTrip: roundTrip}
		client := limitedClient(t, adaptive.Queue{}, api.Transport())
		load.Arrivals(150, 1, client, apiURL)
		time.Sleep(20 * time.Second)
		assertPaced(t, api.Measure(40*time.Second))

		var urgent, failed atomic.Int32
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if urgent.Add(1); fetch(weir.WithPriority(t.Context(), weir.Critical), client, apiURL) != nil {
					failed.Add(1)
				}
			})
			time.Sleep(100 * time.Millisecond)
		}
		callers.Wait()
		assert.Less(t, failed.Load(), urgent.Load()/20, "critical calls go first")
	})
}

func TestASpikeWaitsItsTurn(t *testing.T) {
	for _, meter := range []apitest.Meter{apitest.TokenBucket, apitest.FixedWindow} {
		play(t, fmt.Sprint(meter), func(t *testing.T, load *apitest.Load) {
			api := &apitest.API{Meter: meter, Rate: 300, Window: time.Second, Latency: 50 * time.Millisecond, RoundTrip: roundTrip}
			client, start := batchClient(t, api.Transport()), time.Now()
			var callers sync.WaitGroup
			for range 1600 {
				callers.Go(func() {
					for range 1 + 4 { // retries
						if load.Call(client, apiURL) {
							return
						}
					}
				})
			}
			callers.Wait()
			assert.EqualValues(t, 1600, load.Served.Load())
			assert.Zero(t, load.Unsent.Load())
			assert.Less(t, time.Since(start), 10*time.Second)
		})
	}
}

func TestHeadersSpareTheRefusals(t *testing.T) {
	testkit.LongSimulation(t)
	for _, headers := range []apitest.Headers{apitest.RetryAfter, apitest.IETF, apitest.Unix, apitest.Durations} {
		play(t, fmt.Sprint(headers), func(t *testing.T, load *apitest.Load) {
			api := &apitest.API{Meter: apitest.FixedWindow, Headers: headers, Rate: 10, Window: time.Minute, Latency: time.Second, RoundTrip: roundTrip}
			load.Workers(50, batchClient(t, api.Transport()), apiURL)
			got := api.Measure(5 * time.Minute) // from the first call
			assert.Greater(t, got.Use(), 0.95)
			assert.Less(t, got.Waste(), 0.02)
		})
	}
}

func TestAStatedQuotaThatIsNotEnforcedSlowsNothing(t *testing.T) {
	for _, q := range []adaptive.Queue{{}, {Backpressure: true}} {
		play(t, fmt.Sprint(q), func(t *testing.T, load *apitest.Load) {
			load.Arrivals(50, 1, limitedClient(t, q, apitest.Func(func(*http.Request) (int, http.Header) {
				time.Sleep(roundTrip)
				return http.StatusOK, http.Header{"Ratelimit": {"limit=100, remaining=0, reset=60"}}
			})), apiURL)
			time.Sleep(20 * time.Second)
			assert.Zero(t, load.Unsent.Load())
			assert.Greater(t, load.Served.Load(), int64(900))
		})
	}
}

func TestAnHourlyJobIsNotPacedToItsHourlyAverage(t *testing.T) {
	play(t, "", func(t *testing.T, _ *apitest.Load) {
		api := &apitest.API{Meter: apitest.FixedWindow, Rate: 50, Window: time.Second, RoundTrip: roundTrip}
		client := batchClient(t, api.Transport())
		for range 5 {
			load := apitest.NewLoad(t.Context())
			load.Workers(10, client, apiURL)
			assert.Greater(t, api.Measure(20*time.Second).Use(), 0.7)
			load.Stop()
			time.Sleep(time.Hour)
		}
	})
}

func TestNoHeaderStallsAClientForOverAMinute(t *testing.T) {
	for name, header := range map[string]func(left int) http.Header{
		"a wait that counts down": func(left int) http.Header { return http.Header{"Retry-After": {strconv.Itoa(left)}} },
		"a fixed wait":            func(int) http.Header { return http.Header{"Retry-After": {"86400"}} },
		"a reset": func(left int) http.Header {
			return http.Header{"Ratelimit": {fmt.Sprintf("a;r=0;t=%d", left)}, "Ratelimit-Policy": {"a;q=1;w=86400"}}
		},
	} {
		play(t, name, func(t *testing.T, _ *apitest.Load) {
			start := time.Now()
			client := batchClient(t, apitest.Func(func(*http.Request) (int, http.Header) {
				return http.StatusTooManyRequests, header(86400 - int(time.Since(start).Seconds()))
			}))
			for range 30 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Millisecond)
				require.NoError(t, fetch(ctx, client, apiURL))
				cancel()
			}
			assert.Greater(t, time.Since(start), 20*time.Minute, "and it does wait")
		})
	}
}

func TestARefusedEndpointCostsTheOthersNothing(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		play(t, fmt.Sprint(status), func(t *testing.T, others *apitest.Load) {
			var reached atomic.Int64
			client := limitedClient(t, adaptive.Queue{}, apitest.Func(func(r *http.Request) (int, http.Header) {
				if time.Sleep(roundTrip); r.URL.Path == "/search" {
					reached.Add(1)
					return status, nil
				}
				return http.StatusOK, nil
			}))
			searches := apitest.NewLoad(t.Context())
			defer searches.Stop()
			searches.Arrivals(60, 1, client, "http://api/search")
			others.Arrivals(140, 2, client, apiURL)
			time.Sleep(30 * time.Second)
			assert.Zero(t, others.Unsent.Load())
			assert.Less(t, reached.Load(), searches.Unsent.Load()/5)
		})
	}
}

func TestAQuotaMayBeTheHostsOrEachEndpoints(t *testing.T) {
	testkit.LongSimulation(t)
	paths := []string{"/orders", "/users", "/search", "/items"}
	for _, shared := range []bool{true, false} {
		play(t, fmt.Sprint("shared=", shared), func(t *testing.T, load *apitest.Load) {
			apis := map[string]*apitest.API{}
			for i, path := range paths {
				apis[path] = &apitest.API{Rate: float64(int(5) << i), Window: time.Second, Latency: time.Second, RoundTrip: roundTrip}
			}
			if shared {
				for _, path := range paths {
					apis[path] = apis["/items"]
				}
			}
			client := batchClient(t, roundTripper(func(r *http.Request) (*http.Response, error) {
				return apis[r.URL.Path].Transport().RoundTrip(r)
			}))
			for _, path := range paths {
				load.Workers(70, client, "http://api"+path)
			}
			time.Sleep(2 * time.Minute)
			for _, path := range paths {
				assertPaced(t, apis[path].Measure(40*time.Second))
			}
		})
	}
}

func TestFaultsThatLoadDidNotCauseCutNothing(t *testing.T) {
	testkit.LongSimulation(t)
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		for name, c := range map[string]struct {
			fails    func(call int) bool
			mostLost float64
		}{
			"three in ten, at random": {func(call int) bool { return rand.New(rand.NewPCG(uint64(call), 7)).Float64() < 0.3 }, 0.02},
			"three in ten, in a row":  {func(call int) bool { return call%10 < 3 }, 0.03},
		} {
			play(t, fmt.Sprint(status, name), func(t *testing.T, load *apitest.Load) {
				var calls atomic.Int64
				load.Arrivals(200, 1, httplimit.Transport(weir.Chain(), apitest.Func(func(*http.Request) (int, http.Header) {
					fails := c.fails(int(calls.Add(1)))
					if time.Sleep(roundTrip); fails {
						return status, http.Header{"Retry-After": {"30"}}
					}
					return http.StatusOK, nil
				})), apiURL)
				time.Sleep(time.Minute)
				assert.Less(t, float64(load.Unsent.Load()), c.mostLost*float64(calls.Load()))
			})
		}
	}
}

func TestTheFullRateReturnsAfterAnOutage(t *testing.T) {
	testkit.LongSimulation(t)
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		for _, q := range []adaptive.Queue{{}, {Backpressure: true}} {
			play(t, fmt.Sprint(status, q), func(t *testing.T, load *apitest.Load) {
				recovery := time.Now().Add(time.Minute)
				load.Arrivals(100, 1, httplimit.Transport(newLimiter(t, adaptive.Config{Algorithm: adaptive.Fixed(1000), Queue: q}),
					apitest.Func(func(*http.Request) (int, http.Header) {
						if time.Sleep(roundTrip); time.Now().Before(recovery) {
							return status, nil
						}
						return http.StatusOK, nil
					})), apiURL)
				time.Sleep(time.Minute + 10*time.Second)
				assert.Less(t, load.Refused.Load(), int64(300))
				served := load.Served.Load()
				time.Sleep(10 * time.Second)
				assert.Greater(t, load.Served.Load()-served, int64(900))
				assert.Equal(t, q.Backpressure, load.Unsent.Load() == 0)
			})
		}
	}
}

func TestAClientThatWorksInBurstsKeepsThem(t *testing.T) {
	play(t, "", func(t *testing.T, load *apitest.Load) {
		api := &apitest.API{Meter: apitest.FixedWindow, Rate: 5, Window: time.Minute, RoundTrip: roundTrip}
		client := limitedClient(t, adaptive.Queue{}, api.Transport())
		for range 10 {
			next := time.Now().Add(time.Minute)
			for range 350 {
				go load.Call(client, apiURL)
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(time.Until(next))
		}
		assert.Greater(t, load.Served.Load(), int64(0.95*10*300))
	})
}

func TestAWaitForATurnEndsWithItsContextOrMaxWait(t *testing.T) {
	play(t, "", func(t *testing.T, load *apitest.Load) {
		api := &apitest.API{Rate: 5, Window: time.Second, RoundTrip: roundTrip}
		client := limitedClient(t, adaptive.Queue{MaxWait: 2 * time.Second}, api.Transport())
		load.Arrivals(20, 1, client, apiURL)
		time.Sleep(time.Minute)
		var cancelled, refused int
		for i := range 100 {
			ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, time.Second}[i%2])
			start := time.Now()
			if err := fetch(ctx, client, apiURL); err != nil && ctx.Err() != nil {
				cancelled++
			} else if err != nil {
				require.ErrorIs(t, err, weir.ErrRejected)
				refused++
			}
			assert.Less(t, time.Since(start), 2*time.Second+2*roundTrip)
			cancel()
			time.Sleep(130 * time.Millisecond)
		}
		assert.Positive(t, cancelled)
		assert.Positive(t, refused)
		assertPaced(t, api.Measure(time.Minute))
	})
}

func TestAClientHoldsNoCallBackWhileItsGateIsNotEnforcing(t *testing.T) {
	for _, queue := range []adaptive.Queue{{}, {Backpressure: true}} {
		for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			synctest.Test(t, func(t *testing.T) {
				limiter, err := adaptive.New(adaptive.Config{Queue: queue})
				require.NoError(t, err)
				gate, err := new(admin.Registry).Add("api", limiter)
				require.NoError(t, err)
				var sent atomic.Int64
				transport := httplimit.Transport(gate, roundTripper(func(*http.Request) (*http.Response, error) {
					sent.Add(1)
					return &http.Response{StatusCode: status, Body: http.NoBody}, nil
				}))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				sentOf := func(calls int) int {
					before := sent.Load()
					for range calls {
						go func() { _ = fetch(ctx, transport, apiURL) }()
						time.Sleep(time.Millisecond)
					}
					return int(sent.Load() - before)
				}

				for _, mode := range []admin.Mode{admin.DryRun, admin.Off} {
					gate.SetMode(admin.Enforce)
					before := sent.Load()
					assert.Less(t, sentOf(200), 100)
					gate.SetMode(mode)
					if synctest.Wait(); queue.Backpressure {
						assert.Equal(t, before+200, sent.Load(), "those that waited")
					}
					assert.Equal(t, 200, sentOf(200))
				}
			})
		}
	}
}
