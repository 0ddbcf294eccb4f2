package degrade

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// settle is how long a step down gets to show before the next: the calls that
	// were admitted before it must drain, and the gate must notice.
	settle = time.Second
	// stillBusy is the utilisation at which a gate turns busy. Its level lingers
	// after that has passed, and is no reason for a further step.
	stillBusy = 0.8
	// strayRefusals is the share of calls that a gate may refuse and not be shedding.
	strayRefusals = 0.01
	// Traffic has fallen once it is under calmShare of the most seen under strain.
	calmShare = 0.7
	// rateMemory is the span over which traffic is averaged, to even out chance.
	rateMemory = time.Second
	// While traffic has not fallen, a rank waits firstTrial times RecoverAfter,
	// doubling with each relapse up to lastTrial: by default 1 to 8 minutes.
	firstTrial = 12
	lastTrial  = 96
	// A returning feature slows calls down, and a limiter sheds a few to learn that
	// this is no queue. So for RecoverAfter the gate may refuse as many calls as
	// arrive in graceTime plus graceCalls baselines, before that is a relapse. Once
	// traffic has fallen the return is likely to hold, and calmGrace lets the
	// limiter finish its probe.
	graceTime  = 250 * time.Millisecond
	calmGrace  = time.Second
	graceCalls = 2
)

// A rung is the features that go off together.
type rung struct {
	level Level
	rank  int
}

func (r rung) compare(o rung) int {
	return cmp.Or(cmp.Compare(r.level, o.level), cmp.Compare(r.rank, o.rank))
}

// A ladder decides how many rungs are off. It has no lock, clock or goroutine.
//
// Turning a feature off is what makes the gate safe, so a safe gate does not show
// that the feature can come back. Lower traffic does. Without that, the ladder
// can only try, and tries ever more rarely.
type ladder struct {
	rungs []rung // in order
	// peaks has an element for each rung that is off: the most calls a second seen
	// while it was the last one off and the gate was not safe.
	peaks []float64
	// exhausted is set while the gate sheds with nothing left to turn off.
	exhausted bool

	rate                 float64
	admitted, rejected   uint64
	observed             bool
	observedAt, unsafeAt time.Duration
	loweredAt, raisedAt  time.Duration
	rejectedAtRaise      uint64
	grace                time.Duration
	onTrial              bool // the last step was up, and has yet to prove itself
	relapses             int
}

func (l *ladder) setRungs(rungs []rung) {
	slices.SortFunc(rungs, rung.compare)
	l.rungs = slices.Compact(rungs)
	l.peaks = l.peaks[:min(len(l.peaks), len(l.rungs))]
}

// isOff reports whether load has turned r off.
func (l *ladder) isOff(r rung) bool {
	return len(l.peaks) > 0 && r.compare(l.rungs[len(l.peaks)-1]) <= 0
}

func (l *ladder) level() Level {
	switch {
	case l.exhausted:
		return Critical
	case len(l.peaks) == 0:
		return Normal
	}
	return l.rungs[len(l.peaks)-1].level
}

// observe takes at most one step.
func (l *ladder) observe(now time.Duration, s *weir.Stats, recoverAfter time.Duration) {
	refusing := l.measure(now, s)
	if l.onTrial && now-l.raisedAt >= firstTrial*recoverAfter {
		l.onTrial, l.relapses = false, 0
	}
	l.exhausted = l.exhausted && s.Level == weir.Shedding
	if s.Level == weir.Safe {
		l.recover(now, recoverAfter)
		return
	}

	l.unsafeAt = now
	off := len(l.peaks)
	shedding := s.Level == weir.Shedding && refusing
	busy := s.Utilisation >= stillBusy || s.Level == weir.Busy && countsNothing(s)
	switch {
	case off > 0 && now-l.loweredAt < settle:
	case l.onTrial && now-l.raisedAt < recoverAfter && l.withinGrace(s):
	case off == len(l.rungs):
		l.exhausted = l.exhausted || shedding
	case shedding || busy && l.rungs[off].level == Warning:
		if l.onTrial {
			l.relapses++
		}
		l.peaks, l.loweredAt, l.onTrial = append(l.peaks, 0), now, false
	}
	if last := len(l.peaks) - 1; last >= 0 {
		l.peaks[last] = max(l.peaks[last], l.rate)
	}
}

// countsNothing reports whether the gate has only its level to go by.
func countsNothing(s *weir.Stats) bool { return s.Admitted+s.Rejected == 0 }

func (l *ladder) withinGrace(s *weir.Stats) bool {
	return float64(s.Rejected-l.rejectedAtRaise) < l.rate*(l.grace+graceCalls*s.Baseline).Seconds()
}

// measure updates the rate, and reports whether the gate has been refusing calls
// since the last look.
func (l *ladder) measure(now time.Duration, s *weir.Stats) (refusing bool) {
	rejected := float64(s.Rejected) - float64(l.rejected)
	calls := float64(s.Admitted) - float64(l.admitted) + rejected
	if span := now - l.observedAt; l.observed && span > 0 {
		l.rate += (max(calls, 0)/span.Seconds() - l.rate) * min(float64(span)/float64(rateMemory), 1)
	}
	l.admitted, l.rejected, l.observedAt, l.observed = s.Admitted, s.Rejected, now, true
	return rejected > strayRefusals*calls || countsNothing(s)
}

func (l *ladder) recover(now, recoverAfter time.Duration) {
	last := len(l.peaks) - 1
	if last < 0 {
		return
	}
	wait, grace := recoverAfter, calmGrace
	if l.rate >= calmShare*l.peaks[last] {
		grace = graceTime
		wait *= time.Duration(min(firstTrial<<min(l.relapses, 8), lastTrial))
	}
	if now-max(l.unsafeAt, l.raisedAt) >= wait {
		l.peaks, l.raisedAt, l.rejectedAtRaise, l.onTrial = l.peaks[:last], now, l.rejected, true
		l.grace = grace
	}
}
