package cache_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/guard/cache"
)

const loadTime = 10 * time.Millisecond

var errDown = errors.New("origin is down")

type config = cache.Config[int, int]

// A fixture is a cache before an origin that has no negative keys, and answers
// others with the number of the load.
type fixture struct {
	*cache.Cache[int, int]
	t *testing.T

	mu                   sync.Mutex
	loads, running, peak int
	fault                func(context.Context) error
}

// run gives test a fixture in virtual time. TTL is a minute unless set.
func run(t *testing.T, c config, test func(f *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, c)) })
}

func newFixture(t *testing.T, c config) *fixture {
	f := &fixture{t: t}
	if c.Load = f.load; c.TTL == 0 {
		c.TTL = time.Minute
	}
	var err error
	f.Cache, err = cache.New(c)
	require.NoError(t, err)
	t.Cleanup(func() { time.Sleep(time.Hour) }) // for loads in flight
	return f
}

func (f *fixture) load(ctx context.Context, key int) (int, error) {
	f.mu.Lock()
	f.loads++
	f.running++
	f.peak = max(f.peak, f.running)
	n, fault := f.loads, f.fault
	f.mu.Unlock()
	time.Sleep(loadTime)
	f.mu.Lock()
	f.running--
	f.mu.Unlock()
	switch {
	case fault != nil:
		return 0, fault(ctx)
	case key < 0:
		return 0, fmt.Errorf("row %d: %w", key, cache.ErrNotFound)
	}
	return n, ctx.Err()
}

func (f *fixture) breakWith(fault func(context.Context) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = fault
}

func down(context.Context) error { return errDown }

func hung(context.Context) error {
	time.Sleep(30 * time.Minute)
	return nil
}

func (f *fixture) loaded() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.loads
}

// gets checks a key's value and how long it took. It may run on any goroutine.
func (f *fixture) gets(key, want int, took time.Duration) {
	f.t.Helper()
	start := time.Now()
	value, err := f.Get(f.t.Context(), key)
	if assert.NoError(f.t, err) {
		assert.Equal(f.t, want, value)
		assert.Equal(f.t, took, time.Since(start))
	}
}

func (f *fixture) err(key int) error {
	_, err := f.Get(f.t.Context(), key)
	return err
}

func (f *fixture) reading(name string) int {
	for _, r := range f.Stats().Readings {
		if r.Name == name {
			return int(r.Value)
		}
	}
	return -1
}

func together(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

// fewerUnderRace keeps a large test quick when the race detector slows it tenfold.
func fewerUnderRace(n int) int {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return n / 10
	}
	return n
}

func fixed(t *testing.T, n int, queue adaptive.Queue) *adaptive.Limiter {
	gate, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(n), Queue: queue})
	require.NoError(t, err)
	return gate
}

func TestCallersShareOneLoad(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		together(1000, func(int) { f.gets(1, 1, loadTime) })
		together(100, func(int) { f.gets(1, 1, 0) })
		assert.Equal(t, []int{100, 1000, 1}, []int{f.reading("cache_hits"), f.reading("cache_misses"), f.reading("cache_loads")})
	})
}

func TestLoadOutlivesTheCallerThatStartedIt(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		ctx, cancel := context.WithTimeout(f.t.Context(), time.Millisecond)
		defer cancel()
		_, err := f.Get(ctx, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		f.gets(1, 1, loadTime-time.Millisecond)
	})
}

func TestBrokenLoaderAnswersEveryoneAndFreesTheKey(t *testing.T) {
	for want, fault := range map[string]func(context.Context) error{
		"origin is down":      down,
		"panicked: boom":      func(context.Context) error { panic("boom") },
		"ended its goroutine": func(context.Context) error { runtime.Goexit(); return nil },
		"LoadTimeout":         hung,
	} {
		var reported atomic.Int32
		run(t, config{OnError: func(int, error) { reported.Add(1) }}, func(f *fixture) {
			f.breakWith(fault)
			together(10, func(int) { assert.ErrorContains(t, f.err(1), want) })
			f.breakWith(nil)
			f.gets(1, 2, loadTime)
			time.Sleep(time.Hour)
			assert.Zero(t, f.Stats().InFlight)
			assert.EqualValues(t, 1, reported.Load())
		})
	}
}

