package ticket

import (
	"context"
	"time"
)

// deadlineSlack allows for a deadline that two timers keep, perhaps on two
// machines: the first to fire cancels the call.
const deadlineSlack = 2 * time.Millisecond

// Cause returns the context's error if that is what ended a call, and otherwise err.
func Cause(ctx context.Context, err error) error {
	if ended := ctx.Err(); ended != nil {
		err = ended
	}
	if err == nil {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < deadlineSlack {
		return context.DeadlineExceeded
	}
	return err
}
