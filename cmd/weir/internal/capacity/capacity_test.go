package capacity_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/cmd/weir/internal/capacity"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim/scenario"
)

const ms = time.Millisecond

// A service of known capacity, which stands in for the transport so that it runs on a fake clock.
type service struct {
	workers    int
	work       time.Duration
	sigma      float64
	sharing    bool
	contention float64
	sheds      bool
	errorShare float64

	mu          sync.Mutex
	rng         *rand.Rand
	slots       chan struct{}
	calls, peak int
	active      int
	unfinished  sync.WaitGroup
}

func (s *service) capacity() float64 { return float64(s.workers) / s.work.Seconds() }

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	times, _ := strconv.Atoi(r.URL.Query().Get("times"))
	status := make(chan int, 1)
	s.unfinished.Go(func() { status <- s.serve(max(times, 1)) })
	select {
	case code := <-status:
		return &http.Response{StatusCode: code, Status: http.StatusText(code), Body: http.NoBody}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

// serve does a call that is some times the usual work.
func (s *service) serve(times int) int {
	s.mu.Lock()
	s.calls++
	work := time.Duration(float64(times) * float64(s.work) * math.Exp(s.sigma*(s.rng.NormFloat64()-s.sigma/2)))
	fails, full := s.rng.Float64() < s.errorShare, s.sheds && s.active >= s.workers
	s.mu.Unlock()
	if fails || full {
		return http.StatusServiceUnavailable
	}
	s.crowd(1)
	defer s.crowd(-1)
	if s.sharing {
		for range 5 {
			crowding := max(s.crowd(0), 1)
			time.Sleep(time.Duration(float64(work/5) * crowding * (1 + s.contention*(crowding-1))))
		}
		return http.StatusOK
	}
	s.slots <- struct{}{}
	time.Sleep(work)
	<-s.slots
	return http.StatusOK
}

func (s *service) crowd(change int) float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active += change
	s.peak = max(s.peak, s.active)
	return float64(s.active) / float64(s.workers)
}

func defaults() capacity.Config {
	return capacity.Config{URL: "http://127.0.0.1/", MaxRate: 5000, Step: 2 * time.Second, Timeout: 5 * time.Second}
}

func measure(t *testing.T, s *service, c capacity.Config) (r *capacity.Result, err error) {
	synctest.Test(t, func(t *testing.T) {
		s.rng, s.slots = rand.New(rand.NewPCG(1, 2)), make(chan struct{}, s.workers)
		c.Transport = s
		r, err = capacity.Measure(t.Context(), c)
		s.unfinished.Wait()
	})
	return r, err
}

func TestLimitIsWithinTenPercentOfKnownCapacity(t *testing.T) {
	testkit.LongSimulation(t)
	for name, s := range map[string]*service{
		"steady pool":     {workers: 8, work: 20 * ms},
		"varied pool":     {workers: 24, work: 40 * ms, sigma: 0.5},
		"one worker":      {workers: 1, work: 15 * ms, sigma: 0.3},
		"slow calls":      {workers: 6, work: 900 * ms, sigma: 0.3},
		"heavy tail":      {workers: 16, work: 30 * ms, sigma: 1},
		"shared cores":    {workers: 4, work: 10 * ms, sigma: 0.3, sharing: true},
		"contention":      {workers: 8, work: 20 * ms, sigma: 0.2, sharing: true, contention: 0.1},
		"sheds itself":    {workers: 20, work: 40 * ms, sigma: 0.3, sheds: true},
		"some always 5xx": {workers: 10, work: 25 * ms, sigma: 0.3, errorShare: 0.1},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := measure(t, s, defaults())
			require.NoError(t, err)
			assert.Equal(t, capacity.Knee, r.Ending)
			assert.InEpsilon(t, s.capacity(), r.Limit, 0.1)
			assert.Greater(t, r.Safe, 0.2*r.Limit)
			assert.Less(t, r.Safe, 0.9*r.Limit)
			assert.Equal(t, s.sheds, r.Sheds())

			f, err := scenario.Parse(r.Scenario())
			require.NoError(t, err)
			assert.InDelta(t, s.workers, f.Phases[0].Backends[0].Workers, 0.15*float64(s.workers))
			assert.InDelta(t, s.errorShare, f.Phases[0].Backends[0].ErrorShare, 0.03)
			if s.sigma > 0 && !s.sharing || s.contention > 0 {
				assert.Equal(t, s.sharing, f.Tiers[0].Sharing)
			}
			_, err = adaptive.New(r.Settings())
			assert.NoError(t, err)
		})
	}
}

func TestLoadNeverPassesTheStatedMaximum(t *testing.T) {
	c := defaults()
	c.MaxRate = 60
	r, err := measure(t, &service{workers: 50, work: ms}, c)
	require.NoError(t, err)
	assert.Equal(t, capacity.MaxRate, r.Ending)
	assert.InEpsilon(t, 60, r.Limit, 0.05)
	assert.Zero(t, r.Settings().MaxLimit, "the knee is not known")
	for _, s := range r.Steps {
		assert.LessOrEqual(t, s.Sent, 61.0)
	}
}

func TestOverloadEndsBeforeTheBacklogIsLong(t *testing.T) {
	s, c := &service{workers: 10, work: 20 * ms}, defaults()
	c.Step = 10 * time.Second
	_, err := measure(t, s, c)
	require.NoError(t, err)
	assert.Less(t, float64(s.peak), s.capacity(), "under a second's work")
}

func TestAServiceThatOnlyFailsIsNotLoaded(t *testing.T) {
	s := &service{workers: 1, work: ms, errorShare: 1}
	_, err := measure(t, s, defaults())
	require.ErrorContains(t, err, "most calls fail even one at a time: Service Unavailable")
	assert.Less(t, s.calls, 250)
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAGeneratorThatRunsOutOfSocketsIsBlamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int32
		c := defaults()
		c.Transport = transportFunc(func(*http.Request) (*http.Response, error) {
			defer open.Add(-1)
			if open.Add(1) > 10 {
				return nil, errors.New("socket: too many open files")
			}
			time.Sleep(50 * ms)
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		r, err := capacity.Measure(t.Context(), c)
		require.NoError(t, err)
		assert.Equal(t, capacity.Generator, r.Ending)
	})
}

func TestAServiceThatStaysDownStopsTheTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		c := defaults()
		c.Transport = transportFunc(func(*http.Request) (*http.Response, error) {
			if calls.Add(1) > 500 {
				return nil, errors.New("connection refused")
			}
			time.Sleep(5 * ms)
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		})
		_, err := capacity.Measure(t.Context(), c)
		require.ErrorContains(t, err, "has not recovered")
	})
}

func TestRedirectsAreNotFollowedAndAnInterruptStops(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var calls, followed atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			followed.Add(1)
		} else if calls.Add(1) == 3 {
			interrupt()
		}
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	}))
	defer server.Close()
	c := defaults()
	c.URL = server.URL
	_, err := capacity.Measure(ctx, c)
	require.ErrorContains(t, err, "interrupted")
	assert.Zero(t, followed.Load())
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*capacity.Config){
		"want a URL": func(c *capacity.Config) { c.URL = "127.0.0.1:8080" },
		"MaxRate":    func(c *capacity.Config) { c.MaxRate = math.NaN() },
		"Step":       func(c *capacity.Config) { c.Step = ms },
		"Timeout":    func(c *capacity.Config) { c.Timeout = 0 },
	} {
		c := defaults()
		change(&c)
		_, err := measure(t, &service{workers: 1, work: ms}, c)
		assert.ErrorContains(t, err, want)
	}
}
