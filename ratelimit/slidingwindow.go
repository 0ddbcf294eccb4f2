package ratelimit

import (
	"context"
	"slices"
	"time"

	"github.com/weir/weir"
)

// logGrains bounds a sliding window's log. Past that many entries, calls in the
// same 1/logGrains of the window share one, which costs at most 1% of the rate.
const logGrains = 100

// SlidingWindowConfig configures a [SlidingWindow]. Its fields are those of
// [FixedWindowConfig]: Limit, Window, MaxWait and Clock.
type SlidingWindowConfig FixedWindowConfig

// A SlidingWindow never admits more than its limit in any stretch of time as long
// as its window. It is safe for concurrent use.
type SlidingWindow struct{ gate[log, *log] }

// NewSlidingWindow returns a SlidingWindow, or an error that names the bad field.
func NewSlidingWindow(c SlidingWindowConfig) (*SlidingWindow, error) {
	return start(&SlidingWindow{}, FixedWindowConfig(c), c.Clock)
}

// Acquire charges the call's cost, waiting up to MaxWait for older calls to leave the window.
func (w *SlidingWindow) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	return w.acquire(ctx, &r)
}

// Config returns the settings.
func (w *SlidingWindow) Config() SlidingWindowConfig {
	return SlidingWindowConfig(windowConfig(w.plan.Load()))
}

// Update changes the settings. What is in the window still counts.
func (w *SlidingWindow) Update(c SlidingWindowConfig) error { return w.update(FixedWindowConfig(c)) }

// A log is the meter of a sliding window.
type log struct {
	entries []entry // oldest first
	taken   int64   // their sum
}

// An entry is dated by the last of its calls, so none leaves the window early.
type entry struct {
	at    time.Duration
	taken int64
}

func (l *log) advance(p *plan, _, to time.Duration) {
	old := 0
	for ; old < len(l.entries) && l.entries[old].at+p.window <= to; old++ {
		l.taken -= l.entries[old].taken
	}
	if old > 0 {
		l.entries = slices.Delete(l.entries, 0, old)
	}
}

func (l *log) take(p *plan, now time.Duration, cost int64) bool {
	if l.taken+cost > p.size {
		return false
	}
	l.taken += cost
	if n := len(l.entries); n > 0 {
		last, grain := &l.entries[n-1], p.window/logGrains
		if last.at == now || n >= logGrains && last.at >= now.Truncate(grain) {
			*last = entry{now, last.taken + cost}
			return true
		}
	}
	l.entries = append(l.entries, entry{now, cost})
	return true
}

func (l *log) delay(p *plan, now time.Duration, queued, cost int64) time.Duration {
	// Each full limit in the queue repeats the log's pattern one window later.
	rounds := (queued + cost - 1) / p.size
	excess := l.taken + queued + cost - (rounds+1)*p.size
	var delay time.Duration
	for i := 0; excess > 0; i++ {
		excess -= l.entries[i].taken
		delay = l.entries[i].at + p.window - now
	}
	return delay + windows(p, rounds)
}

func (l *log) refund(p *plan, now, takenAt time.Duration, cost int64) {
	i := slices.IndexFunc(l.entries, func(e entry) bool { return e.at >= takenAt })
	if i >= 0 && takenAt+p.window > now {
		cost = min(cost, l.entries[i].taken)
		l.entries[i].taken -= cost
		l.taken -= cost
	}
}

func (l *log) replan(_, p *plan, now time.Duration) { l.advance(p, now, now) }

func (l *log) used() float64 { return float64(l.taken) }
