package cache_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/guard/cache"
)

func TestALoadsContextIsLikeAnyWithADeadline(t *testing.T) {
	type name struct{}
	for _, watched := range []bool{false, true} {
		for took, want := range map[time.Duration]error{time.Second: context.Canceled, time.Minute: context.DeadlineExceeded} {
			synctest.Test(t, func(t *testing.T) {
				caller, leave := context.WithCancelCause(context.WithValue(t.Context(), name{}, "ann"))
				seen := make(chan context.Context, 2)
				c, err := cache.New(cache.Config[int, int]{TTL: time.Hour, Load: func(ctx context.Context, _ int) (int, error) {
					if seen <- ctx; watched {
						child, cancel := context.WithCancel(ctx)
						t.Cleanup(cancel)
						seen <- child
					}
					leave(errors.New("the caller left"))
					time.Sleep(took)
					return 0, nil
				}})
				require.NoError(t, err)
				start := time.Now()
				_, err = c.Get(caller, 1)
				require.ErrorIs(t, err, context.Canceled)

				time.Sleep(time.Hour)
				for len(seen) > 0 {
					ctx := <-seen
					deadline, _ := ctx.Deadline()
					require.Equal(t, 10*time.Second, deadline.Sub(start))
					require.Equal(t, []any{want, want, "ann"}, []any{ctx.Err(), context.Cause(ctx), ctx.Value(name{})})
					<-ctx.Done()
				}
			})
		}
	}
}
