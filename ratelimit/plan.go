package ratelimit

import (
	"hash/maphash"
	"math"
	"math/bits"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/clock"
)

const (
	// minRate is one in 32 years. maxRate and maxUnits are a terabyte, at which
	// a float64 still tells single bytes apart.
	minRate, maxRate       = 1e-9, 1e12
	maxUnits         int64 = 1e12
	longestWait            = 24 * time.Hour
	longestWindow          = 366 * 24 * time.Hour
	// never is the delay of a call that time alone will not admit. It is 146
	// years, so that adding the present to it does not overflow.
	never time.Duration = 1 << 62
)

var systemClock = clock.Or(nil)

// A plan is a gate's settings with the defaults filled in. It never changes, so
// the million gates of a Keyed share one.
type plan struct {
	clock   weir.Clock
	maxWait time.Duration
	reason  weir.Reason
	rate    float64 // units a second, in the long run
	size    int64   // the most units that pass at once
	maxCost int64
	window  time.Duration
	warmUp  time.Duration
	// given holds the settings that have a default, as the user wrote them.
	given struct {
		clock   weir.Clock
		burst   int
		maxWait time.Duration
	}
	// periodBits is log2 of the nanoseconds over which utilisation is measured.
	periodBits uint8
}

var (
	recentPlans [256]atomic.Pointer[plan]
	planSeed    = maphash.MakeSeed()
)

// share completes p, and returns it or an equal plan that is already in use.
func share(p plan, c weir.Clock) *plan {
	p.given.clock, p.clock = c, c
	period := time.Second
	if p.rate > 0 {
		period = max(period, seconds(float64(p.size)/p.rate))
	}
	p.periodBits = uint8(bits.Len64(uint64(period - 1)))
	if c == nil {
		p.clock = systemClock
	} else if !reflect.ValueOf(c).Comparable() {
		return new(p)
	}
	key := [...]float64{p.rate, float64(p.size), float64(p.maxWait), float64(p.window)}
	place := &recentPlans[maphash.Comparable(planSeed, key)%uint64(len(recentPlans))]
	shared := place.Load()
	if shared == nil || *shared != p {
		shared = new(p)
		place.Store(shared)
	}
	return shared
}

// seconds rounds up to a Duration from zero to never.
func seconds(s float64) time.Duration {
	if s >= float64(never)/1e9 {
		return never
	}
	return max(time.Duration(math.Ceil(s*1e9)), 0)
}

func checkWait(d time.Duration) error { return check.Range("MaxWait", d, 0, longestWait) }
