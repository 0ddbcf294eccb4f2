package adaptive

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/target"
)

const (
	// overdueFactor baselines is a latency that at most half of healthy calls can
	// exceed, whatever their distribution, and in practice far fewer do.
	overdueFactor = 2
	// promptCredit makes a streak grow only while two calls in three are overdue.
	promptCredit = 2
	// coldOverdue stands in until there is a baseline. Few calls are meant to be slower.
	coldOverdue = 10 * time.Second
	coldFactor  = 4
	// A call is stuck after stuckFactor baselines, and never in under leastStuck.
	stuckFactor, leastStuck = 50, time.Second
	// ticksPerSpan is how often in a baseline the ages of calls are checked.
	ticksPerSpan = 8
	longestTick  = 100 * time.Millisecond
	// maxCauses bounds the metric series that a user's algorithm can create.
	maxCauses = 32
)

// Why a limit moved, when no algorithm or target moved it.
const (
	causeStart  weir.Cause = "start"
	causeUpdate weir.Cause = "update"
	causeOther  weir.Cause = "other"
)

// control is the limit, and the state of the loop that moves it.
type control struct {
	limit    float64
	whole    int // the parts of limit, less what stuck calls take from MaxLimit
	fraction float64
	carry    float64
	overdue  time.Duration

	controller Controller
	decision   Decision
	low, high  int
	span       time.Duration // the time that a call should take
	usual      time.Duration
	typical    time.Duration // the time that a call has lately taken

	streak      int
	streakFrom  totals // at the admission of the streak's first call
	lastOverdue uint64
	stepped     totals // when the governor last stepped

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

// Config returns the limiter's settings.
func (l *Limiter) Config() Config {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.config
	c.TenantWeights = maps.Clone(c.TenantWeights)
	return c
}

// Update replaces the settings, all but the Clock. Calls in flight and in the
// queue are kept, and so is what was learned unless the Algorithm differs.
// If c is invalid, nothing changes.
func (l *Limiter) Update(c Config) error {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	c.Clock = l.config.Clock
	return l.configure(c)
}

func (l *Limiter) configure(c Config) error {
	if err := c.check(); err != nil {
		return err
	}
	var controller Controller
	if algorithm := c.algorithm(); l.control.controller == nil || !reflect.DeepEqual(algorithm, l.config.algorithm()) {
		var err error
		if controller, err = algorithm.NewController(); err != nil {
			return fmt.Errorf("adaptive: Algorithm: %w", err)
		}
	}

	cause := causeUpdate
	if l.control.controller == nil {
		cause = causeStart
	}
	l.control.low, l.control.high = c.bounds()
	if old := l.governor; c.Target != l.config.Target {
		l.governor, l.control.stepped = target.New(target.Target(c.Target), 1, l.now), l.totals()
		if old != nil && l.governor != nil {
			l.governor.Inherit(old)
		}
	}
	l.latencies.SetLength(target.Target(c.Target).Length())
	c.TenantWeights = maps.Clone(c.TenantWeights)
	l.config = c
	if controller != nil {
		l.control.controller = controller
		l.adopt(controller.Update(Window{End: l.now, Limit: float64(l.control.high)}))
		l.openWindow()
	}
	l.setLimit(cause)
	return nil
}

func (c Config) algorithm() Algorithm {
	if c.Algorithm == nil {
		return Auto{}
	}
	return c.Algorithm
}

// tick does all that depends on the passing of time.
func (l *Limiter) tick() {
	now := l.totals()
	l.gauges.refused = now.refused
	l.gauges.update(now, l.control.decision.Capacity, l.control.limit)
	if l.control.decision.Patience > 0 {
		l.watchAges(now)
	}
	if wake := l.control.decision.Wake; wake != 0 && l.now >= wake {
		l.interrupt(Window{End: l.now})
	}
	c, span := &l.cohort, l.control.span
	if c.filling && c.full(now, cmp.Or(l.control.decision.Samples, defaultSamples), span) {
		c.filling, c.sealed = false, l.now
	}
	if c.complete() || !c.filling && (2*c.ended > c.size && l.now-c.sealed > time.Duration(kWait*float64(l.control.usual)) || l.now-c.sealed > stuckFactor*l.control.usual) {
		l.closeWindow()
	}
	if l.governor != nil && l.governor.Due(l.now) {
		l.govern(now)
	}
	l.due = l.now + min(l.control.span/ticksPerSpan, longestTick)
}

// watchAges moves the cursors past the calls that have become overdue or stuck,
// and raises the alarm if the streak has grown too long.
func (l *Limiter) watchAges(now totals) {
	c, f := &l.control, &l.flight
	grew, cold := false, c.decision.Baseline == 0
	if cold && l.cohort.samples > 0 {
		c.overdue = coldFactor * time.Duration(l.cohort.sum) / time.Duration(l.cohort.samples)
	}
	for s := f.prompt; s != nil && l.now-s.start > c.overdue; s = s.next {
		// The calls numbered between two overdue ones ended in time.
		prompt := int(min(s.number-c.lastOverdue-1, uint64(c.streak)))
		if c.streak -= promptCredit * prompt; c.streak <= 0 || cold && prompt > 0 {
			c.streak, c.streakFrom = 0, totals{at: s.start, admitted: s.number, served: s.served, refused: s.refused}
		}
		c.streak, c.lastOverdue, f.prompt, grew = c.streak+1, s.number, s.next, true
	}
	stuck := f.stuck
	if f.writeOff(l.now - max(stuckFactor*c.usual, leastStuck)); f.stuck > stuck {
		l.setLimit("")
	}
	if !grew || c.streak < c.decision.Patience || cold && uint64(c.streak) < coldFactor*c.streakFrom.admitted {
		return
	}
	offered, throughput := now.rates(c.streakFrom)
	l.interrupt(Window{End: l.now, Mean: c.overdue / coldFactor, Alarm: Alarm{Streak: c.streak, Share: (float64(c.streak)/float64(c.lastOverdue-c.streakFrom.admitted+1) + 2) / 3, InFlight: float64(f.active()), Offered: offered, Throughput: throughput}})
}

// interrupt consults the controller before a window is over.
func (l *Limiter) interrupt(w Window) {
	before := l.control.decision.Limit
	if l.decide(w); l.control.decision.Limit != before {
		l.openWindow()
	}
}

func (l *Limiter) openWindow() { l.cohort = cohort{filling: true, began: l.totals()} }

func (l *Limiter) closeWindow() {
	l.decide(l.cohort.window(&l.flight, l.totals()))
	l.openWindow()
}

func (l *Limiter) decide(w Window) {
	w.Limit = l.control.limit
	l.control.typical = cmp.Or(w.Typical, l.control.typical)
	l.adopt(l.control.controller.Update(w))
	if l.control.decision.Baseline <= 0 && w.Samples > 0 {
		l.control.span, l.control.overdue, l.control.usual = max(w.Mean, shortestWindow), overdueFactor*w.Mean, w.Mean
	}
	l.setLimit(l.control.decision.Cause)
}

func (l *Limiter) adopt(d Decision) {
	c := &l.control
	if math.IsNaN(d.Limit) {
		d.Limit = c.decision.Limit
	}
	c.decision = d
	switch {
	case d.Baseline > 0:
		c.span, c.overdue, c.usual = max(d.Baseline, shortestWindow), overdueFactor*d.Baseline, d.Baseline
	case c.span == 0:
		c.span, c.overdue, c.usual = shortestWindow, coldOverdue, coldOverdue/overdueFactor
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
	limit = max(min(limit, float64(c.high)), min(float64(c.low), kLow))
	if limit != c.limit {
		c.note(cause)
	}
	// Stuck calls leave the limit, but never MaxLimit.
	room := min(limit, float64(c.high-l.flight.stuck))
	c.limit, c.whole, c.fraction, l.room = limit, int(room), room-math.Floor(room), int(room)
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
