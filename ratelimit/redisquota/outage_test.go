package redisquota_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/ratelimit/redisquota"
)

func TestABucketThatRedisLosesIsNotRefilled(t *testing.T) {
	for name, lose := range map[string]func(*redistest.Server){
		"evicted":  (*redistest.Server).Evict,
		"restored": (*redistest.Server).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, server *redistest.Server, exact bool) {
				c := redisquota.Config{Rate: hourly, Burst: 100, Exact: exact, Timeout: patience}
				early, late := newQuota(t, server.Client(), c), newQuota(t, server.Client(), c)
				require.NoError(t, call(early, weir.Request{Cost: 10}))
				server.Do("save")
				require.NoError(t, call(early, weir.Request{Cost: 10}))
				require.NoError(t, call(late, weir.Request{Cost: 50}))

				lose(server)
				require.NoError(t, call(early, weir.Request{}))
				require.Equal(t, 30, drain(late, ""))
				require.Zero(t, drain(early, ""))
			})
		})
	}
}

func TestANodeThatCannotKnowWarnsOfEviction(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	warning := func(rate float64) error {
		q := newQuota(t, server.Client(), redisquota.Config{Rate: rate, Burst: 100, PerKey: true, Timeout: patience})
		require.NoError(t, call(q, weir.Request{}))
		require.Equal(t, q.Err() != nil, reading(q, "redis_evicting") == 1)
		require.Zero(t, reading(q, "redis_failing"))
		return q.Err()
	}
	server.Do("config", "set", "maxmemory-policy", "volatile-lru")
	require.NoError(t, warning(hourly), "nothing has been evicted")
	server.Evict()
	require.ErrorIs(t, warning(hourly), redisquota.ErrEvicting)
	require.NoError(t, warning(1000), "it refills at once anyway")
	server.Do("config", "set", "maxmemory-policy", "noeviction")
	require.NoError(t, warning(hourly))
}

func TestEarlierAndPresentNodesShareOneQuota(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	spendEarlier := func(seq, cost float64) {
		var request bytes.Buffer
		require.NoError(t, binary.Write(&request, binary.LittleEndian, []float64{seq, hourly, 100, 1, 1, 1, 0, 0, 0, 0, cost}))
		runEarlierScript(t, server, "quota", "old", request.String())
	}
	q := newQuota(t, server.Client(), redisquota.Config{Rate: hourly, Burst: 100, Timeout: patience})
	spendEarlier(1, 30)
	require.NoError(t, call(q, weir.Request{Cost: 10}))
	spendEarlier(2, 20)
	require.Equal(t, 40, drain(q, ""))
}

// This test counts goroutines, so it does not run beside others.
func TestAFloodOfKeysOnAFrozenRedisGetsTheFallback(t *testing.T) {
	const keys, callers = 20_000, 200
	for _, maxKeys := range []int{0, 1000} {
		server := redistest.Start(t)
		q := newQuota(t, server.Client(), redisquota.Config{Rate: hourly, Burst: 100, PerKey: true, MaxKeys: maxKeys})
		server.Freeze()
		before := runtime.NumGoroutine()
		var flood sync.WaitGroup
		for caller := range callers {
			flood.Go(func() {
				for key := caller; key < keys; key += callers {
					assert.NoError(t, call(q, weir.Request{Key: strconv.Itoa(key), NoWait: key%7 == 0}))
				}
			})
		}
		flood.Wait()
		require.Less(t, runtime.NumGoroutine()-before, 1000+20*runtime.GOMAXPROCS(0))
		if maxKeys == 0 {
			requireRefusal(t, weir.OverQuota, call(q, weir.Request{Key: "5000"}))
		}

		c := q.Config()
		c.Timeout = patience
		require.NoError(t, q.Update(c))
		server.Thaw()
		key := 0
		eventually(t, "the first call of a key that was on the fallback goes to Redis", func() bool {
			key++
			return call(q, weir.Request{Key: strconv.Itoa(keys - key), Cost: 50}) == nil
		})
		require.Less(t, key, keys)
	}
}

func TestAFailureClearsWithNoMoreCalls(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*redistest.Server) }{
		"paused":    {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
		"restarted": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"out of memory": {
			func(s *redistest.Server) { s.Do("config", "set", "maxmemory", 1) },
			func(s *redistest.Server) { s.Do("config", "set", "maxmemory", 0) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			stock := newStock(t, server.Client(), redisquota.StockConfig{Timeout: 40 * time.Millisecond, Durable: true})
			require.NoError(t, stock.Open(t.Context(), 10))
			server.Do("save")
			gates := []interface {
				weir.Gate
				weir.Reporter
			}{
				stock,
				newQuota(t, server.Client(), redisquota.Config{Rate: 1000}),
				newQuota(t, server.Client(), redisquota.Config{Rate: hourly, PerKey: true, Exact: true}),
			}
			outage.begin(server)
			for _, g := range gates {
				_ = call(g, weir.Request{})
				require.InDelta(t, 1, reading(g, "redis_failing"), 0)
			}
			outage.end(server)
			for _, g := range gates {
				eventually(t, "the failure clears", func() bool { return reading(g, "redis_failing") == 0 })
			}
		})
	}
}

func TestAClusterMasterThatHangsIsLeftBehind(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	master := cluster.Holder(stockKey)
	replica := cluster.AddReplica(master)
	var stuck, healthy []string
	for i := 0; len(stuck) < 2 || len(healthy) < 1; i++ {
		if key := "{" + strconv.Itoa(i) + "}"; cluster.Holder(key) == master {
			stuck = append(stuck, key)
		} else {
			healthy = append(healthy, key)
		}
	}
	client := cluster.PatientClient()
	q := newQuota(t, client, redisquota.Config{Rate: hourly, Burst: 100, PerKey: true, Exact: true, Timeout: time.Second})
	stock := newStock(t, client, redisquota.StockConfig{Durable: true})
	require.NoError(t, stock.Open(t.Context(), 10))
	require.NoError(t, call(q, weir.Request{Key: stuck[0], Cost: 10}))
	replica.CatchUp(master)

	master.Freeze()
	var flood sync.WaitGroup
	for i := range 2000 { // more than there are couriers
		flood.Go(func() { assert.NoError(t, call(q, weir.Request{Key: stuck[1] + strconv.Itoa(i)})) })
	}
	flood.Wait()
	require.Equal(t, 100, drain(q, healthy[0]), "the other masters still count")

	replica.Do("cluster", "failover", "takeover")
	start := time.Now()
	eventually(t, "the quota is back", func() bool { return call(q, weir.Request{Key: stuck[0], Cost: 90}) == nil })
	require.Equal(t, 10, drain(stock, ""))
	t.Logf("back %v after the takeover", time.Since(start))
}
