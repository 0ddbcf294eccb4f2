package admit

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/weir/weir"
)

// Interrupted is the outcome of a call that err cut short.
func Interrupted(err error) weir.Outcome {
	if errors.Is(err, context.Canceled) {
		return weir.Ignore
	}
	if errors.Is(err, weir.ErrRejected) { // by a gate further in, so it was never sent
		return weir.Unused
	}
	if timeout, ok := errors.AsType[timeoutError](err); ok && timeout.Timeout() {
		return weir.Overload
	}
	return weir.Failure
}

type timeoutError interface {
	error
	Timeout() bool
}

// Jitter returns how many units of time to tell a refused caller to wait. That
// is at least wait and at least floor, plus a random part of up to floor or a
// quarter, so that callers refused together do not come back together.
func Jitter(wait, floor, unit time.Duration) int64 {
	units := int64((max(wait, floor)-1)/unit + 1)
	return units + rand.Int64N(1+max(int64(floor/unit), units/4))
}
