package redisquota

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/redisroute"
)

//go:embed stock.lua
var stockSource string

var (
	stockScript   = redis.NewScript(historySource + "local durable = false\n" + stockSource)
	durableScript = redis.NewScript("local durable = true\n" + stockSource)
)

var (
	// ErrNoStock means that a stock was never opened, or that Redis has lost its
	// count or may have lost some of its sales.
	ErrNoStock = errors.New("redisquota: Redis has no count of the stock that can be trusted: " +
		"call Open with a count from your own records or, if Redis was restarted or moved and lost no write, call Resume")
	// ErrOpen is returned by [Stock.Open] for a stock that already has a count.
	ErrOpen = errors.New("redisquota: the stock is already open")
)

// StockConfig configures a [Stock].
type StockConfig struct {
	// Name identifies the stock in Redis: 1 to 128 letters, digits and "_-./".
	// It is required.
	Name string
	// Timeout is the longest that a call waits for Redis, from a millisecond to a
	// minute. The default is 40 ms.
	Timeout time.Duration
	// Durable keeps selling after Redis restarts or fails over, and needs no INFO
	// command. It is safe only if Redis never loses a write that it has acknowledged.
	Durable bool
}

// A Stock is a finite count that a fleet sells from, and never oversells. It
// refuses with [weir.SoldOut], or with [weir.Unavailable] while Redis is away or
// has no count. Only a call that ends as [weir.Unused] puts its units back. It is
// safe for concurrent use.
type Stock struct {
	link
	line
	couriers couriers
	trust    trust
	script   *redis.Script
	timeout  time.Duration

	account account
	left    int64
	owes    bool          // a refund is waiting to be sent
	away    bool          // the request in flight has failed or is late
	landed  chan struct{} // closed when the courier finishes
}

// NewStock returns a Stock, or an error that names the bad field. It does not
// contact Redis, and sells nothing until some node has called [Stock.Open].
func NewStock(client redis.UniversalClient, c StockConfig) (*Stock, error) {
	if client == nil {
		return nil, errNoClient
	}
	if err := check.First("redisquota", redisroute.CheckName(c.Name), checkTimeout(c.Timeout)); err != nil {
		return nil, err
	}
	s := &Stock{script: stockScript, timeout: cmp.Or(c.Timeout, defaultTimeout)}
	if c.Durable {
		s.script = durableScript
	}
	s.open(client)
	s.couriers.open(s.ctx)
	s.trust = trust{client: client, router: s.router, key: keyPrefix + "stock:" + c.Name}
	return s, nil
}

type stockReply struct {
	sale, verdicts string
	left           int64
	doubt          *doubt // with ErrNoStock, if there is a count
}

// run runs an operation, and again if Redis had a doubt: this node or another may
// have settled it.
func (s *Stock) run(ctx context.Context, operation, caller, sale string, units int64, more ...any) (stockReply, error) {
	send := func() (stockReply, error) {
		args := append([]any{operation, caller, s.trust.proof(), sale, units}, more...)
		return decodeStockReply(s.eval(ctx, s.script, s.trust.key, args...).StringSlice())
	}
	reply, err := send()
	if reply.doubt != nil {
		s.trust.settle(ctx, *reply.doubt)
		if reply, err = send(); err == nil {
			s.trust.settled.Store(nil)
		}
	}
	return reply, err
}

func decodeStockReply(fields []string, err error) (stockReply, error) {
	switch {
	case errors.Is(err, redis.Nil):
		return stockReply{}, ErrNoStock
	case err != nil:
		return stockReply{}, failed(err)
	case len(fields) == 5:
		return stockReply{doubt: &doubt{fields[0], fields[1], fields[2], fields[3], fields[4]}}, ErrNoStock
	case len(fields) != 3:
		return stockReply{}, fmt.Errorf("redisquota: the script's reply has %d fields", len(fields))
	}
	left, err := strconv.ParseInt(fields[1], 10, 64)
	return stockReply{sale: fields[0], left: left, verdicts: fields[2]}, err
}

// Open puts count units on sale, up to 1e12, or returns [ErrOpen]. Call it once
// for the fleet, with a count from your own records. A node that called it at each
// start would sell the stock again after Redis had lost it.
func (s *Stock) Open(ctx context.Context, count int) error {
	if err := check.First("redisquota", check.Range("count", int64(count), 0, maxUnits)); err != nil {
		return err
	}
	sale := newID()
	reply, err := s.run(ctx, "open", s.node, sale, int64(count))
	if reply.doubt != nil {
		reply, err = s.run(ctx, "replace", s.node, sale, int64(count))
	}
	if err != nil {
		return err
	}
	if s.note(nil); reply.sale != sale {
		return ErrOpen
	}
	return nil
}

// Resume sells on from the count that Redis holds, after [ErrNoStock]. Call it
// once for the fleet, and only if you know that Redis lost no write, as after a
// clean restart. It fails if the count is gone, or a node has found a sale missing.
func (s *Stock) Resume(ctx context.Context) error {
	_, err := s.run(ctx, "resume", s.node, "", 0)
	if errors.Is(err, ErrNoStock) {
		return fmt.Errorf("redisquota: the count is gone or lacks a sale, so only Open will do: %w", err)
	}
	s.note(err)
	return err
}

// Add puts more units on sale, or withdraws unsold ones if count is negative.
func (s *Stock) Add(ctx context.Context, count int) error {
	if err := check.First("redisquota", check.Range("count", int64(count), -maxUnits, maxUnits)); err != nil {
		return err
	}
	_, err := s.run(ctx, "add", newID(), "", int64(count))
	return err
}

// Left asks Redis for the number of units unsold.
func (s *Stock) Left(ctx context.Context) (int, error) {
	reply, err := s.run(ctx, "read", s.node, "", 0)
	return int(reply.left), err
}

// Idle reports whether the node has nothing to tell Redis.
func (s *Stock) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.flying
}

// Stats gives this node's counts, the state of its link to Redis, and the units
// left at its latest sale as the reading "available".
func (s *Stock) Stats() weir.Stats {
	stats := s.stats(0)
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Queued = len(s.waiting)
	stats.Readings = append(stats.Readings, weir.Reading{Name: "available", Help: "Units that could be admitted at once.", Value: float64(s.left), Headroom: true})
	return stats
}

// Close waits up to Timeout for refunds to reach Redis, and returns an error if
// they may not have. It leaves the client open. Later calls are refused.
func (s *Stock) Close() error {
	defer s.cancel()
	s.mu.Lock()
	flying, landed := s.flying, s.landed
	s.mu.Unlock()
	if !flying {
		return nil
	}
	select {
	case <-landed:
		return nil
	case <-time.After(s.timeout):
		return errSlow
	}
}
