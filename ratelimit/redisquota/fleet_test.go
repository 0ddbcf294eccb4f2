package redisquota_test

import (
	"cmp"
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/ratelimit/redisquota"
)

// patience is a Timeout that a healthy Redis meets on a loaded machine.
const patience = 20 * time.Second

func newQuota(t *testing.T, client redis.UniversalClient, c redisquota.Config) *redisquota.Quota {
	t.Helper()
	c.Name = cmp.Or(c.Name, "test")
	q, err := redisquota.New(client, c)
	require.NoError(t, err)
	t.Cleanup(func() { q.Close() })
	return q
}

func call(g weir.Gate, r weir.Request) error {
	permit, err := g.Acquire(context.Background(), r)
	permit.Done(weir.Success)
	return err
}

func drain(g weir.Gate, key string) (n int) {
	for call(g, weir.Request{Key: key}) == nil {
		n++
	}
	return n
}

// requireRefusal returns the retry delay.
func requireRefusal(t *testing.T, want weir.Reason, err error) time.Duration {
	t.Helper()
	var rejection *weir.Rejection
	require.ErrorAs(t, err, &rejection)
	require.Equal(t, want, rejection.Reason())
	return rejection.RetryAfter()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), what)
	}
}

func reading(g weir.Reporter, name string) float64 {
	readings := g.Stats().Readings
	return readings[slices.IndexFunc(readings, func(r weir.Reading) bool { return r.Name == name })].Value
}

// A load is the calls a second to offer to each node.
type load map[*redisquota.Quota]float64

// offer returns the calls admitted a second, by each node and in all.
func (l load) offer(span time.Duration) (each load, total float64) {
	each = load{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	made, start := load{}, time.Now()
	for elapsed := time.Duration(0); elapsed < span; elapsed = time.Since(start) {
		for node, perSecond := range l {
			for ; made[node] < perSecond*elapsed.Seconds(); made[node]++ {
				calls.Go(func() {
					if call(node, weir.Request{}) == nil {
						mu.Lock()
						defer mu.Unlock()
						each[node]++
					}
				})
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
	calls.Wait()
	for node := range each {
		each[node] /= time.Since(start).Seconds()
		total += each[node]
	}
	return each, total
}

// settle offers the load until a second of it is admitted as wanted. A loaded
// machine may spoil any one second, but cannot fake a good one.
func (l load) settle(t *testing.T, what string, wanted func(each load, total float64) bool) {
	t.Helper()
	eventually(t, what, func() bool {
		each, total := l.offer(time.Second)
		t.Logf("%s: %.0f a second", what, total)
		return wanted(each, total)
	})
}

func near(got, want, share float64) bool { return got > want*(1-share) && got < want*(1+share) }

// A cutter is a proxy that can deliver a script and hang up before its reply.
type cutter struct {
	addr string
	cuts atomic.Int32 // how many more scripts to do that to
}

func newCutter(t *testing.T, redisAddr string) *cutter {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	c := &cutter{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go c.relay(client, redisAddr)
		}
	}()
	return c
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *cutter) relay(client net.Conn, redisAddr string) {
	defer client.Close()
	server, err := net.Dial("tcp", redisAddr)
	if err != nil {
		return
	}
	var cut atomic.Bool
	go func() {
		defer server.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			cut.Store(strings.Contains(string(p), "evalsha") && c.cuts.Add(-1) >= 0)
			return server.Write(p)
		}), client)
	}()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		if cut.Load() {
			return 0, io.EOF
		}
		return client.Write(p)
	}), server)
}

func (c *cutter) client(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: c.addr})
	t.Cleanup(func() { client.Close() })
	return client
}
