package rig_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/rig"
)

func TestOfferKeepsItsRateHoweverSlowTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		results := rig.Offer(t.Context(), func(time.Time) rig.Answer {
			if time.Since(start) > 5*time.Second {
				time.Sleep(2 * time.Second)
			}
			time.Sleep(30 * time.Millisecond)
			return rig.Served
		}, time.Second, rig.Phase{Rate: 1000, Length: 5 * time.Second}, rig.Phase{Rate: 2000, Length: 2 * time.Second})

		assert.InEpsilon(t, 1000, results[0].Goodput(), 0.1)
		assert.Equal(t, 30*time.Millisecond, results[0].P99())
		assert.InEpsilon(t, 4000, results[1].Answers[rig.Lost], 0.1, "a late answer is lost")
		assert.InDelta(t, 1, results[1].Share(rig.Lost), 0)
		assert.InEpsilon(t, 2*time.Second, results[1].LastUnserved, 0.01)
	})
}

func TestOfferStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		rig.Offer(ctx, func(time.Time) rig.Answer { return rig.Served }, time.Second, rig.Phase{Rate: 100, Length: time.Hour})
		assert.Less(t, time.Since(start), 2*time.Second)
	})
}

func TestCapacityOfAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		work := rig.Pool(5, 10*time.Millisecond)
		assert.InEpsilon(t, 500, rig.Capacity(t.Context(), func(time.Time) rig.Answer {
			work()
			return rig.Served
		}, 10, time.Second), 0.001)
	})
}

func TestHTTPClientTellsAnswersApart(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "test", r.Header.Get("From"))
		switch calls.Add(1) {
		case 1:
			http.Error(w, "busy", http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	client := rig.NewHTTPClient(server.Listener.Addr().String(), http.Header{"From": {"test"}})
	defer client.Close()
	for _, want := range []rig.Answer{rig.Refused, rig.Lost, rig.Served} {
		assert.Equal(t, want, client.Call(time.Now().Add(time.Minute)))
	}
	assert.Equal(t, rig.Lost, client.Call(time.Now()))
}
