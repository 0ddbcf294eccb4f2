// Package apiquota compares clients of a rate-limited API, in virtual time:
//
//	go test ./apiquota -v -play
package apiquota

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/apitest"
	"github.com/weir/weir/middleware/httplimit"
)

var enabled = flag.Bool("play", false, "play the jobs, which takes half a minute")

// A job is a batch job's workers, who always have another call to make.
type job struct {
	name             string
	meter            apitest.Meter
	headers          apitest.Headers
	window, latency  time.Duration
	rates            []float64 // the quota, for a stage each
	stage            time.Duration
	clients, workers int
}

const s, ms = time.Second, time.Millisecond

var jobs = []job{
	{"100/s bucket, 20 ms calls", apitest.TokenBucket, apitest.Silent, s, 0, []float64{100}, 120 * s, 1, 10},
	{"10/s bucket, 3.5 s calls", apitest.TokenBucket, apitest.Silent, s, 3500 * ms, []float64{10}, 600 * s, 1, 100},
	{"2/s bucket, 30 s calls", apitest.TokenBucket, apitest.Silent, 5 * s, 30 * s, []float64{2}, 3600 * s, 1, 100},
	{"50 in each second", apitest.FixedWindow, apitest.Silent, s, 200 * ms, []float64{50}, 180 * s, 1, 30},
	{"600 in each minute", apitest.FixedWindow, apitest.Silent, 60 * s, s, []float64{10}, 1200 * s, 1, 30},
	{"20 in any second", apitest.SlidingWindow, apitest.Silent, s, 500 * ms, []float64{20}, 300 * s, 1, 30},
	{"20/s, then 60, then 10", apitest.TokenBucket, apitest.Silent, s, 500 * ms, []float64{20, 60, 10}, 120 * s, 1, 50},
	{"50/s for five clients", apitest.TokenBucket, apitest.Silent, s, 500 * ms, []float64{50}, 300 * s, 5, 15},
	{"600 a minute, Retry-After", apitest.FixedWindow, apitest.RetryAfter, 60 * s, s, []float64{10}, 1200 * s, 1, 30},
	{"600 a minute, RateLimit", apitest.FixedWindow, apitest.IETF, 60 * s, s, []float64{10}, 1200 * s, 1, 30},
	{"10/s, x-ratelimit-*", apitest.TokenBucket, apitest.Durations, s, s, []float64{10}, 600 * s, 1, 30},
}

var clients = []struct {
	name string
	wrap func(*testing.T, http.RoundTripper) http.RoundTripper
}{
	{"no limiter", func(_ *testing.T, base http.RoundTripper) http.RoundTripper { return base }},
	{"AWS adaptive", func(_ *testing.T, base http.RoundTripper) http.RoundTripper {
		return awsClient{retry.NewAdaptiveMode(), base}
	}},
	{"weir", func(t *testing.T, base http.RoundTripper) http.RoundTripper {
		limiter, err := adaptive.New(adaptive.Config{Queue: adaptive.Queue{Backpressure: true}})
		require.NoError(t, err)
		return httplimit.Transport(limiter, base)
	}},
}

// awsClient treats each call as the SDK's retry middleware treats an attempt.
type awsClient struct {
	mode *retry.AdaptiveMode
	base http.RoundTripper
}

type throttled struct{}

func (throttled) Error() string     { return "throttled" }
func (throttled) ErrorCode() string { return "ThrottlingException" }

func (c awsClient) RoundTrip(r *http.Request) (*http.Response, error) {
	release, err := c.mode.GetAttemptToken(ticking{r.Context()})
	if err != nil {
		return nil, err
	}
	resp, err := c.base.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		return resp, release(throttled{})
	}
	_ = release(err) // it only returns retry tokens, and none were taken
	return resp, err
}

// ticking makes each of the SDK's sleeps take some time, as it does on a real clock.
// It may ask for none, and would then spin for ever on a virtual one.
type ticking struct{ context.Context }

func (c ticking) Done() <-chan struct{} {
	time.Sleep(time.Microsecond)
	return c.Context.Done()
}

// play counts from the first call, so the search for the rate is included.
func (j job) play(t *testing.T, wrap func(*testing.T, http.RoundTripper) http.RoundTripper) (total apitest.Counts) {
	synctest.Test(t, func(t *testing.T) {
		api := &apitest.API{Meter: j.meter, Headers: j.headers, Rate: j.rates[0], Window: j.window, Latency: j.latency, RoundTrip: 50 * ms}
		load := apitest.NewLoad(t.Context())
		defer load.Stop()
		time.AfterFunc(ms, func() {
			for range j.clients {
				load.Workers(j.workers, wrap(t, api.Transport()), "http://api/orders")
			}
		})
		for _, rate := range j.rates {
			api.SetRate(rate)
			got := api.Measure(j.stage)
			total = apitest.Counts{Accepted: total.Accepted + got.Accepted, Refused: total.Refused + got.Refused, Allowed: total.Allowed + got.Allowed}
		}
		assert.Zero(t, load.Unsent.Load(), j.name)
	})
	return total
}

func TestQuotas(t *testing.T) {
	if !*enabled {
		t.Skip("it needs -play")
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', tabwriter.AlignRight)
	defer table.Flush()
	fmt.Fprint(table, "quota used / calls refused, %\t")
	for _, c := range clients {
		fmt.Fprint(table, c.name, "\t")
	}
	use, waste := make([]float64, len(clients)), make([]float64, len(clients))
	for _, j := range jobs {
		fmt.Fprint(table, "\n", j.name, "\t")
		for i, c := range clients {
			got := j.play(t, c.wrap)
			use[i], waste[i] = use[i]+got.Use(), waste[i]+got.Waste()
			fmt.Fprintf(table, "%.1f / %4.1f\t", 100*got.Use(), 100*got.Waste())
		}
	}
	fmt.Fprint(table, "\nmean\t")
	for i := range clients {
		fmt.Fprintf(table, "%.1f / %4.1f\t", 100*use[i]/float64(len(jobs)), 100*waste[i]/float64(len(jobs)))
	}
	fmt.Fprintln(table)
}
