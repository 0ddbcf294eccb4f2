package redisquota_test

import (
	"context"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/ratelimit/redisquota"
)

// hourly is a rate at which nothing refills during a test.
const hourly = 1.0 / 3600

func eachMode(t *testing.T, test func(t *testing.T, server *redistest.Server, exact bool)) {
	t.Parallel()
	for name, exact := range map[string]bool{"leased": false, "exact": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, redistest.Start(t), exact)
		})
	}
}

func TestNodesDrawOnOneBurst(t *testing.T) {
	eachMode(t, func(t *testing.T, server *redistest.Server, exact bool) {
		c := redisquota.Config{Rate: hourly, Burst: 20, Exact: exact, Timeout: patience}
		a, b := newQuota(t, server.Client(), c), newQuota(t, server.Client(), c)
		require.NoError(t, call(a, weir.Request{Cost: 12}))
		require.Zero(t, requireRefusal(t, weir.OverQuota, call(b, weir.Request{Cost: 21})))
		require.Equal(t, 8, drain(b, ""))
		retry := requireRefusal(t, weir.OverQuota, call(a, weir.Request{Cost: 2}))
		require.InDelta(t, 2, retry.Hours(), 0.02)

		s := b.Stats()
		require.Equal(t, []uint64{8, 8, 2}, []uint64{s.Admitted, s.Completed[weir.Success], s.Rejected})
		require.Positive(t, server.Client().TTL(t.Context(), "weir:1:quota:test").Val())
	})
}

func TestAScriptSentTwiceChargesAndRefundsOnce(t *testing.T) {
	eachMode(t, func(t *testing.T, server *redistest.Server, exact bool) {
		proxy := newCutter(t, server.Addr)
		q := newQuota(t, proxy.client(t), redisquota.Config{Rate: hourly, Burst: 20, Exact: exact, Timeout: patience})
		require.NoError(t, call(q, weir.Request{Cost: 10}))

		proxy.cuts.Store(2)
		permit, err := q.Acquire(t.Context(), weir.Request{Cost: 3})
		require.NoError(t, err)
		require.Negative(t, proxy.cuts.Swap(2))
		permit.Done(weir.Unused)
		permit.Done(weir.Unused)
		require.Equal(t, 10, drain(q, ""))
	})
}

func TestCallsAreAnsweredWhileRedisHangs(t *testing.T) {
	eachMode(t, func(t *testing.T, server *redistest.Server, exact bool) {
		server.Freeze()
		// This client would wait for ever, so only the quota's bound can end a call.
		client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: -1})
		defer client.Close()
		q := newQuota(t, client, redisquota.Config{Rate: 1000, Fallback: 200, Exact: exact})
		load{q: 1000}.settle(t, "the fallback", func(_ load, total float64) bool { return near(total, 200, 0.05) })
		require.Error(t, q.Err())
		require.InDelta(t, 1, reading(q, "redis_requests"), 0)

		server.Thaw()
		load{q: 2000}.settle(t, "sharing", func(_ load, total float64) bool { return near(total, 1000, 0.05) })
		eventually(t, "the error clears", func() bool { return call(q, weir.Request{}) == nil && q.Err() == nil })
	})
}

func TestSharesFollowDemandAsNodesComeAndGo(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	join := func() *redisquota.Quota { return newQuota(t, server.Client(), redisquota.Config{Rate: 1000}) }
	hot := join()
	fleet := load{hot: 1800, join(): 100, join(): 100}
	fleet.settle(t, "one hot node", func(each load, total float64) bool { return near(total, 1000, 0.05) && near(each[hot], 900, 0.05) })

	delete(fleet, hot)
	fleet.settle(t, "under quota", func(_ load, total float64) bool { return total > 195 })

	fresh := join()
	fleet[fresh] = 1800
	fleet.settle(t, "a new hot node", func(each load, total float64) bool { return near(total, 1000, 0.05) && near(each[fresh], 900, 0.05) })
	require.Less(t, reading(fresh, "redis_requests"), float64(fresh.Stats().Admitted)/10)
}

func TestTheFleetKeepsItsSharesThroughAnOutage(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]struct{ begin, end func(*redistest.Server) }{
		"frozen":    {(*redistest.Server).Freeze, (*redistest.Server).Thaw},
		"restarted": {(*redistest.Server).Kill, (*redistest.Server).Restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, c := redistest.Start(t), redisquota.Config{Rate: 1000}
			a, b := newQuota(t, server.Client(), c), newQuota(t, server.Client(), c)
			skewed := func(each load, total float64) bool { return near(total, 1000, 0.05) && near(each[a], 750, 0.15) }
			load{a: 1500, b: 500}.settle(t, "before", skewed)

			outage.begin(server)
			load{a: 1500, b: 500}.offer(200 * time.Millisecond)
			even := load{a: 1500, b: 1500}
			even.settle(t, "during", skewed)

			outage.end(server)
			_, total := even.offer(2 * time.Second)
			require.Less(t, total, 1100.0)
			even.settle(t, "after", func(each load, total float64) bool { return near(total, 1000, 0.05) && near(each[a], 500, 0.1) })
		})
	}
}

func TestKeysHaveTheirOwnQuotasOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	c := redisquota.Config{Rate: hourly, Burst: 3, PerKey: true, Timeout: patience}
	a, b := newQuota(t, cluster.Client(), c), newQuota(t, cluster.Client(), c)
	keys := []string{"", "{", "}{", "{a}", "{a}b", "a:b", "a\r\nb", "\xff"}
	for i := range 20 {
		keys = append(keys, strconv.Itoa(i))
	}
	for _, key := range keys {
		require.NoError(t, call(a, weir.Request{Key: key}))
		require.Equal(t, 2, drain(b, key), "key %q", key)
	}
	for _, node := range cluster.Nodes {
		require.Positive(t, node.Client().DBSize(t.Context()).Val())
	}

	stock := newStock(t, cluster.Client(), redisquota.StockConfig{})
	require.NoError(t, stock.Open(t.Context(), 5))
	require.Equal(t, 5, drain(stock, ""))
}

func TestAQuietKeyIsAsExactAcrossNodesAsOnOne(t *testing.T) {
	t.Parallel()
	server, spread := redistest.Start(t), load{}
	for range 10 {
		spread[newQuota(t, server.Client(), redisquota.Config{Rate: 20, Timeout: patience})] = 4
	}
	spread.offer(500 * time.Millisecond)
	spread.settle(t, "twice the quota", func(_ load, total float64) bool { return near(total, 20, 0.2) })
}

func TestACallThatCannotWaitGoesOnCredit(t *testing.T) {
	t.Parallel()
	server, c := redistest.Start(t), redisquota.Config{Rate: hourly, Burst: 5, Timeout: patience}
	q := newQuota(t, server.Client(), c)
	server.Freeze()
	require.NoError(t, call(q, weir.Request{NoWait: true}))
	server.Thaw()
	eventually(t, "the charge reaches Redis", q.Idle)
	require.Equal(t, 4, drain(newQuota(t, server.Client(), c), ""))
}

func TestACallerThatGivesUpIsNotCharged(t *testing.T) {
	eachMode(t, func(t *testing.T, server *redistest.Server, exact bool) {
		q := newQuota(t, server.Client(), redisquota.Config{Rate: hourly, Burst: 5, Exact: exact, Timeout: patience})
		server.Freeze()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := q.Acquire(ctx, weir.Request{Cost: 2})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		server.Thaw()
		eventually(t, "the refund reaches Redis", q.Idle)
		require.Equal(t, 5, drain(q, ""))
	})
}

func TestAQuotaCanBeSwitchedOffAndClosed(t *testing.T) {
	t.Parallel()
	q := newQuota(t, redistest.Start(t).Client(), redisquota.Config{Rate: hourly, Timeout: patience})
	require.Equal(t, 1, drain(q, ""))
	c := q.Config()
	c.Disabled = true
	require.NoError(t, q.Update(c))
	require.NoError(t, call(q, weir.Request{Cost: 1000}))
	c.Disabled = false
	require.NoError(t, q.Update(c))
	require.Zero(t, drain(q, ""))

	c.Name = "other"
	require.ErrorContains(t, q.Update(c), "Name")
	require.NoError(t, q.Close())
	requireRefusal(t, weir.Unavailable, call(q, weir.Request{}))
}

func TestBadSettingsAreNamed(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testkit.FreeAddr(t)})
	defer client.Close()
	for want, c := range map[string]redisquota.Config{
		`Name is ""`:    {Rate: 1},
		`Name is "a:b"`: {Name: "a:b", Rate: 1},
		"Rate is 0":     {Name: "a"},
		"Rate is NaN":   {Name: "a", Rate: math.NaN()},
		"Burst":         {Name: "a", Rate: 1, Burst: -1},
		"Fallback":      {Name: "a", Rate: 1, Fallback: 2},
		"Timeout":       {Name: "a", Rate: 1, Timeout: 50},
	} {
		_, err := redisquota.New(client, c)
		require.ErrorContains(t, err, want)
	}
	_, err := redisquota.New(nil, redisquota.Config{Name: "a", Rate: 1})
	require.ErrorContains(t, err, "client")
}
