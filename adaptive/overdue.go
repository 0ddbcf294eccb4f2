package adaptive

import (
	"cmp"
	"time"
)

const (
	// overdueFactor baselines is a latency that at most two healthy calls in three
	// can exceed, whatever their distribution, and in practice far fewer do.
	overdueFactor = 1.5
	// A caller that gives up after giveUpFactor baselines has timed out.
	giveUpFactor = 2
	// A wait under harmless starts no shedding, however quick calls should be. A
	// scheduler or collector causes as much, and a real overload soon causes more.
	harmless = 5 * time.Millisecond
	// promptCredit makes a streak grow only while two calls in three are overdue.
	promptCredit = 2
	// alarmStreak is more than chance gives.
	alarmStreak = 8

	// Before there is a baseline, a call is overdue at coldFactor times the mean of
	// the first coldSamples to end, or at coldOverdue until they have. Those may be
	// the fast few of a slow mix, so the streak must be coldRatio times the calls
	// before it.
	coldFactor, coldSamples, coldRatio = 3, leastCohort / 2, 4
	coldOverdue                        = 10 * time.Second
	// Until a call has succeeded, a caller that gives up after coldGiveUp has timed out.
	coldGiveUp = 50 * time.Millisecond
	// Until the baseline can be trusted, a streak must be unbroken and this long.
	unsureStreak = 24

	// A call is stuck after stuckFactor baselines, and never in under leastStuck.
	stuckFactor, leastStuck = 50, time.Second
	// So long with no calls is a rest. It outlasts the pauses of callers who retry.
	restFactor, leastRest = 10, 5 * time.Second
)

// A watcher is a Controller that also acts between windows.
type watcher interface {
	alarm(alarm) Decision
	// wake is called at the last Decision's wakeAt.
	wake() Decision
	// rest is called while there have long been no calls.
	rest(now time.Duration, patient bool) Decision
}

// An alarm reports that most calls are overdue. It needs none of them to end, so
// it is raised when a backend hangs, too.
type alarm struct {
	streak   int
	inFlight float64
	// Calls a second, arriving and succeeding, since the streak's first was admitted.
	offered, throughput float64
	// guess stands in for the baseline if there is none.
	guess time.Duration
	// timeouts counts the calls since then that ended in overload.
	timeouts int
}

// A streak rises by one for each overdue call, and falls for each that succeeded in
// time. A quick error says nothing about a queue. It goes by order of admission: by
// order of ending, the slow few of a burst would all come together.
type streak struct {
	length   int
	grew     bool // since the last tick
	timeouts int
	from     totals // at the admission of its first
}

func (k *streak) add(s *slot, unbroken bool) {
	prompt := int(min(s.timely, uint64(k.length)))
	if k.length -= promptCredit * prompt; k.length <= 0 || unbroken && prompt > 0 {
		*k = streak{from: totals{at: s.start, admitted: s.number, served: s.served, refused: s.refused}}
	}
	k.length, k.grew, s.timely = k.length+1, true, 0
}

// noteEnd takes a call's end into the streak. One that times out counts as overdue,
// as with too high a baseline none may live to be so.
func (l *Limiter) noteEnd(s *slot, succeeded, overloaded bool) {
	c := &l.control
	switch {
	case succeeded && !l.flight.overdue(s):
		s.timely++
	case overloaded && s == l.flight.prompt && l.now-s.start > c.usual:
		c.streak.add(s, c.decision.unsure)
	}
	if overloaded && s.number >= c.streak.from.admitted {
		c.streak.timeouts++
	}
}

// watch notes the calls that have become overdue or stuck, and tells w what it should know.
func (l *Limiter) watch(w watcher, now totals) {
	c, f := &l.control, &l.flight
	if stuck := f.stuck; f.writeOff(l.now-l.stuckAfter()) > stuck {
		l.setLimit("")
	}
	if now.admitted+now.refused != c.offered {
		c.offered, c.offeredAt = now.admitted+now.refused, c.tickedAt
	}
	if c.tickedAt = l.now; f.Len() == 0 && l.now-c.offeredAt > max(restFactor*c.usual, leastRest) && l.now-l.flight.lastEnd > leastRest {
		l.interrupt(w.rest(l.now, l.config.Queue.Backpressure))
	}
	if at := c.decision.wakeAt; at != 0 && l.now >= at {
		l.interrupt(w.wake())
	}

	cold, enough := c.decision.Baseline == 0, alarmStreak
	if n := l.cohort.samples; cold && n >= coldSamples && c.overdue == coldOverdue {
		c.typical = max(time.Duration(l.cohort.sum)/time.Duration(n), 1)
		c.overdue = max(coldFactor*c.typical, harmless)
	}
	for ; f.prompt != nil && l.now-f.prompt.start > c.overdue; f.prompt = f.prompt.link.Newer() {
		c.streak.add(f.prompt, c.decision.unsure)
	}
	if cold {
		enough = max(unsureStreak, coldRatio*int(min(c.streak.from.admitted, ceiling/coldRatio)))
	} else if c.decision.unsure {
		enough = unsureStreak
	}
	bunch := c.offeredAt-f.idleUntil < scale(c.overdue, 1/overdueFactor) // calls that came all at once drain by themselves
	if c.streak.grew && c.streak.length >= enough && !bunch {
		offered, throughput := now.rates(c.streak.from)
		l.interrupt(w.alarm(alarm{
			streak: c.streak.length, timeouts: c.streak.timeouts, inFlight: float64(f.active()),
			offered: offered, throughput: throughput, guess: cmp.Or(c.typical, c.usual),
		}))
	}
	c.streak.grew = false
}

// stuckAfter is the age at which a call stops counting against the limit. It grows
// with latency, or the slow calls of a long queue would be written off.
func (l *Limiter) stuckAfter() time.Duration {
	c := &l.control
	return max(stuckFactor*max(c.usual, scale(c.typical, c.decision.skew)), leastStuck)
}

// interrupt applies a decision made during a window. If the limit changes, the
// window's cohort can no longer speak for it.
func (l *Limiter) interrupt(d Decision) {
	changed := d.Limit != l.control.decision.Limit
	if l.adopt(d, 0); changed {
		l.setLimit(d.Cause)
		l.openWindow()
	}
}
