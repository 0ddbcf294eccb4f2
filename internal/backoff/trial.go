package backoff

import "time"

const (
	// A round ends after roundRuns runs of refusals, which gives its share to within
	// about a third, or sooner once it has roundRefusals refusals.
	roundRuns, roundRefusals = 8, 48
	// alike is the factor within which two rounds' odds of refusal count as the same.
	alike = 2.2
	// A cut is a fair test once the rate sent is under this part of what used to be
	// accepted. Clients that share a backend trade parts of it all the time, with
	// few refusals, so under a share of fewRefusals it takes a deeper one.
	fairCut, deepCut, fewRefusals = 0.85, 0.4, 0.12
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
	began               time.Duration
	sent, refused, runs float64
	inRun               bool

	odds   float64 // of refusal, in the rounds that were alike
	served float64 // the most calls a second accepted in one of them
}

// A Round is a stretch of calls that ends with a run of refusals.
type Round struct {
	// Share is the part of its calls refused, and Served the calls accepted a second.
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
	return Excuse{min(r.Share+excuseMargin, (2+r.Share)/3), excusedCalls}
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
	accepted := t.sent - t.refused
	r, odds := Round{Share: t.refused / t.sent, Served: accepted / seconds}, t.refused/accepted
	if odds > t.odds*alike || odds < t.odds/alike {
		t.odds, t.served = odds, r.Served
		return r
	}
	cut := fairCut
	if r.Share < fewRefusals {
		cut = deepCut
	}
	t.odds = (t.odds + odds) / 2
	r.Futile = t.sent/seconds < cut*t.served
	r.Share = t.odds / (1 + t.odds)
	t.served = max(t.served, r.Served)
	return r
}
