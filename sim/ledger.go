package sim

import (
	"cmp"
	"slices"
	"time"
)

// roundsShared is how many mean service times of recorded calls are shared out
// together: enough for a steady mix, and too few to span a change of load.
const roundsShared = 50

// A ledger works out which recorded calls a resource could have served.
//
// There is no rate to compare with capacity. So a call fits if a resource that
// took only calls that fit would have started it within one mean service time.
// The work that fits is then shared fairly among the routes, round by round.
type ledger struct {
	onWorker average
	drainsAt time.Duration // when it would have served the calls so far

	roundEnds time.Duration
	round     []*account // those with calls in it
	fitted    float64    // work
}

type average struct {
	count int
	mean  float64
}

func (a *average) add(d time.Duration) {
	a.count++
	a.mean += (float64(d) - a.mean) / float64(a.count)
}

// asked is a route's recorded calls in one round.
type asked struct {
	calls, fitted int
	work          float64
}

// credit counts a recorded call towards the ideal.
func (e *engine) credit(c *call, n need) {
	a, l := c.account, &n.resource.ledger
	if !n.resource.bounded() {
		if !c.doomed {
			a.ideal++
		}
		return
	}
	l.onWorker.add(time.Duration(n.time))
	if e.now >= l.roundEnds {
		l.shareRound()
		l.roundEnds = e.now + scale(roundsShared, l.onWorker.mean)
	}
	workers := float64(n.resource.Workers)
	if len(e.Routes) == 0 { // otherwise each resource has a capacity of its own
		e.capacity, e.knee = workers*float64(time.Second)/max(l.onWorker.mean, 1), workers
	}
	fits := float64(l.drainsAt-e.now) <= l.onWorker.mean*(2-1/workers) // work in progress, and one more round
	if fits {
		l.drainsAt = max(l.drainsAt, e.now) + time.Duration(n.time/workers)
	}
	if c.doomed {
		return
	}
	if a.asked.calls == 0 {
		l.round = append(l.round, a)
	}
	a.asked.calls++
	if a.asked.work += n.time; fits {
		a.asked.fitted++
		l.fitted += n.time
	}
}

// shareRound gives each route an equal part of the work that fitted, or what it
// asked if that is less.
func (l *ledger) shareRound() {
	slices.SortStableFunc(l.round, func(a, b *account) int { return cmp.Compare(a.asked.work, b.asked.work) })
	for i, a := range l.round {
		gets := min(a.asked.work, l.fitted/float64(len(l.round)-i))
		switch l.fitted -= gets; {
		case len(l.round) == 1:
			a.ideal += float64(a.asked.fitted)
		case gets >= a.asked.work:
			a.ideal += float64(a.asked.calls)
		default:
			a.ideal += float64(a.asked.calls) * gets / a.asked.work
		}
		a.asked = asked{}
	}
	l.round, l.fitted = l.round[:0], 0
}
