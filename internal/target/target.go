// Package target holds a latency percentile under a target by capping load.
//
// Load is whatever the caller limits: calls in flight, or calls a second. On a
// breach the governor halves it, and halves again while the calls admitted
// after the cut still breach. Then it steers the cap so that the percentile
// stays a little under the target, and lifts a cap that goes unused. If halving
// does not lower latency, the target is unreachable, and a looser one stands in
// until it can be met.
package target

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/compare"
	"github.com/weir/weir/internal/latency"
)

// Why a governor moved its cap.
const (
	Breach      weir.Cause = "target_breach"
	Near        weir.Cause = "target_near"
	Recovery    weir.Cause = "target_recovery"
	Unreachable weir.Cause = "target_unreachable"
)

const (
	defaultWindow = 10 * time.Second
	// stepsPerWindow is how often the governor looks for a breach.
	stepsPerWindow = 100
	// aim is the share of the target to steer to, leaving room for noise.
	aim = 0.85
	// A breach is clear at once when the count of slow calls is clearSigmas
	// above what the percentile allows, and over a full window at windowSigmas.
	clearSigmas, windowSigmas = 5, 1
	// cutSamples is enough calls to tell whether a halving lowered latency.
	cutSamples = 32
	// tailSamples is how many calls beyond the percentile make it worth steering by.
	tailSamples = 4
	// vainCuts halvings in a row that find no queue show that load is not the cause.
	vainCuts = 2
	// queueRise is a rise in log latency that noise does not explain.
	queueRise = 0.08
	// standIn, times the best percentile seen, replaces an unreachable target.
	standIn = 2
	// retryWindows is how long to shed for a stand-in before trying the target again.
	retryWindows = 6
)

// Target is adaptive.Target, which documents it.
type Target struct{ P90, P99, Window time.Duration }

// Check returns an error that names the first invalid field.
func (t Target) Check() error {
	return cmp.Or(
		check.Optional("Target.P90", t.P90, time.Microsecond, time.Hour),
		check.Optional("Target.P99", t.P99, max(t.P90, time.Microsecond), time.Hour),
		check.Optional("Target.Window", t.Window, 10*time.Millisecond, time.Hour),
	)
}

// Length is Window or its default.
func (t Target) Length() time.Duration { return cmp.Or(t.Window, defaultWindow) }

type goal struct {
	quantile float64
	target   time.Duration
	bound    time.Duration // the target, or its stand-in
}

// breached reports whether too many of the calls in s were slow to be chance.
func (g goal) breached(s *latency.Sketch, sigmas float64) bool {
	allowed := (1 - g.quantile) * float64(s.Count())
	return float64(s.Above(g.bound)) > allowed+sigmas*math.Sqrt(max(allowed, 1))
}

// A Governor caps load to meet a Target. It has no lock, clock or goroutine.
type Governor struct {
	goals  []goal
	window time.Duration
	floor  float64

	cap       float64
	due       time.Duration
	pressedAt time.Duration // when the cap last refused a call
	retryAt   time.Duration // when to drop the stand-ins, if still shedding

	// Of the last cut:
	cutAt    time.Duration
	cutFrom  float64 // the load that breached
	testing  bool    // its effect is not yet known
	vain     int     // cuts in a row that did not lower latency
	meanLog  float64 // log latency before it while testing, and then after it
	sinceCut latency.Window

	// The trial is the calls that have ended since the cap was last considered.
	trialAt  time.Duration
	trial    latency.Sketch
	timeouts uint64
	ignored  int
	recent   latency.Sketch // scratch
}

// New returns a governor that never caps load below floor, or nil if t sets no
// percentile.
func New(t Target, floor float64, now time.Duration) *Governor {
	if t.P90 == 0 && t.P99 == 0 {
		return nil
	}
	g := &Governor{window: t.Length(), floor: floor, cap: math.Inf(1)}
	for _, goal := range []goal{{0.9, t.P90, t.P90}, {0.99, t.P99, t.P99}} {
		if goal.target > 0 {
			g.goals = append(g.goals, goal)
		}
	}

	g.forget(now)
	return g
}

// Inherit takes over old's cap, so that a change of target does not let a flood in.
func (g *Governor) Inherit(old *Governor) { g.cap, g.pressedAt = max(old.cap, g.floor), old.pressedAt }

// Cap is the most load to admit. It is +Inf while there is no need for one.
func (g *Governor) Cap() float64 { return g.cap }

// Unreachable reports whether a stand-in has replaced a target.
func (g *Governor) Unreachable() bool {
	for _, goal := range g.goals {
		if goal.bound != goal.target {
			return true
		}
	}
	return false
}

// Observe notes a call that was admitted at start and ended at now. One that
// timed out, or that its caller gave up on, counts if it had already breached.
func (g *Governor) Observe(start, now time.Duration, timedOut bool) {
	took := now - start
	if start < g.cutAt || timedOut && took <= g.goals[0].target {
		g.Ignore()
		return
	}
	g.sinceCut.Add(now, took)
	g.trial.Add(took)
	if timedOut {
		g.timeouts++
	}
}

// Ignore notes a call whose end says nothing about latency, such as one that was cancelled.
func (g *Governor) Ignore() { g.ignored++ }

// Due reports whether it is time to call Step.
func (g *Governor) Due(now time.Duration) bool { return now >= g.due }

