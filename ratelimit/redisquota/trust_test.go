package redisquota_test

import (
	"os"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/ratelimit/redisquota"
)

const stockKey = "weir:1:stock:test"

// stockOn returns a new node, which knows only what Redis tells it.
func stockOn(t *testing.T, server *redistest.Server) *redisquota.Stock {
	return newStock(t, server.Client(), redisquota.StockConfig{})
}

func requireStopped(t *testing.T, s *redisquota.Stock) {
	t.Helper()
	requireRefusal(t, weir.Unavailable, call(s, weir.Request{}))
	require.ErrorIs(t, s.Err(), redisquota.ErrNoStock)
}

// runEarlierScript runs a script as commit 32ffb4e had it.
func runEarlierScript(t *testing.T, server *redistest.Server, kind string, args ...any) *redis.Cmd {
	source, err := os.ReadFile("testdata/" + kind + "-32ffb4e.lua")
	require.NoError(t, err)
	return server.Do(append([]any{"eval", source, 1, "weir:1:" + kind + ":test"}, args...)...)
}

// eachOpening runs a test with a stock of 100 opened by this code, and by 32ffb4e.
func eachOpening(t *testing.T, test func(t *testing.T, open func(*redistest.Server))) {
	t.Parallel()
	t.Run("opened now", func(t *testing.T) {
		t.Parallel()
		test(t, func(s *redistest.Server) { require.NoError(t, stockOn(t, s).Open(t.Context(), 100)) })
	})
	t.Run("opened earlier", func(t *testing.T) {
		t.Parallel()
		test(t, func(s *redistest.Server) { runEarlierScript(t, s, "stock", "open", "old", 0, "sale", 100) })
	})
}

func TestAnOlderCountThatAResyncBringsBackIsNotSold(t *testing.T) {
	eachOpening(t, func(t *testing.T, open func(*redistest.Server)) {
		a, b := redistest.Start(t), redistest.Start(t)
		open(a)
		b.Follow(a)
		b.Promote()
		require.Equal(t, 100, drain(stockOn(t, a), ""))
		requireStopped(t, stockOn(t, b))

		a.Follow(b)
		requireStopped(t, stockOn(t, b))
		a.Promote()
		requireStopped(t, stockOn(t, a))

		a.Do("config", "set", "repl-backlog-ttl", 1)
		eventually(t, "Redis forgets that it was promoted", func() bool { return a.Replication("second_repl_offset") == "-1" })
		requireStopped(t, stockOn(t, a))
	})
}

func TestAStockSellsOnWhileReplicasComeAndGo(t *testing.T) {
	eachOpening(t, func(t *testing.T, open func(*redistest.Server)) {
		a, b := redistest.Start(t), redistest.Start(t)
		a.Follow(b) // so it is a server with a past
		a.Promote()
		open(a)
		require.NoError(t, call(stockOn(t, a), weir.Request{Cost: 10}))

		a.Do("config", "set", "repl-backlog-ttl", 1)
		eventually(t, "the backlog is freed", func() bool { return a.Replication("repl_backlog_active") == "0" })
		require.NoError(t, call(stockOn(t, a), weir.Request{Cost: 10}))
		b.Follow(a)
		require.Equal(t, 80, drain(stockOn(t, a), ""))
	})
}

func TestEarlierAndPresentNodesSellOneStock(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	runEarlierScript(t, server, "stock", "open", "old", 0, "sale", 100)
	runEarlierScript(t, server, "stock", "sell", "old", 0, "", 0, 1, 30)
	s := stockOn(t, server)
	require.ErrorIs(t, s.Open(t.Context(), 100), redisquota.ErrOpen)
	require.NoError(t, call(s, weir.Request{Cost: 10}))
	reply := runEarlierScript(t, server, "stock", "sell", "old", 0, "sale", 5, 2, 25, 41)
	require.Equal(t, []any{"sale", "40", "yn"}, reply.Val())
	require.Equal(t, 40, drain(s, ""))
}

