package admit

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/record"
)

// Blame amends the default judgement of a request. If it did not succeed after one
// of its calls met overload, that is why, whatever its handler answered.
func Blame(r *record.Record, o weir.Outcome) weir.Outcome {
	if o != weir.Success && o != weir.Unused && r.Overloaded() {
		return weir.Overload
	}
	return o
}

// UnlessEnded amends the default judgement of a server's stream whose context has ended.
// A deadline is how a quiet stream is meant to end, so it says no more than a cancel.
func UnlessEnded(ctx context.Context, o weir.Outcome) weir.Outcome {
	if ctx.Err() != nil {
		return weir.Ignore
	}
	return o
}

// Jitter returns how many units of time to tell a refused caller to wait. That
// is at least wait and at least floor, plus a random part of up to floor or a
// quarter, so that callers refused together do not come back together.
func Jitter(wait, floor, unit time.Duration) int64 {
	units := int64((max(wait, floor)-1)/unit + 1)
	return units + rand.Int64N(1+max(int64(floor/unit), units/4))
}

// WorthRetrying reports whether a caller refused for reason should be told to come
// back. Time refills neither a stock nor a call chain's budget.
func WorthRetrying(reason weir.Reason) bool {
	return reason != weir.SoldOut && reason != weir.OverBudget
}

// RejectionOf returns the refusal that a gate's error stands for, or nil if it
// is no refusal. One that gives no known reason counts as [weir.AtLimit].
func RejectionOf(err error) *weir.Rejection {
	if r, ok := errors.AsType[*weir.Rejection](err); ok && int(r.Reason()) < weir.NumReasons {
		return r
	}
	if errors.Is(err, weir.ErrRejected) {
		return RejectionOf(weir.Reject(weir.AtLimit, 0))
	}
	return nil
}
