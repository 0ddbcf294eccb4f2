package httplimit_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/middleware/httplimit"
)

var trustAll = httplimit.WithTrust(func(*http.Request) bool { return true })

// calling answers 200 if a call to url is served, and otherwise the given status.
func calling(client http.RoundTripper, url string, otherwise int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		resp, err := client.RoundTrip(newGet(r.Context(), url))
		if err == nil {
			defer resp.Body.Close()
			_, _ = io.Copy(io.Discard, resp.Body)
		}
		if err != nil || resp.StatusCode != http.StatusOK {
			w.WriteHeader(otherwise)
		}
	}
}

func TestTheCallsOfOneRequestHaveOneOrigin(t *testing.T) {
	var local, back gatetest.Recorder
	backend := serve(t, guarded(&back, answering(200), trustAll), false)
	call := calling(httplimit.Transport(&local, nil, trustAll), backend.URL, 500)
	var kept context.Context
	front := guarded(weir.Chain(), func(w http.ResponseWriter, r *http.Request) {
		call(w, r)
		call(w, r)
		kept = context.WithoutCancel(r.Context())
	})
	get(t.Context(), front, "/")
	get(t.Context(), front, "/")
	call(httptest.NewRecorder(), newGet(kept, "/"))

	for _, got := range [][]weir.Request{local.Requests(), back.Requests()} {
		require.Len(t, got, 5)
		for i, r := range got[:4] {
			assert.True(t, r.Nested)
			assert.Equal(t, local.Requests()[i/2*2].Origin, r.Origin)
		}
		assert.NotEqual(t, got[0].Origin, got[2].Origin)
		assert.False(t, got[4].Nested, "its request has ended")
	}
}

func TestAnOriginIsNotSentToStrangersOrPassedOnFromThem(t *testing.T) {
	var sent http.Header
	client := httplimit.Transport(weir.Chain(), inProcess(func(_ http.ResponseWriter, r *http.Request) { sent = r.Header }))
	var gate gatetest.Recorder
	proxy := guarded(&gate, func(_ http.ResponseWriter, r *http.Request) {
		resp, err := client.RoundTrip(r)
		if assert.NoError(t, err) {
			resp.Body.Close()
		}
	})
	r := newGet(t.Context(), apiURL)
	r.Header.Set("Weir-Origin", "1")
	r.Header.Set("X-Request-Id", "1")
	proxy.ServeHTTP(httptest.NewRecorder(), r)
	assert.Equal(t, http.Header{"X-Request-Id": {"1"}}, sent)
	assert.False(t, gate.Requests()[0].Nested)
	assert.Zero(t, gate.Requests()[0].Origin)
}

func TestARefusalReachesTheEntrance(t *testing.T) {
	for name, c := range map[string]struct {
		gate         weir.Gate
		deep, middle int
		want         weir.Outcome
	}{
		"503 turned into 500": {weir.Chain(), 503, 500, weir.Overload},
		"429 turned into 404": {weir.Chain(), 429, 404, weir.Overload},
		"refused locally":     {gatetest.Refusing{Err: weir.Reject(weir.AtLimit, 0)}, 200, 502, weir.Overload},
		"a fallback":          {weir.Chain(), 503, 200, weir.Success},
		"a plain fault":       {weir.Chain(), 500, 500, weir.Failure},
	} {
		var front gatetest.Recorder
		deep := httplimit.Transport(c.gate, inProcess(answering(c.deep)))
		middle := serve(t, guarded(weir.Chain(), calling(deep, apiURL, c.middle), trustAll), false)
		get(t.Context(), guarded(&front, calling(httplimit.Transport(weir.Chain(), nil, trustAll), middle.URL, 500)), "/")
		assert.Equal(t, []weir.Outcome{c.want}, front.Outcomes(), name)
	}
}

// workers is a backend that queues calls for n workers, and finishes abandoned ones too.
func workers(n int, each time.Duration) http.HandlerFunc {
	busy := make(chan struct{}, n)
	return func(http.ResponseWriter, *http.Request) {
		busy <- struct{}{}
		time.Sleep(each)
		<-busy
	}
}

