package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/guard/cache"
	"github.com/weir/weir/guard/degrade"
	"github.com/weir/weir/middleware/httplimit"
	"github.com/weir/weir/ratelimit"
)

const (
	onSale = "teapot"
	// reviewsPatience keeps an extra from holding up the page.
	reviewsPatience = 250 * time.Millisecond
)

type shop struct {
	http.Handler
	registry admin.Registry

	db          *database
	stock       *ratelimit.Stock
	products    *cache.Cache[string, string]
	degradation *degrade.Controller
	reviews     *degrade.Feature
}

func newShop(db *database, units int) (s *shop, err error) {
	s = &shop{db: db}
	perUser, err := admin.NewKeyed(ratelimit.NewTokenBucket, ratelimit.TokenBucketConfig{Rate: 2, Burst: 5}, 1_000_000)
	if err != nil {
		return nil, err
	}
	limiter, err := adaptive.New(adaptive.Config{})
	if err != nil {
		return nil, err
	}
	if s.stock, err = ratelimit.NewStock(ratelimit.StockConfig{Count: units}); err != nil {
		return nil, err
	}
	if s.products, err = cache.New(cache.Config[string, string]{Load: db.product, TTL: time.Minute, MaxStale: time.Hour}); err != nil {
		return nil, err
	}
	s.degradation, err = degrade.New(degrade.Config{
		Gate:     limiter,
		Features: map[string]degrade.FeatureConfig{"reviews": {}},
		OnChange: func(c degrade.Change) { slog.Warn("degradation", "change", c) },
	})
	if err != nil {
		return nil, err
	}
	s.reviews, err = s.degradation.Feature("reviews")

	mux := http.NewServeMux()
	mux.HandleFunc("GET /products/{id}", s.show)
	mux.HandleFunc("POST /orders", s.buy)
	// One user's flood stops at that user's rate, and never reaches the shared limit.
	s.Handler = httplimit.Middleware(weir.Chain(perUser, limiter), httplimit.WithRequest(describe))(mux)

	return s, errors.Join(err,
		s.registry.Watch("per-user", perUser),
		s.registry.Watch("limiter", limiter),
		s.registry.Watch("stock", s.stock),
		s.registry.Watch("products", s.products),
		s.registry.Watch("degradation", s.degradation),
	)
}

// user takes the caller's word. A real shop would look at the session.
func user(r *http.Request) string { return r.Header.Get("User") }

// describe keys a call by its user, and sheds browsing before buying.
func describe(r *http.Request, call weir.Request) weir.Request {
	call.Key = user(r)
	if r.Method == http.MethodPost {
		call.Priority = weir.Critical
	}
	return call
}

func (s *shop) show(w http.ResponseWriter, r *http.Request) {
	switch product, err := s.products.Get(r.Context(), r.PathValue("id")); {
	case errors.Is(err, cache.ErrNotFound):
		http.NotFound(w, r)
	case err != nil:
		httplimit.Refuse(w, r, err)
	default:
		ctx, cancel := context.WithTimeout(r.Context(), reviewsPatience)
		defer cancel()
		reviews := degrade.Do(ctx, s.reviews, s.db.reviews, func() string { return "Reviews will be back soon." })
		fmt.Fprintf(w, "%s, %d left.\n%s\n", product, s.stock.Left(), reviews)
	}
}

// buy takes from the stock itself, since only it knows whether the unit was sold:
// middleware would keep the unit of an order that failed.
func (s *shop) buy(w http.ResponseWriter, r *http.Request) {
	unit, err := s.stock.Acquire(r.Context(), weir.Request{})
	if err != nil {
		httplimit.Refuse(w, r, err)
		return
	}
	defer unit.Done(weir.Unused) // back on the shelf, unless it is sold below

	switch err := s.db.order(r.Context(), user(r)); {
	case errors.Is(err, errDeclined):
		http.Error(w, err.Error(), http.StatusPaymentRequired)
	case err != nil:
		httplimit.Refuse(w, r, err)
	default:
		unit.Done(weir.Success)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintln(w, "It is yours.")
	}
}
