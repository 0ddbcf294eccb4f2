package redisquota

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
)

// An account is a node's dealings with one opening of the stock.
type account struct {
	sale     string // the opening that Redis last reported
	refunds  int64  // in all, so that they can be sent any number of times
	lastSold uint64 // the number of the last request that sold something
}

// Acquire asks Redis for the call's cost, whatever NoWait says. Units that are
// granted after the caller has stopped waiting go back on sale.
func (s *Stock) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	cost := int64(max(r.Cost, 1))
	sale, err := s.buy(ctx, cost)
	if s.count(r, err); err != nil {
		return weir.Permit{}, err
	}
	return weir.NewPermit(stockTickets.Issue(purchase{s, sale, cost})), nil
}

func unavailable() error { return weir.Reject(weir.Unavailable, 0) }

func (s *Stock) buy(ctx context.Context, cost int64) (sale string, err error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	s.mu.Lock()
	if s.away || s.ctx.Err() != nil {
		s.mu.Unlock()
		return "", unavailable()
	}
	w := s.join(cost)
	s.launch()
	return s.await(ctx, w, s.timeout, func() error {
		if !s.away { // or else the reason is already noted
			s.away = true
			s.note(errSlow)
		}
		return unavailable()
	})
}

func (s *Stock) launch() {
	if !s.flying {
		s.flying, s.landed = true, make(chan struct{})
		s.couriers.send(s.sell)
	}
}

// sell is the courier's job. It asks Redis until nothing is waiting to be sent.
func (s *Stock) sell() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch []*waiter
	for len(s.waiting) > 0 || s.owes {
		batch, s.owes = s.board(batch), false
		seq := s.seq.Add(1)
		args := []any{seq, s.account.lastSold}
		for _, w := range batch {
			args = append(args, w.cost)
		}
		reply, err := s.insist(s.account, args)
		s.away = false
		if err == nil && reply.sale != s.account.sale {
			s.account = account{sale: reply.sale}
		}
		if strings.Contains(reply.verdicts, "y") {
			s.account.lastSold = seq
		}
		s.left = reply.left
		for i, w := range batch {
			switch {
			case err != nil || i >= len(reply.verdicts):
				w.answer(unavailable())
			case reply.verdicts[i] != 'y':
				w.answer(weir.Reject(weir.SoldOut, 0))
			case w.state == gone:
				s.account.refunds, s.owes = s.account.refunds+w.cost, true
			default:
				w.sale = reply.sale
				w.answer(nil)
			}
		}
	}
	s.flying = false
	close(s.landed)
}

// insist repeats a request until it is answered or the stock is closed, since
// only the answer tells what was sold. It unlocks the stock meanwhile.
func (s *Stock) insist(a account, args []any) (stockReply, error) {
	for {
		s.mu.Unlock()
		reply, err := s.run(s.ctx, "sell", s.node, a.sale, a.refunds, args...)
		s.mu.Lock()
		s.note(err)
		if err == nil || errors.Is(err, ErrNoStock) || errors.Is(err, redis.ErrClosed) || s.ctx.Err() != nil {
			return reply, err
		}
		s.away = true
		s.mu.Unlock()
		time.Sleep(retryPause)
		s.mu.Lock()
	}
}

type purchase struct {
	stock *Stock
	sale  string
	cost  int64
}

var stockTickets ticket.Pool[purchase, weir.Outcome]

func (p purchase) End(o weir.Outcome) {
	s := p.stock
	s.calls.Completed[o].Add(1)
	if o != weir.Unused {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.sale == s.account.sale { // a stock that was opened again has been counted afresh
		s.account.refunds, s.owes = s.account.refunds+p.cost, true
		s.launch()
	}
}