func TestBackingOffDropsWholeRequests(t *testing.T) {
	const fanOut = 8
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		play(t, http.StatusText(status), func(t *testing.T, load *apitest.Load) {
			api := &apitest.API{Rate: 100, Window: time.Second, RoundTrip: roundTrip}
			client := httplimit.Transport(weir.Chain(), roundTripper(func(r *http.Request) (*http.Response, error) {
				resp, err := api.Transport().RoundTrip(r)
				if resp.StatusCode != http.StatusOK {
					resp.StatusCode = status
				}
				return resp, err
			}))
			var byUnsent [fanOut + 1]atomic.Int32
			load.Arrivals(50, 1, inProcess(guarded(weir.Chain(), func(_ http.ResponseWriter, r *http.Request) {
				var calls sync.WaitGroup
				var unsent atomic.Int32
				for range fanOut {
					calls.Go(func() {
						if fetch(r.Context(), client, apiURL) != nil {
							unsent.Add(1)
						}
					})
				}
				calls.Wait()
				byUnsent[unsent.Load()].Add(1)
			}).ServeHTTP), "http://front/")
			time.Sleep(30 * time.Second)
			assert.Greater(t, byUnsent[fanOut].Load(), int32(600))
			assert.Greater(t, float64(byUnsent[0].Load()+byUnsent[fanOut].Load()), 0.95*float64(load.Served.Load()))
		})
	}
}

func TestAClientInsideAServerKeepsTheProtectionBehindIt(t *testing.T) {
	const deadline = 500 * time.Millisecond
	served := map[string]int64{}
	for _, name := range []string{"plain", "limited"} {
		play(t, name, func(t *testing.T, load *apitest.Load) {
			protected := guarded(newLimiter(t, adaptive.Config{}), workers(10, 50*time.Millisecond))
			var client http.RoundTripper = inProcess(protected.ServeHTTP)
			if name == "limited" {
				client = limitedClient(t, adaptive.Queue{}, client)
			}
			var inTime atomic.Int64
			load.Arrivals(500, 1, apitest.Func(func(r *http.Request) (int, http.Header) {
				start, w := time.Now(), httptest.NewRecorder()
				if calling(client, apiURL, 502)(w, r); w.Code == http.StatusOK && time.Since(start) < deadline {
					inTime.Add(1)
				}
				return w.Code, nil
			}), "http://front/")
			time.Sleep(10 * time.Second)
			inTime.Store(0)
			time.Sleep(20 * time.Second)
			served[name] = inTime.Load()
		})
	}
	assert.Greater(t, served["plain"], int64(0.8*20*200))
	assert.Greater(t, float64(served["limited"]), 0.95*float64(served["plain"]))
}

func TestASharedLimiterBehindAKeyedGateIsNotCutByOneHost(t *testing.T) {
	play(t, "", func(t *testing.T, healthy *apitest.Load) {
		perHost, err := weir.NewKeyed(weir.KeyedConfig{New: func(string) (weir.Gate, error) { return weir.Chain(), nil }})
		require.NoError(t, err)
		shared := newLimiter(t, adaptive.Config{})
		client := httplimit.Transport(weir.Chain(perHost, shared), apitest.Func(func(r *http.Request) (int, http.Header) {
			if r.URL.Host == "down" {
				return http.StatusServiceUnavailable, nil
			}
			time.Sleep(50 * time.Millisecond)
			return http.StatusOK, nil
		}))
		down := apitest.NewLoad(t.Context())
		defer down.Stop()
		down.Arrivals(200, 1, client, "http://down/")
		healthy.Arrivals(200, 2, client, "http://up/")
		time.Sleep(20 * time.Second)
		assert.Zero(t, healthy.Unsent.Load())
		assert.Less(t, shared.Stats().Completed[weir.Overload], uint64(10))
	})
}
