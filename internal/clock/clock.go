// Package clock is the system's implementation of weir.Clock.
package clock

import (
	"context"
	"time"

	"github.com/weir/weir"
)

// Or returns c, or a system clock if c is nil.
func Or(c weir.Clock) weir.Clock {
	if c != nil {
		return c
	}
	now := time.Now()
	return &system{start: now, unix: time.Duration(now.UnixNano())}
}

// system reads the wall clock once and the monotonic clock from then on, so
// that machines roughly agree on the time and none sees it jump.
type system struct {
	start time.Time
	unix  time.Duration
}

func (s *system) Now() time.Duration { return s.unix + time.Since(s.start) }

// Until returns the time that c shows as left before ctx's deadline, if it has one.
func Until(ctx context.Context, c weir.Clock) (time.Duration, bool) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0, false
	}
	if _, ok := c.(*system); ok {
		return time.Until(deadline), true // right even if the wall clock has been set since
	}
	return deadline.Sub(time.Unix(0, int64(c.Now()))), true
}
