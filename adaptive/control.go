package adaptive

import (
	"cmp"
	"math"
	"runtime"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/target"
)

const (
	// The passing of time is acted on ticksPerLatency times in a latency, within these bounds.
	ticksPerLatency           = 8
	shortestTick, longestTick = 250 * time.Microsecond, 100 * time.Millisecond
	// maxCauses bounds the metric series that a user's algorithm can create.
	maxCauses = 32
)

// control is the limits in force, and the state of the loop that moves them.
type control struct {
	limit  limit
	high   float64 // MaxLimit
	groups []*group
	// stuck is the calls that did not count against limit at the last tick.
	stuck int

	controller  Controller
	decision    Decision
	consultedAt time.Duration
	usual       time.Duration // how long a call should take, or zero if that is unknown
	cores       int

	cause   weir.Cause
	changes map[weir.Cause]uint64
}

// tick does all that depends on the passing of time. Its cost grows with the number
// of routes, and so does the time until the next.
func (l *Limiter) tick() {
	now, freed := l.totals(), false
	_, fixed := l.config.Algorithm.(Fixed)
	l.stuck = 0
	for _, r := range l.routes {
		if freed = r.writeOff(l.now) || freed; !fixed {
			l.stuck += r.flight.Len() - r.InFlight
		}
		if r.governor != nil && r.governor.Due(l.now) {
			l.govern(r)
		}
	}
	for _, g := range l.groups {
		freed = g.release(l.now) || freed
	}
	l.gauge()

	switch next := l.decision.Next; {
	case l.cohort.ripe(now, l.usual):
		w := l.cohort.window(now)
		l.openCohort()
		l.consult(w)
		l.enforce("")
	case next > 0 && l.now-l.consultedAt >= next:
		l.consult(Window{})
		l.enforce("")
	case freed:
		l.reopen()
	}
	every := min(l.usual/ticksPerLatency, cmp.Or(l.decision.Next, longestTick), longestTick)
	l.due = l.now + max(every, shortestTick, 4*sampleGap*time.Duration(len(l.routes)))
}

// consult completes w, and keeps the controller's answer.
func (l *Limiter) consult(w Window) {
	defer l.survive()
	if l.cores == 0 || l.cpu != weir.CPUFree {
		l.cores = min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	}
	w.End, w.Limit, w.Routes = l.now, cmp.Or(w.Limit, l.limit.value), l.records
	w.Backpressure, w.CPU, w.Cores = l.config.Queue.Backpressure, l.cpu, l.cores
	l.consultedAt = l.now
	d := l.controller.Update(w)
	if math.IsNaN(d.Limit) {
		d.Limit = l.decision.Limit
	}
	d.Baseline, d.Capacity = max(d.Baseline, 0), capacityOrZero(d.Capacity)
	l.decision, l.usual = d, cmp.Or(d.Baseline, w.Mean, l.usual)
}

// capacityOrZero takes a capacity that no backend could have for unknown.
func capacityOrZero(perSecond float64) float64 {
	if perSecond > 1e-9 && perSecond < 1e18 {
		return perSecond
	}
	return 0
}

// tell passes a call's end to the Decision's OnCall.
func (l *Limiter) tell(c Call) {
	defer l.survive()
	if limit, cause := l.decision.OnCall(c); limit != l.decision.Limit && !math.IsNaN(limit) {
		l.decision.Limit = limit
		l.setLimit(cause)
	}
}

// survive, when deferred, keeps the limit as it is if a user's algorithm panics.
// The panic would otherwise strike some unrelated call, with the lock held.
func (l *Limiter) survive() {
	if recover() != nil {
		l.note(CausePanicked)
	}
}

// enforce puts the last decision into force, within the limiter's bounds. If a
// limit moves, that is put down to cause or else to the decision's own.
func (l *Limiter) enforce(cause weir.Cause) {
	d := &l.decision
	l.setLimit(cmp.Or(cause, d.Cause))
	for len(l.groups) < len(d.Groups) {
		g := new(group)
		g.set(l.high, 0, l.now)
		l.groups = append(l.groups, g)
	}
	for i, r := range l.routes {
		if r.decision = (RouteDecision{}); i < len(d.Routes) {
			r.decision = d.Routes[i]
			r.decision.Baseline, r.decision.Capacity = max(r.decision.Baseline, 0), capacityOrZero(r.decision.Capacity)
		}
		var g *group
		if n := r.decision.Group; n > 0 && n <= len(d.Groups) {
			g = l.groups[n-1]
		}
		if g != r.group {
			r.join(g, l.now)
		}
	}
	for i, g := range d.Groups {
		if !math.IsNaN(g.Limit) && l.groups[i].set(clamp(g.Limit, l.config.floor(), l.high), l.groups[i].inFlight, l.now) {
			l.note(cmp.Or(cause, g.Cause))
		}
	}
	for _, r := range l.routes {
		l.noteState(r)
	}
	l.reopen()
}

func (l *Limiter) setLimit(cause weir.Cause) {
	if l.limit.set(clamp(l.decision.Limit, max(l.config.floor(), 1), l.high), l.inFlight, l.now) {
		l.note(cause)
	}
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

// aim gives r a governor for the Config's Target.
func (l *Limiter) aim(r *route) {
	old := r.governor
	r.governor, r.stepped = target.New(l.config.Target, 1, l.now), r.totals(l.now)
	if r.governor == nil {
		r.ceiling = ceiling
	} else if old != nil {
		r.governor.Inherit(old)
	}
}

func (l *Limiter) govern(r *route) {
	before, now := r.stepped, r.totals(l.now)
	r.stepped = now
	tightest := r.governor.Cap() <= l.limit.value && (r.group == nil || r.governor.Cap() <= r.group.value)
	load := float64(now.busy-before.busy)/float64(max(now.at-before.at, 1)) - float64(r.flight.Len()-r.InFlight)
	if cause := r.governor.Step(l.now, max(load, 0), tightest && now.rejected > before.rejected); cause != "" {
		if r.ceiling = ceiling; r.governor.Cap() < l.high {
			r.ceiling = max(int(math.Round(r.governor.Cap())), l.config.MinLimit)
		}
		l.note(cause)
		l.noteState(r)
		l.reopen()
	}
}
