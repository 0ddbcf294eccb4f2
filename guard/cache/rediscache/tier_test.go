package rediscache_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/guard/cache/rediscache"
	"github.com/weir/weir/internal/testkit/redistest"
)

// patience is long enough that a busy machine is not taken for a failure.
const patience = 8 * time.Second

type (
	cacheConfig = cache.Config[string, int]
	tierConfig  = rediscache.Config[string, int]
)

// An origin answers with the number of the load.
type origin struct {
	loads  atomic.Int64
	during func(n int) error
}

func (o *origin) load(context.Context, string) (int, error) {
	n := int(o.loads.Add(1))
	if o.during != nil {
		return n, o.during(n)
	}
	return n, nil
}

type node struct {
	*cache.Cache[string, int]
	tier *rediscache.Tier[string, int]
	t    *testing.T
}

func (o *origin) node(t *testing.T, client redis.UniversalClient, options ...func(*cacheConfig, *tierConfig)) node {
	cc, tc := cacheConfig{TTL: time.Hour, Load: o.load}, tierConfig{Name: "test", Timeout: patience, LockTTL: time.Minute}
	for _, option := range options {
		option(&cc, &tc)
	}
	tier, err := rediscache.New(client, tc)
	require.NoError(t, err)
	cc.Shared = tier
	c, err := cache.New(cc)
	require.NoError(t, err)
	return node{c, tier, t}
}

func (n node) gets(key string, want int) {
	n.t.Helper()
	value, err := n.Get(n.t.Context(), key)
	if assert.NoError(n.t, err) {
		assert.Equal(n.t, want, value)
	}
}

// stall makes the first load wait. It returns once n has started that load, with
// a function that lets the load end and waits for n's answer.
func (o *origin) stall(n node, key string) (finish func()) {
	started, release := make(chan struct{}), make(chan struct{})
	o.during = func(load int) error {
		if load == 1 {
			close(started)
			<-release
		}
		return nil
	}
	var wg sync.WaitGroup
	wg.Go(func() { n.gets(key, 1) })
	<-started
	return func() { close(release); wg.Wait() }
}

func TestFleetLoadsAHotKeyOnce(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	o := origin{during: func(int) error { time.Sleep(100 * time.Millisecond); return nil }}
	nodes := []node{o.node(t, server.Client()), o.node(t, server.Client()), o.node(t, server.Client())}
	var wg sync.WaitGroup
	for i := range 10_000 {
		wg.Go(func() { nodes[i%3].gets("hot", 1) })
	}
	wg.Wait()
	assert.EqualValues(t, 1, o.loads.Load())
}

func TestAnyKeyWorksOnACluster(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t)
	var o origin
	a, b := o.node(t, cluster.Client()), o.node(t, cluster.Client())
	long := strings.Repeat("k", 1<<20)
	for i, key := range []string{"", "a", "{a}", "}{", "a b\r\n\x00\xff", "*", long, long + "2"} {
		a.gets(key, i+1)
		b.gets(key, i+1)
		require.NoError(t, a.Invalidate(key))
	}
}

func TestLockOutlastsASlowLoadButNotADeadNode(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var o origin
	shortLock := func(_ *cacheConfig, c *tierConfig) { c.LockTTL = time.Second }
	doomed := server.Client()
	defer o.stall(o.node(t, doomed, shortLock), "key")()

	other := o.node(t, server.Client())
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	_, err := other.Get(ctx, "key")
	require.ErrorIs(t, err, context.DeadlineExceeded)

	require.NoError(t, doomed.Close())
	start := time.Now()
	other.gets("key", 2)
	t.Logf("took over after %v", time.Since(start))
}

func TestFailedLoadReleasesTheLock(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	o := origin{during: func(n int) error { return []error{errors.New("down"), nil, nil}[n-1] }}
	_, err := o.node(t, client).Get(t.Context(), "key")
	require.ErrorContains(t, err, "down")
	o.during = func(int) error { panic("boom") }
	_, err = o.node(t, client).Get(t.Context(), "key")
	require.ErrorContains(t, err, "boom")
	o.during = nil
	o.node(t, client).gets("key", 3)
}