func TestInvalidateBarsTheLoadInFlight(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		go f.gets(1, 1, loadTime)
		time.Sleep(loadTime / 2)
		require.NoError(t, f.Invalidate(1))
		time.Sleep(loadTime)
		f.gets(1, 2, loadTime)

		go f.gets(2, 3, loadTime)
		time.Sleep(loadTime / 2)
		require.NoError(t, f.Invalidate(2))
		f.gets(2, 4, loadTime) // does not join the older load
		f.gets(2, 4, 0)
	})
}

func TestReadAfterInvalidateSeesTheWrite(t *testing.T) {
	var stored, announced atomic.Int64
	c, err := cache.New(config{TTL: time.Millisecond, MaxStale: time.Hour, Load: func(context.Context, int) (int, error) {
		defer runtime.Gosched()
		return int(stored.Load()), nil
	}})
	require.NoError(t, err)
	together(8, func(caller int) {
		for range 3000 {
			if caller == 0 {
				version := stored.Add(1)
				_ = c.Invalidate(0) // fails only with a shared tier
				announced.Store(version)
				runtime.Gosched()
			}
			least := int(announced.Load())
			value, err := c.Get(t.Context(), 0)
			if assert.NoError(t, err) {
				assert.GreaterOrEqual(t, value, least)
			}
		}
	})
}

func TestKeyInUseIsRefreshedAhead(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		f.gets(1, 1, loadTime)
		for range 600 {
			time.Sleep(time.Second)
			start := time.Now()
			item, err := f.Lookup(f.t.Context(), 1)
			require.NoError(t, err)
			require.Zero(t, time.Since(start))
			require.Less(t, item.Age, time.Minute)
		}
		assert.InDelta(t, 14, f.loaded(), 1)
	})
}

func TestNothingOutlivesTheTTLByDefault(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		f.gets(1, 1, loadTime)
		f.breakWith(down)
		for range 540 {
			f.gets(1, 1, 0)
			time.Sleep(100 * time.Millisecond)
		}
		assert.LessOrEqual(t, f.loaded(), 13, "failed refreshes back off")
		time.Sleep(6 * time.Second)
		assert.ErrorIs(t, f.err(1), errDown)
	})
}

func TestStaleValuesRideOutAnOutage(t *testing.T) {
	for patience, fault := range map[time.Duration]func(context.Context) error{loadTime: down, 250 * time.Millisecond: hung} {
		run(t, config{MaxStale: 10 * time.Minute}, func(f *fixture) {
			f.gets(1, 1, loadTime)
			time.Sleep(2 * time.Minute)
			f.gets(1, 2, loadTime) // a healthy origin is waited for

			f.breakWith(fault)
			time.Sleep(2 * time.Minute)
			f.gets(1, 2, patience)
			f.gets(1, 2, 0)
			item, err := f.Lookup(f.t.Context(), 1)
			require.NoError(t, err)
			assert.Equal(t, cache.Item[int]{Value: 2, Age: 2*time.Minute + patience, Stale: true}, item)
			assert.Equal(t, 3, f.loaded())

			time.Sleep(9 * time.Minute)
			assert.Error(t, f.err(1))
		})
	}
}

func TestDeletedKeyIsNotServedStale(t *testing.T) {
	run(t, config{MaxStale: time.Hour}, func(f *fixture) {
		f.gets(1, 1, loadTime)
		f.breakWith(func(context.Context) error { return cache.ErrNotFound })
		time.Sleep(time.Minute)
		assert.ErrorIs(t, f.err(1), cache.ErrNotFound)
	})
}

func TestAbsenceIsRememberedBriefly(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		for range 44 {
			require.ErrorIs(t, f.err(-1), cache.ErrNotFound)
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, 1, f.loaded())
		time.Sleep(time.Second)
		require.ErrorIs(t, f.err(-1), cache.ErrNotFound)
		assert.Equal(t, 2, f.loaded())
	})
}

