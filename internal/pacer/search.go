package pacer

import (
	"math"
	"time"
)

const (
	// The rate stays between one call a minute and more than any client sends.
	leastRate, mostRate = 1.0 / 60, 1e7
	// step sets the size of the saw-tooth: a refusal takes step/horizon off the rate,
	// and horizon accepted calls put it back.
	step = 2
	// A search starts with firstHorizon, for big steps, and each refusal lengthens it
	// by a factor of settling until it is the usual one.
	firstHorizon, settling = 12, 1.3
	// usualHorizon holds at 10 calls a second, and leaves one call in forty refused.
	// It grows as the rate to the power of fairness, so that of the clients that
	// share a quota the slower ones gain.
	usualHorizon, fairness = 56, 0.15
	// A horizon longer than the usual one keeps this much at each refusal.
	horizonKept = 0.9
	// After n horizons with no refusal, the rate has gained boldness × n⁴ besides.
	boldness = 0.012
	// mostGain bounds the growth from one call.
	mostGain = 0.1
	// A run is a blackout from blackoutRun refusals on. From longRun on, chance is ruled out.
	blackoutRun, longRun = 3, 8
	// In a blackout, calls are apart by its age over probeParts, up to longestProbeGap.
	probeParts, longestProbeGap = 4, 2 * time.Second
)

// A search follows a quota's rate from calls in the order of sending. It has no
// clock or lock.
//
// It raises the rate a little with each accepted call and cuts it a little at each
// refusal, which holds it just over the rate of a token bucket. A quota counted in
// windows says nothing until it is used up, and then refuses all. So after a
// blackout the rate becomes the average since the run before, and the horizon
// becomes the number of calls in that time, which slows the next climb to match.
type search struct {
	rate    float64
	horizon float64 // in calls
	floor   float64 // what scattered refusals may cut the rate to
	clean   float64 // calls accepted since the last run

	run      int
	runBegan time.Duration
	runAge   time.Duration
	runRate  float64 // in force when it began

	reopened    time.Duration // when the last run ended, if measured
	measured    bool
	lastAverage float64

	cut cut
}

// A cut answers the calls that were sent before it began. There may be many, and
// together they take off no more than the share of them that was refused.
type cut struct {
	began         time.Duration
	from          float64
	sent, refused float64
}

func newSearch(rate float64) *search {
	s := &search{horizon: firstHorizon, lastAverage: math.Inf(1), cut: cut{began: -1}}
	s.set(rate)
	return s
}

func (s *search) set(rate float64) { s.rate = min(max(rate, leastRate), mostRate) }

func (s *search) usualHorizon() float64 {
	return usualHorizon * math.Pow(max(s.rate, 1)/10, fairness)
}

// accepted notes a call that the API took, when pending more await their answers.
func (s *search) accepted(c call, pending int) {
	if s.run > 0 {
		s.endRun(c.sent)
	}
	s.clean++
	s.cut.sent++
	// The calls in flight cannot yet tell of an overshoot, so they stretch the climb.
	horizon := s.horizon + 2*float64(pending)
	n := s.clean / horizon
	gain := (step/horizon + 4*boldness*n*n*n) / horizon
	s.set(s.rate * (1 + min(gain, mostGain, 0.5/float64(pending+1))))
}

func (s *search) refused(c call, now time.Duration) {
	rate := s.rate
	if c.rate > 0 {
		rate = min(rate, c.rate)
	}
	if s.run++; s.run == 1 {
		s.runBegan, s.runRate = c.sent, rate
	}
	if s.runAge = c.sent - s.runBegan; s.blackout() {
		return
	}
	if c.sent >= s.cut.began {
		s.cut = cut{began: now, from: rate}
	}
	s.cut.refused++
	s.cut.sent++
	s.set(min(s.rate, max(s.floor, s.cut.from*(1-s.cut.refused/(s.cut.sent+s.horizon/step)))))
}

func (s *search) endRun(at time.Duration) {
	average := math.Inf(1)
	if s.measured && at > s.reopened {
		average = s.clean / (at - s.reopened).Seconds()
	}
	if usual := s.usualHorizon(); s.blackout() {
		// One low average may be an outage. It takes two to more than halve the rate.
		rate := max(average, min(s.lastAverage, s.runRate/2))
		if s.run < longRun {
			rate = max(rate, s.floor)
		} else {
			s.floor = 0
		}
		s.set(min(rate, s.runRate))
		s.horizon = max(s.clean, firstHorizon)
	} else if s.horizon < usual {
		s.horizon = min(s.horizon*settling, usual)
	} else {
		s.horizon = max(s.horizon*horizonKept, usual)
	}
	s.reopened, s.measured, s.lastAverage = at, true, average
	s.run, s.clean = 0, 0
}

func (s *search) blackout() bool { return s.run >= blackoutRun }

// probeGap is the least time between calls in a blackout.
func (s *search) probeGap() time.Duration {
	return max(seconds(1/s.rate), min(s.runAge/probeParts, longestProbeGap))
}

func seconds(s float64) time.Duration { return time.Duration(math.Ceil(s * float64(time.Second))) }