func TestInvalidateBarsAnotherNodesLoad(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	var o origin
	a, b := o.node(t, client), o.node(t, client)
	finish := o.stall(a, "key")
	require.NoError(t, b.Invalidate("key"))
	finish()
	a.gets("key", 2)
	b.gets("key", 2)
}

func TestLocalTTLBoundsHowLateAnInvalidationIsSeen(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	var o origin
	a := o.node(t, client)
	b := o.node(t, client, func(c *cacheConfig, _ *tierConfig) { c.LocalTTL = 50 * time.Millisecond })
	b.gets("key", 1)
	time.Sleep(50 * time.Millisecond)
	b.gets("key", 1) // from Redis, not the origin
	require.NoError(t, a.Invalidate("key"))
	time.Sleep(50 * time.Millisecond)
	b.gets("key", 2)
}

// backdate makes a stored record older.
func backdate(t *testing.T, client *redis.Client, key string, by time.Duration) {
	require.NoError(t, client.HIncrBy(t.Context(), "weir:1:cache:test:"+key, "loaded", -by.Milliseconds()).Err())
}

func TestOthersUseTheOldValueDuringARefresh(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	earlier := origin{}
	earlier.loads.Store(99)
	earlier.node(t, client).gets("key", 100)
	backdate(t, client, "key", 50*time.Minute)

	var o origin
	finish := o.stall(o.node(t, client), "key")
	o.node(t, client).gets("key", 100)
	finish()
	o.node(t, client).gets("key", 1)
}

func TestColdNodeGetsAStaleValueWhileTheOriginIsDown(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	stale := func(c *cacheConfig, _ *tierConfig) { c.MaxStale = 2 * time.Hour }
	var o origin
	o.node(t, client, stale).gets("key", 1)
	backdate(t, client, "key", 2*time.Hour)

	o.during = func(int) error { return errors.New("down") }
	item, err := o.node(t, client, stale).Lookup(t.Context(), "key")
	require.NoError(t, err)
	assert.True(t, item.Stale)
	assert.Equal(t, 1, item.Value)
	assert.GreaterOrEqual(t, item.Age, 2*time.Hour)
}

func TestAbsenceIsShared(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	o := origin{during: func(int) error { return cache.ErrNotFound }}
	for range 2 {
		_, err := o.node(t, client, func(c *cacheConfig, _ *tierConfig) { c.NegativeTTL = time.Hour }).Get(t.Context(), "key")
		require.ErrorIs(t, err, cache.ErrNotFound)
	}
	assert.EqualValues(t, 1, o.loads.Load())
}

func TestFrozenRedisIsWorkedAround(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var o origin
	o.node(t, server.Client()).gets("changed", 1)
	n := o.node(t, server.Client(), func(_ *cacheConfig, c *tierConfig) {
		c.Timeout, c.Breaker = 200*time.Millisecond, breaker.Config{MinCalls: 1, OpenFor: time.Hour}
	})

	server.Freeze()
	n.gets("hot", 2)
	for range 1000 {
		n.gets("hot", 2)
	}
	for i := range 100 {
		n.gets(fmt.Sprint(i), 3+i)
	}
	assert.EqualValues(t, 1, n.tier.Stats().Admitted, "only the first miss waits for Redis, and no hit does")
	require.ErrorIs(t, n.Invalidate("hot"), context.DeadlineExceeded)
	n.gets("hot", 103)
}

// dropDeletes loses every DEL on its way to Redis.
type dropDeletes struct{ redis.UniversalClient }

func (dropDeletes) Do(context.Context, ...any) *redis.Cmd {
	return redis.NewCmdResult(nil, errors.New("connection reset"))
}

func TestNodeDoesNotReadBackWhatItFailedToInvalidate(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	var o origin
	n := o.node(t, dropDeletes{client})
	n.gets("key", 1)
	require.ErrorContains(t, n.Invalidate("key"), "connection reset")
	n.gets("key", 2)
	o.node(t, client).gets("key", 2)
}

