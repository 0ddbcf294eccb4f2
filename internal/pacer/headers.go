package pacer

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// longestWait is the longest window in use, a month. A longer time makes no sense.
	longestWait = 31 * 24 * time.Hour
	// A reset of over unixSeconds is a Unix time, and over unixMillis is one in
	// milliseconds. Both are in 1973.
	unixSeconds, unixMillis = 1e8, 1e11
	// skewNoticed is the least difference of clocks that a Date header can show.
	skewNoticed = 2 * time.Second
	// maxFieldBytes is room for a dozen policies.
	maxFieldBytes = 1024
)

// A Quota is what a response's headers say of the quota that is nearest its end.
type Quota struct {
	// Known says that Remaining was given. Any other field may be zero for unknown.
	Known            bool
	Limit, Remaining float64
	// Reset is the time from the call's sending until the quota is whole again.
	Reset time.Duration
	// Window is the time in which Limit calls are allowed.
	Window time.Duration
}

// spellings has the families of three headers, in canonical form.
var spellings = []struct{ limit, remaining, reset string }{
	{"Ratelimit-Limit", "Ratelimit-Remaining", "Ratelimit-Reset"},
	{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Limit", "X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
	{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
	{"Anthropic-Ratelimit-Requests-Limit", "Anthropic-Ratelimit-Requests-Remaining", "Anthropic-Ratelimit-Requests-Reset"},
}

// ReadQuota reads the headers of a response to a call sent at the given time.
func ReadQuota(h http.Header, sent time.Time) Quota {
	if q := readStructured(h); q.Known {
		return q
	}
	for _, names := range spellings {
		remaining, ok := number(first(h, names.remaining))
		if !ok {
			continue
		}
		q := Quota{Known: true, Remaining: remaining}
		limit, policies, _ := strings.Cut(field(h, names.limit), ",") // as in "100, 100;w=60"
		limit, _, _ = strings.Cut(limit, ";")
		q.Limit, _ = number(limit)
		q.Window = windowOf(cmp.Or(policies, field(h, "Ratelimit-Policy")), q.Limit)
		q.Reset = readTime(h, cmp.Or(first(h, "X-Ratelimit-Reset-After"), first(h, names.reset)), sent)
		return q
	}
	return Quota{}
}

// readStructured reads the IETF drafts' RateLimit field, in either of its forms:
//
//	"hour";r=50;t=30, "day";r=900;t=7200
//	limit=100, remaining=50, reset=30
func readStructured(h http.Header) (q Quota) {
	text := field(h, "Ratelimit")
	if text == "" {
		return q
	}
	policies := field(h, "Ratelimit-Policy")
	if q.Remaining, q.Known = parameter(text, ",", "remaining"); q.Known {
		q.Limit, _ = parameter(text, ",", "limit")
		q.Reset, q.Window = duration(parameter(text, ",", "reset")), windowOf(policies, q.Limit)
		return q
	}
	for item := range strings.SplitSeq(text, ",") {
		remaining, ok := parameter(item, ";", "r")
		if !ok || q.Known && remaining >= q.Remaining {
			continue
		}
		q = Quota{Known: true, Remaining: remaining, Reset: duration(parameter(item, ";", "t"))}
		for policy := range strings.SplitSeq(policies, ",") {
			countsCalls := !strings.Contains(policy, "qu=") || strings.Contains(policy, `qu="request`)
			if nameOf(policy) == nameOf(item) && countsCalls {
				q.Limit, _ = parameter(policy, ";", "q")
				q.Window = duration(parameter(policy, ";", "w"))
			}
		}
	}
	return q
}

// windowOf finds a limit's window among policies such as "10;w=1, 100;w=60".
func windowOf(policies string, limit float64) time.Duration {
	for policy := range strings.SplitSeq(policies, ",") {
		if quota, ok := number(nameOf(policy)); ok && quota == limit {
			return duration(parameter(policy, ";", "w"))
		}
	}
	return 0
}

// ReadWait returns the wait that a refusal's headers ask for, or zero.
func ReadWait(h http.Header) time.Duration {
	if millis, ok := number(first(h, "Retry-After-Ms")); ok {
		return duration(millis/1000, true)
	}
	return readTime(h, first(h, "Retry-After"), time.Now())
}

// readTime reads seconds, a duration such as "6m0s", a Unix time or a date, and
// returns how long after from that is. It returns zero for what makes no sense.
func readTime(h http.Header, text string, from time.Time) time.Duration {
	var at time.Time
	n, numeric := number(text)
	switch {
	case text == "":
		return 0
	case numeric && n >= unixMillis:
		at = time.UnixMilli(int64(n))
	case numeric && n >= unixSeconds:
		at = time.UnixMilli(int64(n * 1000))
	case numeric:
		return duration(n, true)
	default:
		d, err := time.ParseDuration(text)
		if err == nil {
			return duration(d.Seconds(), true)
		}
		if at, err = time.Parse(time.RFC3339, text); err != nil {
			at, _ = http.ParseTime(text) // the zero time is long past
		}
	}
	// The server's clock read Date at some time between from and now.
	if date, err := http.ParseTime(first(h, "Date")); err == nil && (from.Sub(date) > skewNoticed || time.Until(date) > skewNoticed) {
		from = date
	}
	return duration(at.Sub(from).Seconds(), true)
}

func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// field joins the lines of a list.
func field(h http.Header, name string) string {
	if text := strings.Join(h[name], ","); len(text) <= maxFieldBytes {
		return text
	}
	return ""
}

func nameOf(item string) string {
	name, _, _ := strings.Cut(item, ";")
	return strings.TrimSpace(name)
}

// parameter finds the number in "key=number", among parts that separator divides.
func parameter(text, separator, key string) (float64, bool) {
	for part := range strings.SplitSeq(text, separator) {
		if name, value, _ := strings.Cut(strings.TrimSpace(part), "="); name == key {
			return number(value)
		}
	}
	return 0, false
}

// number reads one that is neither negative nor absurd.
func number(text string) (float64, bool) {
	if text == "" { // the usual case, for which ParseFloat would allocate an error
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(n >= 0 && n < 1e15) {
		return 0, false
	}
	return n, true
}

func duration(secs float64, ok bool) time.Duration {
	if !ok || secs < 0 || secs > longestWait.Seconds() {
		return 0
	}
	return time.Duration(secs * float64(time.Second))
}
