package main

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testkit"
)

const units = 200

// A crowd calls a shop, and counts the answers by who asked and status.
type crowd struct {
	send func(ctx context.Context, method, path, user string) (status int)
	wg   sync.WaitGroup

	mu      sync.Mutex
	answers map[string]map[int]int
}

func (c *crowd) call(kind, method, path, user string, patience time.Duration) {
	c.wg.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		status := c.send(ctx, method, path, user)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answers[kind][status]++
	})
}

// rush sends, for each step of 5 ms, four browsers, a buyer and one call by a bot.
// The database could serve an eighth of the browsers their reviews.
func (c *crowd) rush(steps int) {
	c.answers = map[string]map[int]int{"browser": {}, "buyer": {}, "bot": {}}
	for step := range steps {
		for i := range 4 {
			c.call("browser", http.MethodGet, "/products/"+onSale, "browser"+strconv.Itoa(4*step+i), 2*time.Second)
		}
		c.call("buyer", http.MethodPost, "/orders", "buyer"+strconv.Itoa(step), time.Minute)
		c.call("bot", http.MethodPost, "/orders", "bot", time.Minute)
		time.Sleep(5 * time.Millisecond)
	}
	c.wg.Wait()
}

func open(t *testing.T) *shop {
	s, err := newShop(newDatabase(), units)
	require.NoError(t, err)
	t.Cleanup(s.degradation.Close)
	return s
}

func TestOverloadedShopSellsExactlyItsStock(t *testing.T) {
	s := open(t)
	server := httptest.NewServer(s)
	defer server.Close()
	c := crowd{send: func(ctx context.Context, method, path, user string) int {
		r, _ := http.NewRequestWithContext(ctx, method, server.URL+path, nil)
		r.Header.Set("User", user)
		response, err := server.Client().Do(r)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}}

	sold := 0
	for round := 0; round < 20 && s.stock.Left() > 0; round++ { // a slow machine sheds more buyers
		c.rush(2 * units)
		t.Log(c.answers)
		sold += c.answers["buyer"][http.StatusCreated] + c.answers["bot"][http.StatusCreated]
	}
	assert.Equal(t, units, sold)
	assert.Len(t, s.db.orders, units)
	assert.Greater(t, s.db.payments, units, "declined units were sold again")
}

// A slowWriter stands for the cost of answering, which virtual time would leave out.
type slowWriter struct{ http.ResponseWriter }

func (w slowWriter) Write(p []byte) (int, error) {
	time.Sleep(100 * time.Microsecond)
	return w.ResponseWriter.Write(p)
}

// In virtual time, so that what each layer did can be checked on any machine.
func TestEachLayerDoesItsPart(t *testing.T) {
	testkit.LongSimulation(t)
	synctest.Test(t, func(t *testing.T) {
		s := open(t)
		c := crowd{send: func(ctx context.Context, method, path, user string) int {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, method, path, nil)
			r.Header.Set("User", user)
			s.ServeHTTP(slowWriter{w}, r)
			return w.Code
		}}
		const steps = 2000 // ten seconds
		c.rush(steps)
		t.Log(c.answers)

		assert.Len(t, s.db.orders, units)
		assert.Greater(t, c.answers["buyer"][http.StatusTooManyRequests], steps/2, "latecomers are told that it is sold out")
		assert.LessOrEqual(t, c.answers["bot"][http.StatusCreated], 5+2*10)
		assert.Equal(t, 1, s.db.productReads)
		assert.False(t, s.reviews.Enabled())

		c.rush(steps)
		t.Log(c.answers)
		assert.Greater(t, c.answers["browser"][http.StatusOK], 4*steps*99/100, "without reviews there is room for all")
	})
}
