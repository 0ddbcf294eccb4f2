package clock_test

import (
	"context"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
)

func TestARenewedSleeperEndsOnTimeWhateverCameBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, random := clock.Or(nil), rand.New(rand.NewPCG(1, 2))
		draw := func() time.Duration { return time.Duration(random.IntN(8)) * 200 * time.Millisecond }
		var s weir.Sleeper
		for range 2000 {
			s = clock.Renew(c, s)
			length, wake, deadline, start := draw(), draw(), draw(), time.Now()
			if random.IntN(10) == 0 {
				length = math.MaxInt64
			}
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			if random.IntN(2) == 0 {
				ctx, deadline = context.Background(), math.MaxInt64
			}
			waker := time.AfterFunc(wake, s.Wake)
			s.Sleep(ctx, length)
			require.Equal(t, min(length, wake, deadline), time.Since(start))
			waker.Stop()
			cancel()
			synctest.Wait()
			s.Wake() // too late to count
			time.Sleep(draw() / 4)
		}
	})
}

func TestASleeperIsNotCarriedBetweenBubbles(t *testing.T) {
	c := clock.Or(nil)
	var s weir.Sleeper
	for range 2 {
		s = clock.Renew(c, s)
		s.Sleep(t.Context(), time.Microsecond)
		for range 2 {
			synctest.Test(t, func(t *testing.T) {
				start := time.Now()
				s = clock.Renew(c, s)
				s.Sleep(t.Context(), time.Hour)
				require.Equal(t, time.Hour, time.Since(start))
			})
		}
	}
}