func TestAStockSellsOnAfterAFailoverThatLostNothing(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	b.Follow(a)
	require.NoError(t, stockOn(t, a).Open(t.Context(), 100))
	require.NoError(t, call(stockOn(t, a), weir.Request{Cost: 10}))
	b.TakeOver(a)
	require.NoError(t, call(stockOn(t, b), weir.Request{Cost: 10}))
	a.TakeOver(b)
	require.ErrorIs(t, stockOn(t, a).Open(t.Context(), 100), redisquota.ErrOpen)
	require.Equal(t, 80, drain(stockOn(t, a), ""))
}

func TestAStockFollowsItsSlotAroundACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	home, away := cluster.Holder(stockKey), cluster.Nodes[0]
	if away == home {
		away = cluster.Nodes[1]
	}
	replica := cluster.AddReplica(home)
	s := newStock(t, cluster.Client(), redisquota.StockConfig{})
	require.NoError(t, s.Open(t.Context(), 100))
	var older any
	for _, move := range [][2]*redistest.Server{{home, away}, {away, home}, {home, away}, {away, home}} {
		older = move[0].Do("dump", stockKey).Val()
		cluster.MoveSlot(stockKey, move[0], move[1])
		require.NoError(t, call(s, weir.Request{Cost: 10}))
	}
	requireLeft(t, 60, s)

	latest := home.Do("dump", stockKey).Val()
	home.Do("restore", stockKey, 0, older, "replace")
	requireStopped(t, newStock(t, cluster.Client(), redisquota.StockConfig{})) // a copy is vouched for once
	home.Do("restore", stockKey, 0, latest, "replace")

	replica.TakeOver(home)
	require.Equal(t, 60, drain(s, ""))
}

func TestResumeSellsOnAndKeepsRefunds(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := stockOn(t, server)
	require.ErrorContains(t, s.Resume(t.Context()), "only Open")
	require.NoError(t, s.Open(t.Context(), 10))
	permit, err := s.Acquire(t.Context(), weir.Request{Cost: 3})
	require.NoError(t, err)
	require.NoError(t, call(s, weir.Request{Cost: 2}))
	server.Do("save")
	server.Restart()
	permit.Done(weir.Unused)
	requireStopped(t, s)
	require.ErrorContains(t, s.Err(), "Resume")

	require.NoError(t, stockOn(t, server).Resume(t.Context()))
	require.Equal(t, 8, drain(s, ""))
}

func TestANodeThatMissesOneOfItsSalesStopsTheFleet(t *testing.T) {
	t.Parallel()
	server, durable := redistest.Start(t), redisquota.StockConfig{Durable: true}
	s := newStock(t, server.Client(), durable)
	require.NoError(t, s.Open(t.Context(), 10))
	server.Do("save")
	require.NoError(t, call(s, weir.Request{Cost: 8}))
	server.Restart()

	requireStopped(t, s)
	requireStopped(t, newStock(t, server.Client(), durable))
	require.ErrorIs(t, s.Resume(t.Context()), redisquota.ErrNoStock)
	require.NoError(t, s.Open(t.Context(), 2))
	require.Equal(t, 2, drain(s, ""))
}

func TestAnACLWithoutINFOIsExplained(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("acl", "setuser", "shop", "on", ">secret", "~*", "+@all", "-@dangerous")
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "shop", Password: "secret"})
	defer client.Close()
	require.Equal(t, 5, drain(newQuota(t, client, redisquota.Config{Rate: hourly, Burst: 5, Timeout: patience}), ""))

	s := newStock(t, client, redisquota.StockConfig{})
	require.ErrorContains(t, s.Open(t.Context(), 10), "ACL SETUSER <user> +info")
	durable := newStock(t, client, redisquota.StockConfig{Durable: true})
	require.NoError(t, durable.Open(t.Context(), 3))
	require.Equal(t, 3, drain(durable, ""))

	server.Do("del", stockKey)
	server.Do("acl", "setuser", "shop", "+info")
	require.NoError(t, s.Open(t.Context(), 10))
	require.Equal(t, 10, drain(s, ""))
}
