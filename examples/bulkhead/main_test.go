package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/testkit/redistest"
)

type fixture struct {
	*httptest.Server
	t     *testing.T
	redis *redistest.Server
}

func start(t *testing.T, bulkhead weir.Gate) fixture {
	store := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: store.Addr, ReadTimeout: time.Minute, PoolSize: serverSlots})
	t.Cleanup(func() { client.Close() })
	service, err := newService(bulkhead, client)
	require.NoError(t, err)
	server := httptest.NewServer(service)
	t.Cleanup(server.Close)
	return fixture{server, t, store}
}

func (f fixture) get(path string) int {
	response, err := f.Client().Get(f.URL + path)
	if err != nil {
		f.t.Error(err)
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// jam freezes Redis, calls /views 100 times at once, and waits until all but stuck
// of those calls have been answered.
func (f fixture) jam(stuck int64) (thaw func()) {
	const calls = 100
	f.redis.Freeze()
	var wg sync.WaitGroup
	var refused atomic.Int64
	for range calls {
		wg.Go(func() {
			if f.get("/views") == http.StatusServiceUnavailable {
				refused.Add(1)
			}
		})
	}
	assert.Eventually(f.t, func() bool { return refused.Load() == calls-stuck }, 10*time.Second, time.Millisecond)
	return func() { f.redis.Thaw(); wg.Wait() }
}

func (f fixture) helloLatencies() (p50, p99 time.Duration) {
	took := make([]time.Duration, 1000)
	for i := range took {
		start := time.Now()
		require.Equal(f.t, http.StatusOK, f.get("/hello"))
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	return took[500], took[990]
}

func TestFrozenRedisTiesUpOnlyItsOwnSlots(t *testing.T) {
	bulkhead, err := newBulkhead()
	require.NoError(t, err)
	f := start(t, bulkhead)
	p50, p99 := f.helloLatencies()
	t.Logf("/hello with Redis well:   p50 %v, p99 %v", p50, p99)

	func() {
		defer f.jam(8)()
		p50, p99 = f.helloLatencies()
		t.Logf("/hello with Redis frozen: p50 %v, p99 %v", p50, p99)
		assert.Equal(t, 8, bulkhead.Stats().InFlight)
	}()
	assert.Equal(t, http.StatusOK, f.get("/views"))
	assert.Zero(t, bulkhead.Stats().InFlight)
}

func TestWithoutABulkheadItTakesTheWholeServer(t *testing.T) {
	f := start(t, weir.Chain())
	defer f.jam(serverSlots)()
	assert.Equal(t, http.StatusServiceUnavailable, f.get("/hello"))
}