// Step reconsiders the cap, given the load admitted since the last Step and
// whether the cap refused any call. It says why the cap moved, or "".
func (g *Governor) Step(now time.Duration, load float64, pressed bool) weir.Cause {
	g.due = now + g.window/stepsPerWindow
	if pressed {
		g.pressedAt = now
	}
	if !math.IsInf(g.cap, 1) && (now-g.pressedAt >= g.window || g.starved(now)) {
		g.cap, g.testing, g.vain = math.Inf(1), false, 0
		return Recovery
	}
	if g.testing && !g.ripe(now, cutSamples) {
		return ""
	}
	g.sinceCut.Recent(now, &g.recent)
	for i := range g.goals {
		if goal := &g.goals[i]; g.inBreach(now, *goal) {
			return g.cut(now, load, goal)
		}
	}
	if g.testing && slices.ContainsFunc(g.goals, func(goal goal) bool { return goal.breached(&g.trial, windowSigmas) }) {
		return "" // neither met nor clearly missed yet
	}
	if !g.ripe(now, max(4*cutSamples, tailSamples/(1-g.goals[len(g.goals)-1].quantile))) {
		return ""
	}
	cause := g.steer()
	g.restoreTargets(now)
	g.startTrial(now)
	return cause
}

// starved reports whether calls have been ending for a window, and too few have counted
// for the cap ever to grow. A cap can cause that, if a caller cancels the rest of its calls when one is refused.
func (g *Governor) starved(now time.Duration) bool {
	return now-g.trialAt >= g.window && g.trial.Count() < tailSamples && g.ignored >= cutSamples
}

// ripe reports whether the trial has enough calls, or as many as it will get,
// and has lasted long enough for slow ones to be among them.
func (g *Governor) ripe(now time.Duration, samples float64) bool {
	count, age := float64(g.trial.Count()), now-g.trialAt
	return (count >= samples || count >= tailSamples && age >= g.window) && age >= 2*g.trial.Mean()
}

func (g *Governor) inBreach(now time.Duration, goal goal) bool {
	if goal.breached(&g.trial, clearSigmas) || goal.breached(&g.recent, clearSigmas) {
		return true
	}
	return now-g.cutAt >= g.window && (goal.breached(&g.recent, windowSigmas) || g.testing && goal.breached(&g.trial, windowSigmas))
}

func (g *Governor) cut(now time.Duration, load float64, goal *goal) weir.Cause {
	defer g.forget(now)
	meanLog := g.trial.MeanLog()
	// Timeouts show nothing: they are all alike, and abandoned work may be draining.
	telling := g.testing && 2*g.timeouts < g.trial.Count()
	if telling && compare.Judge(compare.Rise{Log: g.meanLog - meanLog}, math.Ln2) != compare.Queue {
		g.vain++
	} else {
		g.vain = 0
	}
	if g.vain >= vainCuts {
		goal.bound = standIn * max(g.trial.Quantile(goal.quantile), goal.bound)
		g.cap, g.testing, g.vain, g.retryAt = math.Inf(1), false, 0, now+retryWindows*g.window
		return Unreachable
	}
	g.cutFrom = min(load, g.cap)
	g.cap, g.testing, g.meanLog, g.pressedAt = max(g.cutFrom/2, g.floor), true, meanLog, now
	return Breach
}

// steer moves the cap after a trial without a breach.
func (g *Governor) steer() weir.Cause {
	if math.IsInf(g.cap, 1) {
		return ""
	}
	meanLog := g.trial.MeanLog()
	if g.testing {
		g.testing, g.vain, g.meanLog = false, 0, meanLog
	}
	// Latency grows at most in step with load, so scaling by room is safe.
	room := 2.0
	for _, goal := range g.goals {
		room = min(room, aim*float64(goal.bound)/float64(g.trial.Quantile(goal.quantile)))
	}
	switch queued := meanLog > g.meanLog+queueRise; {
	case queued && room < 1:
		g.cap = max(g.cap*max(math.Sqrt(room), 0.9), g.floor)
		return Near
	case g.pressedAt < g.trialAt:
		return "" // an unused cap has no reason to grow
	case queued:
		g.cap *= math.Sqrt(room)
	case g.cap < 0.7*g.cutFrom:
		g.cap *= max(room, 1.25)
	default: // the target is close to the latency of an idle backend
		g.cap *= max(room, 1.05)
	}
	return Recovery
}

// restoreTargets drops each stand-in whose target is met again, or is worth
// another try because calls are being shed in any case.
func (g *Governor) restoreTargets(now time.Duration) {
	retry := now >= g.retryAt && !math.IsInf(g.cap, 1)
	for i := range g.goals {
		if goal := &g.goals[i]; retry || now-g.cutAt >= g.window && g.recent.Quantile(goal.quantile) < goal.target {
			goal.bound = goal.target
		}
	}
}

// forget discounts every call admitted before now.
func (g *Governor) forget(now time.Duration) {
	g.cutAt, g.sinceCut = now, latency.Window{}
	g.sinceCut.SetLength(g.window)
	g.startTrial(now)
}

func (g *Governor) startTrial(now time.Duration) {
	g.trialAt, g.timeouts, g.ignored = now, 0, 0
	g.trial.Reset()
}
