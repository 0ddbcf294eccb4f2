package pacer

import "time"

const (
	// near is how far the search may be above the stated rate, as a factor, and still
	// be held to it. A statement that is further off has been misread.
	near = 1.06
	// A limit under leastLimit is nearly used up by any call, so that is no sign of its rate.
	leastLimit = 5
	// rounding is how far out a time in whole seconds may be.
	rounding = 2 * time.Second
)

// stated is the rate that an API's headers give. It spares the search the refusals
// with which it would keep testing that rate. It is never more than a ceiling, as
// other clients may be using the same quota.
type stated struct {
	limit    float64
	window   time.Duration
	enforced bool    // a call has been refused for it. Some APIs state limits that they do not keep to
	holds    float64 // calls for which the ceiling stays, since the quota was seen to be used up
}

func (s *stated) hear(q Quota, refused bool) {
	if q.Limit != s.limit {
		*s = stated{limit: q.Limit}
	}
	s.enforced = s.enforced || refused && q.Remaining < 1
	if q.Window > 0 {
		s.window = q.Window
	} else { // the longest time to a reset is that of a whole window, or of an empty bucket
		s.window = max(s.window, q.Reset)
	}
	if q.Remaining < 1 && q.Limit >= leastLimit {
		s.holds = 2*s.limit + usualHorizon
	}
}

// rate is zero if none is known.
func (s *stated) rate() float64 {
	if s.window <= 0 || !s.enforced {
		return 0
	}
	return s.limit / s.window.Seconds()
}

// ceiling counts an accepted call, and returns the rate to hold to, if there is one.
func (s *stated) ceiling(rate float64) (float64, bool) {
	s.holds = max(0, s.holds-1)
	return s.rate(), s.holds > 0 && rate >= s.rate() && rate <= near*s.rate()
}
