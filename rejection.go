package weir

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/check"
)

// ErrRejected matches every refusal by a gate, through [errors.Is].
var ErrRejected = errors.New("weir: rejected")

// Reason is why a gate refused a call.
type Reason uint8

// The reasons for a refusal.
const (
	AtLimit     Reason = iota // the concurrency limit is reached
	QueueFull                 // so is the size of the wait queue
	Stale                     // the call waited too long
	Deadline                  // the call could not end before its context does
	Backoff                   // the backend has been refusing calls
	BreakerOpen               // the backend has been failing
	Unavailable               // the store behind a quota or stock cannot be used
	KeyLimit                  // a Keyed has no room for the key
	OverRate                  // the rate limit is reached
	OverQuota                 // the fleet's quota is used up
	OverBudget                // the call chain's allowance is spent
	SoldOut                   // the stock is gone
)

// NumReasons is the number of reasons.
const NumReasons = len(reasonNames)

var reasonNames = [...]string{
	"at_limit", "queue_full", "stale", "deadline", "backoff", "breaker_open",
	"unavailable", "key_limit", "over_rate", "over_quota", "over_budget", "sold_out",
}

func (r Reason) String() string { return check.NameOf(reasonNames[:], r) }

// Exhausted reports whether the caller used up an allowance (HTTP 429), as
// opposed to the service being unable to take the call (HTTP 503).
func (r Reason) Exhausted() bool { return r >= OverRate }

// A Rejection is the error of a gate that refused a call. Get it with
// [errors.As] on a *Rejection. Rejections are immutable and shared.
type Rejection struct {
	reason     Reason
	retryAfter time.Duration
	why        *why
}

type why struct {
	route   string
	explain func() string
}

// Route names the route whose limit refused the call, or is empty.
func (r *Rejection) Route() string {
	if r.why == nil {
		return ""
	}
	return r.why.route
}

// Explanation says in a sentence or two why the limit that refused the call is in
// force now, or is empty. It may name other routes, so it is for the service's own
// logs, and not for its callers.
func (r *Rejection) Explanation() string {
	if r.why == nil {
		return ""
	}
	return r.why.explain()
}

// Reason says why the call was refused.
func (r *Rejection) Reason() Reason { return r.reason }

// RetryAfter is the earliest that another try is worth making, in whole
// milliseconds. Zero means that the gate cannot tell, or that waiting will not help.
func (r *Rejection) RetryAfter() time.Duration { return r.retryAfter }

func (r *Rejection) Error() string {
	text := ErrRejected.Error() + ": " + r.reason.String()
	if r.retryAfter > 0 {
		text += ", retry after " + r.retryAfter.String()
	}
	return text
}

// Unwrap returns [ErrRejected].
func (r *Rejection) Unwrap() error { return ErrRejected }

// recentRejections keeps refusal, the hot path under overload, from allocating.
// It has a place for each millisecond of a four-second delay.
var recentRejections [4096]atomic.Pointer[Rejection]

// Reject returns the error with which a gate refuses a call. It rounds the
// delay up to a millisecond, and does not allocate for a recently used one.
func Reject(reason Reason, retryAfter time.Duration) error {
	const ms = time.Millisecond
	millis := (min(max(retryAfter, 0), math.MaxInt64-ms) + ms - 1) / ms
	want := Rejection{reason: reason, retryAfter: millis * ms}

	const places = uint64(len(recentRejections))
	place := &recentRejections[(uint64(millis)+uint64(reason)*(places/uint64(NumReasons)))%places]
	if r := place.Load(); r != nil && *r == want {
		return r
	}
	r := new(want)
	place.Store(r)
	return r
}

// RejectRoute returns a rejection for a gate to keep, and to return each time
// that it refuses a call on route for that reason. It calls explain only when
// asked for its Explanation.
func RejectRoute(reason Reason, route string, explain func() string) error {
	return &Rejection{reason: reason, why: &why{route, explain}}
}
