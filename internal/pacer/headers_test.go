package pacer_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/pacer"
)

func header(text string) http.Header {
	h := http.Header{}
	for line := range strings.SplitSeq(text, "|") {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	return h
}

// A bubble's clock starts at 2000-01-01T00:00:00Z, which is 946684800.
func TestQuotasAreReadInEachSpelling(t *testing.T) {
	plain := pacer.Quota{Known: true, Limit: 100, Remaining: 7, Reset: 30 * time.Second}
	windowed, noReset := plain, plain
	windowed.Window, noReset.Reset = time.Minute, 0
	const x = "X-RateLimit-Limit: 100|X-RateLimit-Remaining: 7|"
	for text, want := range map[string]pacer.Quota{
		`RateLimit: "m";r=7;t=30|RateLimit-Policy: "m";q=100;w=60`:                                                                                   windowed,
		`RateLimit: "d";r=900;t=5000|RateLimit: "m"; r=7; t=30|RateLimit-Policy: "d";q=1000,"m";q=100;w=60`:                                          windowed,
		`RateLimit: "b";r=7;t=30|RateLimit-Policy: "b";q=100;qu="content-bytes";w=60`:                                                                {Known: true, Remaining: 7, Reset: 30 * time.Second},
		"RateLimit: limit=100, remaining=7, reset=30|RateLimit-Policy: 10;w=1, 100;w=60":                                                             windowed,
		"RateLimit-Limit: 100, 100;w=60|RateLimit-Remaining: 7|RateLimit-Reset: 30":                                                                  windowed,
		"x-rate-limit-limit: 100|x-rate-limit-remaining: 7|x-rate-limit-reset: 946684830":                                                            plain,
		"x-ratelimit-limit-requests: 100|x-ratelimit-remaining-requests: 7|x-ratelimit-reset-requests: 0m30s":                                        plain,
		"anthropic-ratelimit-requests-limit: 100|anthropic-ratelimit-requests-remaining: 7|anthropic-ratelimit-requests-reset: 2000-01-01T00:00:30Z": plain,

		x + "X-RateLimit-Reset: 30":                                            plain,
		x + "X-RateLimit-Reset: 946684830000":                                  plain,
		x + "X-RateLimit-Reset: 946684899.5|X-RateLimit-Reset-After: 30.0":     plain,
		x + "X-RateLimit-Reset: 946688430|Date: Sat, 01 Jan 2000 01:00:00 GMT": plain,
		x + "X-RateLimit-Reset: 946684700":                                     noReset,
		x + "X-RateLimit-Reset: 99999999":                                      noReset,
		x + "X-RateLimit-Reset: -5s":                                           noReset,
		x + "X-RateLimit-Reset: NaN":                                           noReset,

		"X-RateLimit-Remaining: -1":                    {},
		"X-RateLimit-Remaining: Inf":                   {},
		"RateLimit: ;;r=,,=":                           {},
		"RateLimit: " + strings.Repeat("a;r=1,", 1000): {},
	} {
		synctest.Test(t, func(t *testing.T) { assert.Equal(t, want, pacer.ReadQuota(header(text), time.Now()), text) })
	}
}

func TestWaitsAreReadInEachSpelling(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"Retry-After: 7":                             7 * time.Second,
		"Retry-After: 1.5":                           1500 * time.Millisecond,
		"Retry-After: 2|retry-after-ms: 1250":        1250 * time.Millisecond,
		"Retry-After: Sat, 01 Jan 2000 00:00:30 GMT": 30 * time.Second,
		"Retry-After: Fri, 31 Dec 1999 00:00:00 GMT": 0,
		"Retry-After: -1":                            0,
		"Retry-After: 1e300":                         0,
		"Retry-After: soon":                          0,
	} {
		synctest.Test(t, func(t *testing.T) { assert.Equal(t, want, pacer.ReadWait(header(text)), text) })
	}
}

func TestAResponseWithNoQuotaCostsNoAllocation(t *testing.T) {
	h, now := header("Content-Type: text/plain|Date: Sat, 01 Jan 2000 01:00:00 GMT"), time.Now()
	assert.Zero(t, testing.AllocsPerRun(10, func() { pacer.ReadQuota(h, now) }))
}
