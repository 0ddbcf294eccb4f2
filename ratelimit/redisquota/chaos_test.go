package redisquota_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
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

var seeds = flag.Int("seeds", 2, "how many random histories of Redis to sell a stock through")

const (
	saleUnits = 1_000_000
	saleSteps = 40
	// entrance stands for a DNS name or a virtual IP, which leads to one server at a time.
	entrance = "entrance:6379"
)

// A sale is a fleet that sells one stock while its three Redis servers are mistreated.
type sale struct {
	t       *testing.T
	random  *rand.Rand
	servers []*redistest.Server
	current atomic.Pointer[redistest.Server] // where new connections go

	sold    atomic.Int64 // the shop's own records
	sellers sync.WaitGroup
	stop    context.CancelFunc
}

// startNodes replaces the nodes, and with them all that they remember.
func (s *sale) startNodes() {
	s.stopNodes()
	ctx, stop := context.WithCancel(s.t.Context())
	s.stop = stop
	for range 3 {
		client := redis.NewClient(&redis.Options{Addr: entrance, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
			if addr == entrance {
				addr = s.current.Load().Addr
			}
			return net.Dial(network, addr)
		}})
		node := newStock(s.t, client, redisquota.StockConfig{Timeout: 50 * time.Millisecond})
		random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		s.sellers.Go(func() {
			defer client.Close()
			defer node.Close()
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				cost := 1 + random.IntN(3)
				if permit, err := node.Acquire(ctx, weir.Request{Cost: cost}); err == nil && random.IntN(4) == 0 {
					permit.Done(weir.Unused)
				} else if err == nil {
					s.sold.Add(int64(cost))
					permit.Done(weir.Success)
				}
			}
		})
	}
}

func (s *sale) stopNodes() {
	if s.stop != nil {
		s.stop()
		s.sellers.Wait()
	}
}

func isMaster(s *redistest.Server) bool { return s.Replication("role") == "master" }

// step does one thing at random, and names it.
func (s *sale) step() string {
	order := s.random.Perm(len(s.servers))
	a, b := s.servers[order[0]], s.servers[order[1]]
	name := func(verb string) string { return verb + " " + strconv.Itoa(order[0]) }
	switch s.random.IntN(12) {
	case 0, 1:
		a.Promote()
		return name("promote")
	case 2, 3:
		a.Promote()
		s.current.Store(a)
		return name("fail over to")
	case 4, 5, 6, 7:
		b.Promote()
		a.Follow(b)
		return name("resync") + " from " + strconv.Itoa(order[1])
	case 8:
		a.Client().Save(s.t.Context()) // refused during a resync, which saves anyway
		return name("save")
	case 9:
		a.Restart()
		return name("restart")
	case 10:
		a.Promote()
		a.Evict()
		return name("evict on")
	}
	s.startNodes()
	return "replace the nodes"
}

// offers returns what a new node would sell from a server, and whether it would at all.
func (s *sale) offers(server *redistest.Server) (int, bool) {
	if !isMaster(server) {
		return 0, false
	}
	left, err := stockOn(s.t, server).Left(s.t.Context())
	if err != nil {
		require.ErrorIs(s.t, err, redisquota.ErrNoStock)
	}
	return left, err == nil
}

// reopen is what an operator does once selling has stopped everywhere.
func (s *sale) reopen() {
	s.stopNodes()
	master := s.current.Load()
	master.Promote()
	require.NoError(s.t, stockOn(s.t, master).Open(s.t.Context(), saleUnits-int(s.sold.Load())))
	s.startNodes()
}

func TestAStockIsNeverOversoldWhateverHappensToRedis(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			t.Parallel()
			s := &sale{t: t, random: rand.New(rand.NewPCG(seed, 0)), servers: []*redistest.Server{redistest.Start(t), redistest.Start(t), redistest.Start(t)}}
			defer s.stopNodes()
			s.current.Store(s.servers[0])
			s.reopen()
			stopped := 0
			for range saleSteps {
				t.Log(s.step())
				time.Sleep(10 * time.Millisecond)
				selling := slices.DeleteFunc(slices.Clone(s.servers), func(server *redistest.Server) bool {
					unsold := saleUnits - int(s.sold.Load())
					left, sells := s.offers(server)
					require.LessOrEqual(t, left, unsold, "units are on sale twice")
					return !sells
				})
				require.LessOrEqual(t, len(selling), 1, "two servers sell")
				// The operator is slow, which gives an older copy time to come back.
				if stopped++; len(selling) == 1 {
					stopped = 0
				} else if stopped > 3 && s.fence() {
					t.Log("reopen")
					s.reopen()
				}
			}

			s.stopNodes()
			s.fence()
			master := stockOn(t, s.current.Load())
			if err := master.Open(t.Context(), saleUnits-int(s.sold.Load())); err != nil {
				require.ErrorIs(t, err, redisquota.ErrOpen)
			}
			left, err := master.Left(t.Context())
			require.NoError(t, err)
			require.NoError(t, call(master, weir.Request{Cost: left}))
			requireRefusal(t, weir.SoldOut, call(master, weir.Request{}))
			require.Positive(t, s.sold.Load())
			require.LessOrEqual(t, int(s.sold.Load())+left, saleUnits)
		})
	}
}

// fence leaves one master, and reports whether it needs a new count.
func (s *sale) fence() bool {
	master := s.current.Load()
	master.Promote()
	for _, server := range s.servers {
		if server != master {
			server.Follow(master)
		}
	}
	_, sells := s.offers(master)
	return !sells
}
