// Package quota compares the fleet quota with go-redis/redis_rate, on a real Redis.
package quota

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/ratelimit/redisquota"
)

// A node decides one call.
type node func(key string) bool

type contender struct {
	name string
	join func(b *testing.B, client *redis.Client, perSecond int) node
}

var (
	peer = contender{"redis_rate", func(_ *testing.B, client *redis.Client, perSecond int) node {
		limiter := redis_rate.NewLimiter(client)
		limit := redis_rate.Limit{Rate: perSecond, Burst: perSecond / 10, Period: time.Second}
		return func(key string) bool {
			result, err := limiter.Allow(context.Background(), key, limit)
			return err == nil && result.Allowed > 0
		}
	}}
	leased = contender{"leased", joinWeir(false)}
	exact  = contender{"exact", joinWeir(true)}
)

func joinWeir(exact bool) func(*testing.B, *redis.Client, int) node {
	return func(b *testing.B, client *redis.Client, perSecond int) node {
		q, err := redisquota.New(client, redisquota.Config{Name: "bench", Rate: float64(perSecond), PerKey: true, Exact: exact})
		require.NoError(b, err)
		b.Cleanup(func() { q.Close() })
		return func(key string) bool {
			permit, err := q.Acquire(context.Background(), weir.Request{Key: key})
			permit.Done(weir.Success)
			return err == nil
		}
	}
}

// BenchmarkDecide times decisions under a quota that is not reached.
func BenchmarkDecide(b *testing.B) {
	for _, load := range []struct{ callers, keys int }{{1, 1}, {32, 1}, {32, 32}} {
		for _, c := range []contender{peer, exact, leased} {
			b.Run(fmt.Sprintf("callers=%d/keys=%d/%s", load.callers, load.keys, c.name), func(b *testing.B) {
				perSecond := 100_000_000
				if c.name == peer.name {
					perSecond = 1_000_000 // beyond this its clock cannot resolve a call, and it stops writing
				}
				decide := c.join(b, redistest.Start(b).Client(), perSecond)
				decide("0")
				b.ResetTimer()
				var callers sync.WaitGroup
				for i := range load.callers {
					callers.Go(func() {
						key := strconv.Itoa(i % load.keys)
						for range (b.N + i) / load.callers {
							decide(key)
						}
					})
				}
				callers.Wait()
			})
		}
	}
}

// BenchmarkFleet offers 10,000 calls a second at random, 90% of them to one node,
// and reports what was admitted and what that cost Redis.
func BenchmarkFleet(b *testing.B) {
	const offered = 10_000
	for _, run := range []struct {
		contender
		nodes, quota int
	}{
		{peer, 10, 5000}, {leased, 1, 5000}, {leased, 10, 5000}, {leased, 100, 5000},
		{leased, 10, 10_000}, {leased, 10, 20_000}, {leased, 100, 20_000},
	} {
		b.Run(fmt.Sprintf("%s/nodes=%d/quota=%d", run.name, run.nodes, run.quota), func(b *testing.B) {
			server := redistest.Start(b)
			fleet := make([]node, run.nodes)
			for i := range fleet {
				fleet[i] = run.join(b, server.Client(), run.quota)
			}
			span := 2*time.Second + time.Duration(run.nodes)*30*time.Millisecond
			offer(fleet, offered, span)
			admin := server.Client()
			require.NoError(b, admin.ConfigResetStat(b.Context()).Err())
			admitted := offer(fleet, offered, span)

			info := admin.InfoMap(b.Context(), "all")
			commands, err := strconv.ParseFloat(info.Item("Stats", "total_commands_processed"), 64)
			require.NoError(b, err)
			var scripts, micros float64
			_, err = fmt.Sscanf(info.Item("Commandstats", "cmdstat_evalsha"), "calls=%f,usec=%f", &scripts, &micros)
			require.NoError(b, err)
			b.ReportMetric(100*float64(admitted)/span.Seconds()/float64(min(run.quota, offered)), "%admitted")
			b.ReportMetric(scripts/span.Seconds(), "scripts/s")
			b.ReportMetric(commands/span.Seconds(), "commands/s")
			b.ReportMetric(micros/scripts, "µs/script")
		})
	}
}

// BenchmarkOutage offers twice the quota to ten new nodes, and reports the share of
// the quota admitted in each phase and the longest call.
func BenchmarkOutage(b *testing.B) {
	const quota, span = 1000, 3 * time.Second
	for _, c := range []contender{leased, exact} {
		b.Run(c.name, func(b *testing.B) {
			server := redistest.Start(b)
			var mu sync.Mutex
			var longest time.Duration
			fleet := make([]node, 10)
			for i := range fleet {
				decide := c.join(b, server.Client(), quota)
				fleet[i] = func(key string) bool {
					start := time.Now()
					admitted := decide(key)
					mu.Lock()
					defer mu.Unlock()
					longest = max(longest, time.Since(start))
					return admitted
				}
			}
			for _, phase := range []struct {
				name  string
				begin func()
			}{{"1-start", func() {}}, {"2-frozen", server.Freeze}, {"3-restarted", server.Restart}} {
				phase.begin()
				b.ReportMetric(100*float64(offer(fleet, 2*quota, span))/span.Seconds()/quota, "%"+phase.name)
			}
			b.ReportMetric(longest.Seconds()*1000, "longest-ms")
		})
	}
}

func offer(fleet []node, perSecond float64, span time.Duration) int64 {
	var admitted atomic.Int64
	var calls sync.WaitGroup
	start := time.Now()
	for at := time.Duration(0); at < span; at += time.Duration(rand.ExpFloat64() / perSecond * 1e9) {
		time.Sleep(at - time.Since(start))
		decide := fleet[0]
		if len(fleet) > 1 && rand.IntN(10) == 0 {
			decide = fleet[1+rand.IntN(len(fleet)-1)]
		}
		calls.Go(func() {
			if decide("key") {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	return admitted.Load()
}
