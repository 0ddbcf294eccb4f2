package pacer

import (
	"math"
	"math/bits"
	"time"

	"github.com/weir/weir/internal/backoff"
)

const (
	// leastRefusals keeps a hiccup from starting the pacing.
	leastRefusals = 8
	// The counts are halved at mostRefusals, so that a change shows, and dropped
	// after quietCalls calls with none.
	mostRefusals, quietCalls = 192, 200
	// heavyShare is a share of refusals that is worth a trial whatever its pattern, at the
	// next of the looks that come every lookCalls calls or more. severeShare does not wait.
	heavyShare, severeShare, lookCalls = 0.37, 0.6, 64
	// These are standard errors. A test that is made at every call needs many.
	sure, likely = 4, 1.5
)

// A suspicion watches refusals while nothing is paced. Faults strike calls at
// random. A quota refuses in bunches or at even steps, or refuses a great many.
type suspicion struct {
	began, latest time.Duration
	sent, refused float64
	repeats       float64 // refusals that came straight after another
	clean         int     // calls since the last refusal
	excuse        backoff.Excuse
	nextLook      time.Duration // the earliest
}

// observe reports whether the refusals now look like those of a quota.
func (s *suspicion) observe(c call, heavy float64) bool {
	s.excuse.Count()
	before := s.latest
	s.latest = c.sent
	if s.sent >= lookCalls && s.refused >= leastRefusals && c.sent >= s.nextLook && s.crossesLook(before) && s.exceeds(heavy, likely) {
		return true
	}
	if !c.refused {
		if s.clean++; s.clean >= quietCalls {
			*s = suspicion{}
		} else if s.sent > 0 {
			s.sent++
		}
		return false
	}
	if s.sent == 0 {
		s.began = c.sent
	} else if s.clean == 0 {
		s.repeats++
	}
	s.sent, s.refused, s.clean = s.sent+1, s.refused+1, 0
	if s.refused >= mostRefusals {
		s.sent, s.refused, s.repeats, s.began = s.sent/2, s.refused/2, s.repeats/2, s.began+(c.sent-s.began)/2
	}
	if s.refused < leastRefusals {
		return false
	}
	if s.excuse.Stands() {
		return s.exceeds(s.excuse.Allows(0), sure-1)
	}
	return s.exceeds(severeShare, sure-1) || s.patterned()
}

// crossesLook reports whether a look has come due since before. Looks fall on round
// numbers of seconds, so that clients which share a quota start together. One that
// held back alone would only give way to the others.
func (s *suspicion) crossesLook(before time.Duration) bool {
	sent, _ := s.rates()
	every := time.Second << bits.Len64(uint64(lookCalls/sent))
	return before/every != s.latest/every
}

func (s *suspicion) exceeds(share, errors float64) bool {
	return s.refused-share*s.sent > errors*math.Sqrt(s.sent*share*(1-share))
}

// patterned reports whether a call's fate depends on that of the one before.
func (s *suspicion) patterned() bool {
	share := s.refused / s.sent
	expected := (s.refused - 1) * share
	return math.Abs(s.repeats-expected) > 1+sure*math.Sqrt(expected)*(1-share)
}

// rates returns the calls sent and accepted a second. The second is zero if too
// few were accepted to tell.
func (s *suspicion) rates() (sent, accepted float64) {
	seconds := max(s.latest-s.began, time.Millisecond).Seconds()
	if s.sent-s.refused >= leastRefusals/2 {
		accepted = (s.sent - s.refused) / seconds
	}
	return s.sent / seconds, accepted
}
