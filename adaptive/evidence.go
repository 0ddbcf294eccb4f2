package adaptive

import (
	"fmt"
	"math"
	"time"
)

const (
	// Slower calls that are accepted are reported for troubleFor, or until they are quick again.
	troubleFor = 10 * time.Minute
	// They are reported only if they take troubleFactor times as long.
	troubleFactor = 2
)

// evidence is why a bottleneck's routes are held: what one signal was like with no limit.
type evidence struct {
	signal   *signal
	inFlight float64
	// took is zero if the calls only timed out.
	took, usual time.Duration
	failed      float64
}

func evidenceOf(b *bottleneck, s *signal) *evidence {
	for o := range b.signals { // the route that suffered most is the best witness
		if o.here.n > 0 && float64(o.here.typical())/float64(o.typical) > float64(s.here.typical())/float64(s.typical) {
			s = o
		}
	}
	return &evidence{signal: s, inFlight: b.probe.load, took: s.here.typical(), usual: s.typical, failed: s.here.failing(&s.baseline)}
}

func (e *evidence) String() string {
	with := fmt.Sprintf("With %.0f in flight,", e.inFlight)
	switch {
	case e.took == 0:
		return fmt.Sprintf("%s %s only timed out.", with, e.signal)
	case e.failed > aimFailing:
		return fmt.Sprintf("%s %.0f%% more of %s met overload.", with, 100*e.failed, e.signal)
	}
	return fmt.Sprintf("%s %s took %v instead of %v. They now take %v.", with, e.signal, brief(e.took), brief(e.usual), brief(e.signal.Series.typical()))
}

// String names what s measures, as the subject of a sentence.
func (s *signal) String() string {
	what := "calls"
	if s == s.route.gaps {
		what = "the gaps between events"
	} else if s.route.Streams > 0 {
		what = "first events"
	}
	if s.route.Name == "" {
		return what
	}
	return what + " of " + s.route.Name
}

// brief rounds d to two significant digits or three.
func brief(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow10(max(int(math.Log10(float64(max(d, 1)))-1.3), 0))))
}

// trouble is a change for the worse that shedding would not help with.
type trouble struct {
	signal *signal
	// usual and failed are the typical latency and the share that failed before it.
	usual  time.Duration
	failed float64
	until  time.Duration
}

func (r *watched) noteTrouble(s *signal, now time.Duration) {
	if r.trouble == nil {
		r.trouble = &trouble{signal: s, usual: s.typical, failed: s.baseline.failedShare(), until: now + troubleFor}
	}
}

func (t *trouble) slower() bool {
	return t.signal.typical > max(troubleFactor*t.usual, t.usual+leastWait)
}

func (t *trouble) failing() bool { return t.signal.baseline.failedShare() > t.failed+2*tolerance }

// review forgets a trouble that has passed, or become the usual.
func (r *watched) review(now time.Duration) {
	if t := r.trouble; t != nil && (now > t.until || !t.slower() && !t.failing()) {
		r.trouble = nil
	}
}

func (t *trouble) String() string {
	what := fmt.Sprintf("Lately %s take %v instead of %v", t.signal, brief(t.signal.typical), brief(t.usual))
	if t.failing() {
		what = fmt.Sprintf("Lately %.0f%% of %s meet overload", 100*t.signal.baseline.failedShare(), t.signal)
	}
	return what + ". Nothing shows that fewer calls in flight would help, so none is refused."
}
