// Package apitest plays clients against a mock of a rate-limited API. It is meant
// for a testing/synctest bubble, where minutes pass in milliseconds.
package apitest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// A Meter is a way to count calls against a quota.
type Meter uint8

// The meters.
const (
	TokenBucket Meter = iota
	FixedWindow
	SlidingWindow
)

// Headers is a way to tell clients of a quota.
type Headers uint8

// The kinds of headers. All but Silent add Retry-After to a refusal.
const (
	Silent     Headers = iota
	RetryAfter         // only that
	Padded             // a Retry-After of a minute, whatever the truth
	IETF               // RateLimit and RateLimit-Policy
	Unix               // X-RateLimit-*, with a Unix time, as GitHub sends
	Durations          // x-ratelimit-*-requests, with a duration, as OpenAI sends
)

// An API is a RoundTripper that answers 429 beyond its quota.
type API struct {
	Meter   Meter
	Headers Headers
	// Rate is the calls allowed a second. Change it with SetRate.
	Rate float64
	// Window is the length of a window, or the time that an empty bucket takes to fill.
	Window time.Duration
	// An accepted call takes Latency, give or take 40%, beyond the RoundTrip that any call takes.
	Latency, RoundTrip time.Duration
	// Seed makes latencies and arrivals repeatable.
	Seed uint64

	mu      sync.Mutex
	random  *rand.Rand
	used    float64
	at      time.Time   // when used was last brought up to date
	log     []time.Time // of a sliding window
	counted Counts
}

// Counts is what an API has answered, and what its quota allowed in that time.
type Counts struct{ Accepted, Refused, Allowed float64 }

// Use is the share of the quota that was used.
func (c Counts) Use() float64 { return c.Accepted / c.Allowed }

// Waste is the share of the calls that were refused.
func (c Counts) Waste() float64 { return c.Refused / (c.Accepted + c.Refused) }

// SetRate changes the quota.
func (a *API) SetRate(rate float64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.Rate = rate
	a.used = min(a.used, a.limit())
}

// Measure sleeps for d, and returns the counts of that time.
func (a *API) Measure(d time.Duration) Counts {
	a.mu.Lock()
	a.counted = Counts{Allowed: a.Rate * d.Seconds()}
	a.mu.Unlock()
	time.Sleep(d)
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.counted
}

func (a *API) limit() float64 { return max(1, math.Round(a.Rate*a.Window.Seconds())) }

// Transport returns the way to the API.
func (a *API) Transport() http.RoundTripper { return Func(a.answer) }

// A Func is a RoundTripper that answers with a status and headers.
type Func func(*http.Request) (int, http.Header)

// RoundTrip implements [http.RoundTripper].
func (f Func) RoundTrip(r *http.Request) (*http.Response, error) {
	status, header := f(r)
	return &http.Response{StatusCode: status, Header: header, Body: http.NoBody, Request: r}, nil
}

func (a *API) answer(*http.Request) (int, http.Header) {
	a.mu.Lock()
	if a.random == nil {
		a.random = rand.New(rand.NewPCG(a.Seed, 1))
	}
	took := time.Duration(float64(a.RoundTrip) * (0.8 + 0.4*a.random.Float64()))
	now, status := time.Now(), http.StatusOK
	accepted, retry, reset := a.charge(now)
	if accepted {
		a.counted.Accepted++
		took += time.Duration(float64(a.Latency) * (0.6 + 0.8*a.random.Float64()))
	} else {
		a.counted.Refused++
		status = http.StatusTooManyRequests
	}
	header := a.describe(now, accepted, retry, reset)
	a.mu.Unlock()
	time.Sleep(took)
	return status, header
}

// charge counts a call if there is room. It returns the times until there is room
// for one, and until the quota is reset.
func (a *API) charge(now time.Time) (accepted bool, retry, reset time.Duration) {
	switch a.Meter {
	case TokenBucket:
		a.used = max(0, a.used-a.Rate*now.Sub(a.at).Seconds())
	case FixedWindow:
		if !now.Truncate(a.Window).Equal(a.at.Truncate(a.Window)) {
			a.used = 0
		}
	case SlidingWindow:
		for len(a.log) > 0 && now.Sub(a.log[0]) >= a.Window {
			a.log = a.log[1:]
		}
		a.used = float64(len(a.log))
	}
	a.at = now
	if accepted = a.used+1 <= a.limit()+1e-9; accepted {
		a.used++
	}
	switch a.Meter {
	case TokenBucket:
		perCall := float64(time.Second) / a.Rate
		return accepted, time.Duration((a.used + 1 - a.limit()) * perCall), time.Duration(a.used * perCall)
	case FixedWindow:
		reset = now.Truncate(a.Window).Add(a.Window).Sub(now)
	case SlidingWindow:
		if accepted {
			a.log = append(a.log, now)
		}
		reset = a.log[0].Add(a.Window).Sub(now)
	}
	return accepted, reset, reset
}

func (a *API) describe(now time.Time, accepted bool, retry, reset time.Duration) http.Header {
	if a.Headers == Silent {
		return nil
	}
	whole := func(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }
	limit, remaining := strconv.Itoa(int(a.limit())), strconv.Itoa(max(0, int(a.limit()-a.used)))
	h := http.Header{}
	switch a.Headers {
	case Padded:
		retry = time.Minute
	case IETF:
		h.Set("RateLimit-Policy", fmt.Sprintf(`"calls";q=%s;w=%s`, limit, whole(a.Window)))
		h.Set("RateLimit", fmt.Sprintf(`"calls";r=%s;t=%s`, remaining, whole(reset)))
	case Unix:
		h.Set("X-RateLimit-Limit", limit)
		h.Set("X-RateLimit-Remaining", remaining)
		h.Set("X-RateLimit-Reset", strconv.FormatInt(now.Add(reset+time.Second-1).Unix(), 10))
	case Durations:
		h.Set("x-ratelimit-limit-requests", limit)
		h.Set("x-ratelimit-remaining-requests", remaining)
		h.Set("x-ratelimit-reset-requests", reset.Round(time.Millisecond).String())
	}
	if !accepted {
		h.Set("Retry-After", whole(retry))
	}
	return h
}
