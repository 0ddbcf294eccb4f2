package adaptive

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir"
)

const (
	// ticksPerSpan is how often in a baseline the passing of time is acted on.
	ticksPerSpan = 8
	longestTick  = 100 * time.Millisecond
	// maxCauses bounds the metric series that a user's algorithm can create.
	maxCauses = 32
)

// control is the limit, and the state of the loop that moves it.
type control struct {
	limit float64
	// The room that limit leaves, in parts, and what dither has yet to give out.
	whole           int
	fraction, carry float64

	// usual is how long a call should take, overdue how long is too long, and
	// typical how long calls have lately taken.
	usual, overdue, typical time.Duration
	span                    time.Duration // the least that a cohort fills for

	controller Controller
	decision   Decision
	low, high  float64
	hangs      int // cohorts in a row that were given up on
	streak     streak
	// offered is the calls up to the last tick, the last of which came about offeredAt.
	offered             uint64
	offeredAt, tickedAt time.Duration
	stepped             totals // when the governor last stepped

	cause   weir.Cause
	changes map[weir.Cause]uint64
}

// dither returns the whole numbers around the limit in turn, so that they average to it.
func (c *control) dither() int {
	if c.carry += c.fraction; c.carry >= 1 {
		c.carry--
		return c.whole + 1
	}
	return c.whole
}

// tick does all that depends on the passing of time.
func (l *Limiter) tick() {
	now, c := l.totals(), &l.control
	l.gauges.update(now, c.decision.Capacity, c.limit)
	if w, ok := c.controller.(watcher); ok {
		l.watch(w, now)
	}
	if l.cohort.ripe(now, cmp.Or(c.decision.samples, defaultSamples), c) {
		l.closeWindow()
	}
	if l.governor != nil && l.governor.Due(l.now) {
		l.govern(now)
	}
	l.due = l.now + min(c.span/ticksPerSpan, longestTick)
}

func (l *Limiter) openWindow() { l.cohort = cohort{filling: true, began: l.totals()} }

func (l *Limiter) closeWindow() {
	if l.cohort.hanging() {
		l.control.hangs = min(l.control.hangs+1, mostHangs)
	} else if l.cohort.size > 0 && l.now-l.cohort.sealed < coldOverdue {
		l.control.hangs = 0
	}
	w := l.cohort.window(&l.flight, l.totals())
	w.Limit, w.patient = l.control.limit, l.config.Queue.Backpressure
	l.control.typical = cmp.Or(w.Typical, l.control.typical)
	l.openWindow()
	defer l.survive()
	l.adopt(l.control.controller.Update(w), w.Mean)
	l.setLimit(l.control.decision.Cause)
}

// survive, when deferred, keeps the limit as it is if a user's algorithm panics.
// The panic would otherwise strike some unrelated call, with the lock held.
func (l *Limiter) survive() {
	if recover() != nil {
		l.control.note(CausePanicked)
	}
}

// adopt keeps a decision. If that has no baseline, mean stands in for one, unless it is zero.
func (l *Limiter) adopt(d Decision, mean time.Duration) {
	if math.IsNaN(d.Limit) {
		d.Limit = l.control.decision.Limit
	}
	c := &l.control
	c.decision = d
	if usual := cmp.Or(max(d.Baseline, 0), mean); usual > 0 {
		c.usual, c.overdue, c.span = usual, max(scale(usual, overdueFactor), usual+harmless), max(usual, shortestWindow)
	}
}

func (l *Limiter) govern(now totals) {
	before := l.control.stepped
	l.control.stepped = now
	pressed := now.refused > before.refused && l.governor.Cap() <= l.control.decision.Limit
	load := max(now.inFlight(before)-float64(l.flight.stuck), 0)
	if cause := l.governor.Step(l.now, load, pressed); cause != "" {
		l.setLimit(cause)
	}
}

// setLimit combines the controller's limit, the governor's cap and the bounds.
func (l *Limiter) setLimit(cause weir.Cause) {
	c := &l.control
	limit := c.decision.Limit
	if l.governor != nil {
		limit = min(limit, l.governor.Cap())
	}
	if limit = clamp(limit, c.low, c.high); limit != c.limit {
		c.note(cause)
		if limit < c.limit {
			l.backlog = l.flight.active()
		}
	}
	// Stuck calls leave the limit, but never MaxLimit.
	whole, fraction := math.Modf(min(limit, c.high-float64(l.flight.stuck)))
	c.limit, c.whole, c.fraction, l.room = limit, int(whole), fraction, int(whole)
	l.reopen()
}

func (c *control) note(cause weir.Cause) {
	if cause == "" || c.changes[cause] == 0 && len(c.changes) >= maxCauses {
		cause = causeOther
	}
	if c.cause = cause; cause == causeStart {
		return
	}
	if c.changes == nil {
		c.changes = map[weir.Cause]uint64{}
	}
	c.changes[cause]++
}