func TestSharingResumesAfterARestart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	var o origin
	n := o.node(t, server.Client(), func(_ *cacheConfig, c *tierConfig) {
		c.Timeout, c.Breaker = 200*time.Millisecond, breaker.Config{MinCalls: 1, OpenFor: 10 * time.Millisecond}
	})
	server.Kill()
	n.gets("key", 1)
	server.Restart()
	client := server.Client()
	require.Eventually(t, func() bool {
		key := fmt.Sprint(o.loads.Load())
		_, err := n.Get(t.Context(), key)
		return err == nil && client.HExists(t.Context(), "weir:1:cache:test:"+key, "value").Val()
	}, patience, 10*time.Millisecond)
}

func TestStoredFormat(t *testing.T) {
	t.Parallel()
	ctx, client := t.Context(), redistest.Start(t).Client()
	const key = "weir:1:cache:test:key"
	var o origin
	o.node(t, client).gets("key", 1)
	assert.ElementsMatch(t, []string{"value", "absent", "began", "loaded", "refresh", "stale", "drop", "owner", "locked", "lease"},
		slices.Collect(maps.Keys(client.HGetAll(ctx, key).Val())))
	assert.InDelta(t, 57, client.TTL(ctx, key).Val().Minutes(), 3.5)

	now := time.Now().UnixMilli()
	require.NoError(t, client.HSet(ctx, key+"2", "value", "42", "absent", 0, "began", now, "loaded", now,
		"refresh", 48_000, "stale", 60_000, "drop", 60_000).Err())
	o.node(t, client).gets("key2", 42)
}

func TestDamagedRecordIsReplaced(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	var o origin
	o.node(t, client).gets("key", 1)
	for i, field := range []string{"value", "loaded", "drop"} {
		require.NoError(t, client.HSet(t.Context(), "weir:1:cache:test:key", field, "{").Err())
		o.node(t, client).gets("key", i+2)
		o.node(t, client).gets("key", i+2)
	}
}

func TestStringsAreStoredByteForByte(t *testing.T) {
	t.Parallel()
	client := redistest.Start(t).Client()
	for _, loaded := range []string{"\xff\x00<", "unused"} {
		tier, err := rediscache.New(client, rediscache.Config[time.Month, string]{Name: "months", Timeout: patience})
		require.NoError(t, err)
		r, err := tier.Fetch(t.Context(), time.May, func() (cache.Record[string], error) {
			return cache.Record[string]{Value: loaded, RefreshAge: time.Hour, StaleAge: time.Hour, DropAge: time.Hour}, nil
		})
		require.NoError(t, err)
		assert.Equal(t, "\xff\x00<", r.Value)
	}
	assert.Equal(t, []string{"weir:1:cache:months:5"}, client.Keys(t.Context(), "*").Val())
}

func configError[K comparable, V any](c rediscache.Config[K, V]) error {
	_, err := rediscache.New(new(redis.Client), c)
	return err
}

func TestBadSettingsAreNamed(t *testing.T) {
	type tree struct {
		Made     time.Time
		Children []*tree
		scratch  int `json:"-"` //nolint:unused // only its type is looked at
	}
	require.NoError(t, configError(rediscache.Config[uint8, tree]{Name: "a"}))
	for want, err := range map[string]error{
		"Name":         configError(tierConfig{Name: "a:b"}),
		"Timeout":      configError(tierConfig{Name: "a", Timeout: -1}),
		"LockTTL":      configError(tierConfig{Name: "a", LockTTL: 2}),
		"MinCalls":     configError(tierConfig{Name: "a", Breaker: breaker.Config{MinCalls: -1}}),
		"together":     configError(tierConfig{Name: "a", Marshal: func(int) ([]byte, error) { return nil, nil }}),
		"Key":          configError(rediscache.Config[[2]int, int]{Name: "a"}),
		"field secret": configError(rediscache.Config[int, []struct{ secret int }]{Name: "a"}),
		"interface":    configError(rediscache.Config[int, map[string]any]{Name: "a"}),
	} {
		assert.ErrorContains(t, err, want)
	}
}
