package adaptive

import (
	"fmt"
	"math"
	"time"
)

// evidence is why a bottleneck's routes are held: how one signal fared with no limit.
type evidence struct {
	signal   *signal
	inFlight float64
	// took is zero if no call was succeeding.
	took, usual time.Duration
	failed      float64
}

// evidenceOf takes the signal that suffered most for its witness.
func evidenceOf(b *bottleneck, set []*signal) *evidence {
	s := set[0]
	for _, o := range set {
		if o.rise.Log-o.rise.Error > s.rise.Log {
			s = o
		}
	}
	e := &evidence{signal: s, inFlight: b.inFlight()}
	if s.above.calls() > 0 && !s.route.silent() {
		e.took, e.usual, e.failed = max(s.above.median(), s.latest()), s.typical, s.above.failing(&s.profile)
	}
	return e
}

func (e *evidence) String() string {
	with := fmt.Sprintf("With %.0f in flight,", e.inFlight)
	switch {
	case e.failed > aimFailing:
		return fmt.Sprintf("%s %.0f%% more of the %s met overload.", with, 100*e.failed, e.signal)
	case e.took == 0:
		return fmt.Sprintf("%s the %s stopped succeeding.", with, e.signal)
	}
	return fmt.Sprintf("%s the %s took %v instead of %v. They now take %v.", with, e.signal, brief(e.took), brief(e.usual), brief(e.signal.latest()))
}

// String names what s measures.
func (s *signal) String() string {
	what := "calls"
	if s == s.route.gaps {
		what = "gaps between events"
	} else if s.route.streamed {
		what = "first events"
	}
	if s.route.Name == "" {
		return what
	}
	return what + " of " + s.route.Name
}

// brief rounds d to two or three significant digits.
func brief(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow10(max(int(math.Log10(float64(max(d, 1)))-1.3), 0))))
}

// trouble is a change for the worse that shedding would not help with. It is reported
// until it passes, or has been the usual for twice leastMemory.
type trouble struct {
	signal *signal
	// usual and failed are the typical latency and the share that failed before it.
	usual  time.Duration
	failed float64
	until  time.Duration
}

// acceptTrouble takes calls that are slower or failing, but meet no queue, for the new
// baseline. If there are too few, the next ones are.
func (s *signal) acceptTrouble(p *profile, calls span) {
	r := s.route
	t := &trouble{signal: s, usual: s.typical, failed: s.failedShare(), until: r.now + 2*leastMemory}
	if p.calls() < firstCalls {
		p, calls.to = new(profile), calls.from
	}
	s.adopt(p, calls, 0)
	if s.trusted = false; r.trouble == nil && t.stands() {
		r.trouble = t
	}
}

func (t *trouble) stands() bool {
	return t.signal.route.now < t.until && (t.failing() || t.signal.typical > max(scale(t.usual, math.Exp(farRise)), t.usual+leastWait))
}

func (t *trouble) failing() bool { return t.signal.failedShare() > t.failed+2*tolerance }

func (t *trouble) String() string {
	what := fmt.Sprintf("The %s take %v instead of %v.", t.signal, brief(t.signal.typical), brief(t.usual))
	if t.failing() {
		what = fmt.Sprintf("Of the %s, %.0f%% meet overload.", t.signal, 100*t.signal.failedShare())
	}
	return what + " Nothing shows that fewer in flight would help, so none is refused."
}
