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
	usualHorizon, fairness = 60, 0.2
	// A horizon longer than the usual one keeps this much at each refusal.
	horizonKept = 0.9
	// After n horizons with no refusal, the rate has gained boldness × n⁴ besides.
	boldness = 0.012
	// These bound the growth of the rate's logarithm.
	gainPerCall, gainPerSecond, gainPerRoundTrip = 0.1, 1.5, 0.5
	// A run is a blackout from blackoutRun refusals on. After longStreak accepted calls it
	// looks like the end of a window, and not like chance.
	blackoutRun, longStreak = 3, 8
	// An average takes at least leastPooled calls.
	leastPooled = 3
	// climbKept is the part of the rate that the blackout at the top of a climb leaves.
	climbKept = 0.75
	// A window is taken to be at most windowPerBlackout times as long as its blackout.
	windowPerBlackout = 10
	// A horizon spans windowsPerHorizon windows, as it is normal for one to pass with
	// no refusal. A blackout lengthens it by at least blackoutStretch.
	windowsPerHorizon, blackoutStretch = 2, 1.1
	// In a blackout, calls are apart by its age over probeParts, up to longestProbeGap.
	probeParts, longestProbeGap = 3, 3 * time.Second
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
	fanOut  float64 // calls for each request, which one refusal is enough to spoil
	clean   float64 // calls accepted since the last run

	run      int
	runBegan time.Duration
	runAge   time.Duration
	runRate  float64 // in force when it began

	pooled      float64       // calls accepted since pooledSince
	pooledSince time.Duration // the end of a run, or zero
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
	s := &search{fanOut: 1, horizon: firstHorizon, lastAverage: math.Inf(1), cut: cut{began: -1}}
	s.set(rate)
	return s
}

func (s *search) set(rate float64) { s.rate = min(max(rate, leastRate), mostRate) }

func (s *search) usualHorizon() float64 {
	return usualHorizon * s.fanOut * math.Pow(max(s.rate, 1)/10, fairness)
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
	s.set(s.rate * (1 + min(gain, s.mostGain(pending))))
}

// mostGain bounds the growth from one call, so that the rate does not run far past a
// quota before the first refusal comes back.
func (s *search) mostGain(pending int) float64 {
	return min(gainPerCall, gainPerSecond/s.rate, gainPerRoundTrip/float64(pending+1))
}

func (s *search) refused(c call, now time.Duration) {
	rate := min(s.rate, c.rate)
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
	s.pooled += s.clean
	usual := s.usualHorizon()
	switch {
	case s.blackout():
		s.endBlackout(at)
	case s.horizon < usual:
		s.horizon = min(s.horizon*settling, usual)
	default:
		s.horizon = max(s.horizon*horizonKept, usual)
	}
	if s.pooledSince == 0 && s.runAge > time.Second { // this blackout bears out the next
		s.lastAverage, s.pooled, s.pooledSince = 0, 0, at
	} else if s.pooledSince == 0 || s.pooled >= max(leastPooled, s.horizon/4) {
		s.lastAverage, s.pooled, s.pooledSince = s.average(at), 0, at
	}
	s.run, s.clean = 0, 0
}

// average is the calls accepted a second since the end of an earlier run. The quota
// was used up both then and now, so that is its rate, unless some went unused.
func (s *search) average(at time.Duration) float64 {
	if s.pooledSince == 0 || at <= s.pooledSince || s.pooled < leastPooled {
		return math.Inf(1)
	}
	return s.pooled / (at - s.pooledSince).Seconds()
}

func (s *search) endBlackout(at time.Duration) {
	average := s.average(at)
	// One low average may be an outage. It takes two to more than halve the rate.
	rate := max(average, min(s.lastAverage, s.runRate/2))
	if s.clean > 2*s.horizon && s.runAge < (at-s.pooledSince)/4 { // most of that time was a climb from below
		rate = max(rate, climbKept*s.runRate)
	}
	if s.clean < longStreak {
		rate = max(rate, s.floor)
	}
	if rate < s.rate {
		s.horizon = max(s.horizon*rate/s.rate, min(s.horizon, s.usualHorizon())) // the same time, in fewer calls
		s.set(min(rate, s.runRate))
		if s.floor == 0 || s.floor > s.rate {
			s.floor = trialFloor * min(s.rate, average)
		}
	}
	most := max(s.usualHorizon(), windowsPerHorizon*windowPerBlackout*s.rate*s.runAge.Seconds())
	s.horizon = min(max(windowsPerHorizon*s.clean, blackoutStretch*s.horizon), max(most, min(s.clean, s.horizon*settling), s.horizon*horizonKept))
}

func (s *search) blackout() bool { return s.run >= blackoutRun }

// probeGap is the least time between calls in a blackout.
func (s *search) probeGap() time.Duration {
	return max(seconds(1/s.rate), min(s.runAge/probeParts, longestProbeGap))
}

func seconds(s float64) time.Duration { return time.Duration(math.Ceil(s * float64(time.Second))) }
