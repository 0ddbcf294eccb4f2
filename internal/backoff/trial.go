package backoff

import (
	"math"
	"time"
)

const (
	// A round ends after roundRuns runs of refusals, which gives its share to within
	// about a third, or sooner once it has roundRefusals refusals.
	roundRuns, roundRefusals = 8, 28
	// alike is the factor within which two rounds' shares, both refused and accepted,
	// count as the same.
	alike = 2
	// A share that has risen by worse means that the backend has changed.
	worse = 0.15
	// A cut is a fair test once the rate sent is under this part of what used to be
	// accepted. Where there is reason to believe in a quota it takes a deeper one,
	// because the clients that share a quota trade parts of it all the time.
	fairCut, deepCut = 0.85, 0.3
	// These are such reasons: a share that has fallen under fewRefusals, and runs that
	// are longRuns times as long as chance would make them, as at the end of a window.
	fewRefusals, longRuns = 0.08, 2.5
	// excusedCalls is how long a verdict stands. The next trial then costs under 1%.
	excusedCalls = 20_000
	// excuseMargin allows for the error in the share that a trial has found.
	excuseMargin = 0.2
)

// A Trial finds out whether load is what causes a backend's refusals. If it is,
// the backend accepts as many calls a second however many are sent. If they are
// faults, it refuses the same share even of fewer calls than it used to accept.
//
// The zero Trial is ready.
type Trial struct {
	// Thorough makes a verdict wait for a deep cut.
	Thorough bool

	began               time.Duration
	sent, refused, runs float64
	inRun               bool

	share  float64 // refused in the rounds that were alike
	served float64 // the most calls a second accepted in one of them
}

// A Round is a stretch of calls that ends with a run of refusals.
type Round struct {
	// Share is the part of the calls refused, and Served the calls accepted a second
	// from which the next cut should be measured.
	Share, Served float64
	// Futile says that sending fewer calls has not helped.
	Futile bool
}

// An Excuse is a verdict that load does not cause some share of refusals. The zero
// Excuse has run out.
type Excuse struct {
	share float64
	calls int
}

// Excuse returns the verdict of a futile round.
func (r Round) Excuse() Excuse {
	return Excuse{share: min(r.Share+excuseMargin, (2+r.Share)/3), calls: excusedCalls}
}

// Count notes a call sent.
func (e *Excuse) Count() { e.calls = max(0, e.calls-1) }

// Stands reports whether e has not run out.
func (e *Excuse) Stands() bool { return e.calls > 0 }

// Allows returns the share of refusals to put up with, which is at least usual.
func (e *Excuse) Allows(usual float64) float64 {
	if e.Stands() {
		return max(e.share, usual)
	}
	return usual
}

// NewTrial returns a Trial that goes by a round measured elsewhere, before any cut.
func NewTrial(share, served float64) Trial {
	if served == 0 {
		return Trial{}
	}
	return Trial{share: share, served: served}
}

// Observe notes an answer, and returns the round that it ends, if any.
func (t *Trial) Observe(now time.Duration, refused bool) (r Round, ended bool) {
	if t.inRun && !refused {
		if t.runs++; (t.runs >= roundRuns || t.refused >= roundRefusals) && now > t.began && t.sent > t.refused {
			r, ended = t.judge((now - t.began).Seconds()), true
			t.began, t.sent, t.refused, t.runs = now, 0, 0, 0
		}
	} else if t.sent == 0 {
		t.began = now
	}
	t.sent++
	if t.inRun = refused; refused {
		t.refused++
	}
	return r, ended
}

func (t *Trial) judge(seconds float64) Round {
	share, served := t.refused/t.sent, (t.sent-t.refused)/seconds
	chance := 2 * math.Sqrt(t.sent-t.refused) / t.sent // the few calls accepted may be a poor sample
	differ := func(a, b float64) bool { return a > alike*b || b > alike*a }
	if share > t.share+worse || differ(share, t.share) || differ(1-share+chance, 1-t.share+chance) {
		t.Thorough = t.Thorough || share < min(fewRefusals, t.share)
		t.share, t.served = share, served
		return Round{Share: share, Served: served}
	}
	before := t.served
	t.share, t.served = (t.share+share)/2, max(t.served, served)
	if t.Thorough || t.refused/t.runs > longRuns/(1-share) {
		return Round{t.share, served, t.sent/seconds < deepCut*before}
	}
	return Round{t.share, t.served, t.sent/seconds < fairCut*before}
}
