package pacer

import (
	"math"
	"time"

	"github.com/weir/weir/internal/backoff"
)

const (
	// leastRefusals keeps a hiccup from starting the pacing.
	leastRefusals = 8
	// The counts are halved at mostRefusals, so that a change shows, and dropped
	// after quietCalls calls with none.
	mostRefusals, quietCalls = 192, 200
	// heavyShare is a share of refusals that is worth a trial whatever its pattern.
	heavyShare = 0.37
	// sure is a number of standard errors. It is high because every call is a new look.
	sure = 4
)

// A suspicion watches refusals while nothing is paced. Faults strike calls at
// random. A quota refuses in bunches or at even steps, or refuses a great many.
type suspicion struct {
	began, latest time.Duration
	sent, refused float64
	repeats       float64 // refusals that came straight after another
	clean         int     // calls since the last refusal
	excuse        backoff.Excuse
}

// observe reports whether the refusals now look like those of a quota.
func (s *suspicion) observe(c call) bool {
	s.excuse.Count()
	s.latest = c.sent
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
	return s.exceeds(s.excuse.Allows(heavyShare)) || !s.excuse.Stands() && s.patterned()
}

func (s *suspicion) exceeds(share float64) bool {
	return s.refused-share*s.sent > (sure-1)*math.Sqrt(s.sent*share*(1-share))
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
