package redisquota_test

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
	"github.com/weir/weir/ratelimit/redisquota"
)

func newStock(t *testing.T, client redis.UniversalClient, c redisquota.StockConfig) *redisquota.Stock {
	t.Helper()
	c.Name, c.Timeout = "test", cmp.Or(c.Timeout, patience)
	s, err := redisquota.NewStock(client, c)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func requireLeft(t *testing.T, want int, s *redisquota.Stock) {
	t.Helper()
	eventually(t, "Redis is told everything", s.Idle)
	left, err := s.Left(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, left)
}

func TestAFleetSellsExactlyTheStock(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	admin := newStock(t, server.Client(), redisquota.StockConfig{})
	requireRefusal(t, weir.Unavailable, call(admin, weir.Request{}))
	require.ErrorIs(t, admin.Add(t.Context(), 1), redisquota.ErrNoStock)
	require.NoError(t, admin.Open(t.Context(), 400))
	require.ErrorIs(t, admin.Open(t.Context(), 999), redisquota.ErrOpen)
	require.NoError(t, admin.Add(t.Context(), 100))

	var sold atomic.Int64
	var buyers sync.WaitGroup
	for range 3 {
		node := newStock(t, server.Client(), redisquota.StockConfig{})
		for range 10 {
			buyers.Go(func() { sold.Add(int64(drain(node, ""))) })
		}
	}
	buyers.Wait()
	require.EqualValues(t, 500, sold.Load())
	requireRefusal(t, weir.SoldOut, call(admin, weir.Request{}))
}

func TestACallerThatGaveUpIsCounted(t *testing.T) {
	t.Parallel()
	stock := newStock(t, redistest.Start(t).Client(), redisquota.StockConfig{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := stock.Acquire(ctx, weir.Request{})
	require.ErrorIs(t, err, context.Canceled)
	require.EqualValues(t, 1, stock.Stats().RejectedBy[weir.Deadline][weir.Normal.Rank()])
}

func TestLostRepliesNeitherSellNorRefundTwice(t *testing.T) {
	t.Parallel()
	const moreThanTheClientRetries = 6
	proxy := newCutter(t, redistest.Start(t).Addr)
	s := newStock(t, proxy.client(t), redisquota.StockConfig{})
	require.NoError(t, s.Open(t.Context(), 10))
	proxy.cuts.Store(2)
	require.NoError(t, s.Add(t.Context(), 10))

	proxy.cuts.Store(moreThanTheClientRetries)
	permit, err := s.Acquire(t.Context(), weir.Request{Cost: 3})
	require.NoError(t, err)
	requireLeft(t, 17, s)

	proxy.cuts.Store(moreThanTheClientRetries)
	permit.Done(weir.Unused)
	requireLeft(t, 20, s)
}

func TestAFrozenRedisRefusesAndLosesNoUnits(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStock(t, server.Client(), redisquota.StockConfig{Timeout: 40 * time.Millisecond})
	require.NoError(t, s.Open(t.Context(), 10))
	server.Freeze()
	for range 100 {
		requireRefusal(t, weir.Unavailable, call(s, weir.Request{}))
	}
	server.Thaw()
	requireLeft(t, 10, s)
	eventually(t, "selling resumes", func() bool { return call(s, weir.Request{}) == nil })
}

func TestACountThatRedisMayHaveLostIsNotSold(t *testing.T) {
	t.Parallel()
	for _, snapshot := range []bool{false, true} {
		server := redistest.Start(t)
		s := newStock(t, server.Client(), redisquota.StockConfig{})
		require.NoError(t, s.Open(t.Context(), 10))
		if snapshot {
			require.NoError(t, server.Client().Save(t.Context()).Err())
		}
		permit, err := s.Acquire(t.Context(), weir.Request{Cost: 8})
		require.NoError(t, err)

		server.Restart()
		requireRefusal(t, weir.Unavailable, call(s, weir.Request{}))
		require.ErrorIs(t, s.Err(), redisquota.ErrNoStock)
		require.NoError(t, s.Open(t.Context(), 2))
		permit.Done(weir.Unused)
		require.Equal(t, 2, drain(s, ""), "a refund belongs to the earlier count")
	}
}

func TestADurableStockOutlivesARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := newStock(t, server.Client(), redisquota.StockConfig{Durable: true})
	require.NoError(t, s.Open(t.Context(), 10))
	require.NoError(t, call(s, weir.Request{Cost: 8}))
	require.NoError(t, server.Client().Save(t.Context()).Err())
	server.Restart()
	require.Equal(t, 2, drain(s, ""))
}
