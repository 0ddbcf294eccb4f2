package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir/weir/guard/cache"
)

// What each query costs one of the database's connections.
const (
	connections = 4
	productTime = 20 * time.Millisecond
	reviewsTime = 40 * time.Millisecond
	orderTime   = 10 * time.Millisecond
)

// declineEvery makes some payments fail after their unit was set aside.
const declineEvery = 10

var errDeclined = errors.New("payment declined")

// A database stands in for a real one: it is slow, and queues when it is busy.
type database struct {
	pool chan struct{}

	mu                     sync.Mutex
	productReads, payments int
	orders                 []string // the buyers
}

func newDatabase() *database { return &database{pool: make(chan struct{}, connections)} }

func (db *database) query(ctx context.Context, cost time.Duration, do func() error) error {
	select {
	case db.pool <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-db.pool }()
	time.Sleep(cost)
	db.mu.Lock()
	defer db.mu.Unlock()
	return do()
}

func (db *database) product(ctx context.Context, id string) (string, error) {
	return "A cast-iron teapot", db.query(ctx, productTime, func() error {
		db.productReads++
		if id != onSale {
			return cache.ErrNotFound
		}
		return nil
	})
}

func (db *database) reviews(ctx context.Context) (string, error) {
	return "Reviews: it pours well.", db.query(ctx, reviewsTime, func() error { return nil })
}

// order places an order. If it returns an error, it has placed none.
func (db *database) order(ctx context.Context, buyer string) error {
	return db.query(ctx, orderTime, func() error {
		if db.payments++; db.payments%declineEvery == 0 {
			return errDeclined
		}
		db.orders = append(db.orders, buyer)
		return nil
	})
}