func TestLifetimesAreSpread(t *testing.T) {
	run(t, config{TTL: 100 * time.Second}, func(f *fixture) {
		together(2000, func(key int) { assert.NoError(t, f.err(key)) })
		time.Sleep(95 * time.Second)
		together(2000, func(key int) { assert.NoError(t, f.err(key)) })
		assert.InDelta(t, 1000, f.reading("cache_hits"), 200)
	})
}

func TestMassExpiryStaysWithinTheGate(t *testing.T) {
	const callers, limit = 1000, 50
	keys := fewerUnderRace(100_000)
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, config{Gate: fixed(t, limit, adaptive.Queue{Backpressure: true})})
		for range 2 {
			together(callers, func(caller int) {
				for key := caller; key < keys; key += callers {
					assert.NoError(t, f.err(key))
				}
			})
			time.Sleep(time.Minute)
		}
		assert.Equal(t, 2*keys, f.loaded())
		assert.Equal(t, limit, f.peak)
	})
}

// The origin has 20 workers, and callers want ten times what they can do.
func TestDefaultGateKeepsTheOriginsQueueShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		workers := make(chan struct{}, 20)
		c, err := cache.New(config{TTL: time.Hour, Load: func(context.Context, int) (int, error) {
			workers <- struct{}{}
			time.Sleep(loadTime)
			<-workers
			return 0, nil
		}})
		require.NoError(t, err)
		get := func(key int) {
			_, err := c.Get(t.Context(), key)
			assert.NoError(t, err)
		}
		for key := range 200 {
			get(-1 - key)
		}
		inFlight := make(chan int, 1)
		time.AfterFunc(2*time.Second, func() { inFlight <- c.Stats().InFlight })
		together(8000, func(key int) {
			time.Sleep(time.Duration(key) * 50 * time.Microsecond)
			get(key)
		})
		assert.Less(t, <-inFlight, 100)
	})
}

func TestMemoryIsBoundedAndExpiredEntriesGo(t *testing.T) {
	run(t, config{MaxEntries: 100}, func(f *fixture) {
		for key := range 1000 {
			require.NoError(t, f.err(key))
		}
		synctest.Wait()
		assert.Equal(t, 100, f.reading("cache_entries"))
		time.Sleep(time.Hour)
		require.NoError(t, f.err(1000))
		synctest.Wait()
		assert.Equal(t, 1, f.reading("cache_entries"))
	})
}

func TestCallerIsNotShedWithTheRefreshThatItJoined(t *testing.T) {
	run(t, config{}, func(f *fixture) {
		f.breakWith(func(ctx context.Context) error {
			assert.Equal(t, weir.Sheddable, weir.PriorityFrom(ctx))
			return errDown
		})
		go func() { assert.Error(t, f.Warm(f.t.Context(), upTo(1))) }()
		synctest.Wait()
		f.breakWith(nil)
		f.gets(0, 2, 2*loadTime)
	})
}

func TestHitAllocatesNothing(t *testing.T) {
	c, err := cache.New(config{TTL: time.Hour, Load: func(_ context.Context, key int) (int, error) { return key, nil }})
	require.NoError(t, err)
	assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = c.Get(context.Background(), 1) }))
}

func TestBadSettingsAreNamed(t *testing.T) {
	for field, spoil := range map[string]func(*config){
		"Load":        func(c *config) { c.Load = nil },
		"TTL":         func(c *config) { c.TTL = 0 },
		"Jitter":      func(c *config) { c.Jitter = math.NaN() },
		"NegativeTTL": func(c *config) { c.NegativeTTL = -1 },
		"MaxStale":    func(c *config) { c.MaxStale = math.MaxInt64 },
		"MaxEntries":  func(c *config) { c.MaxEntries = -1 },
		"LoadTimeout": func(c *config) { c.LoadTimeout = 5 },
		"WarmLoads":   func(c *config) { c.WarmLoads = -1 },
		"LocalTTL":    func(c *config) { c.LocalTTL = time.Hour },
	} {
		c := config{TTL: time.Minute, Load: new(fixture).load}
		spoil(&c)
		_, err := cache.New(c)
		assert.ErrorContains(t, err, "cache: "+field+" is")
	}
}
