package adaptive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir"
)

const (
	// keptDecisions outlasts an incident on a few routes.
	keptDecisions = 48
	// The explanation of a whole limiter is that of its mostExplained worst routes.
	mostExplained = 3
	// A route in a group counts as held for heldFor after its last refusal.
	heldFor = 10 * time.Second
)

// noteState keeps a record if r's state has changed. A route that is in a group only
// because it waits in that queue is not held: none of its calls is refused.
func (l *Limiter) noteState(r *route) {
	if r.Rejected != r.noted {
		r.noted, r.heldUntil = r.Rejected, l.now+heldFor
	}
	state := weir.Healthy
	switch {
	case r.ceiling < ceiling, r.group != nil && (l.now < r.heldUntil || r.group.routes == 1):
		state = weir.Held
	case r.group == nil && r.decision.Evidence != nil, r.governor != nil && r.governor.Unreachable():
		state = weir.Troubled
	}
	if state == r.state {
		return
	}
	back := "is no longer held."
	if r.state == weir.Troubled {
		back = "is as usual again."
	}
	r.state, r.stateSince = state, l.now
	if len(l.decisions) == keptDecisions {
		l.decisions = slices.Delete(l.decisions, 0, 1)
	}
	l.decisions = append(l.decisions, weir.Decision{
		At: wallTime(l.now), Route: r.Name, State: state, Explanation: cmp.Or(l.explainState(r), subject(r.Name)+" "+back),
	})
}

// explain says what limit is on r and why, or what trouble it is in.
func (l *Limiter) explain(r *route) string {
	return strings.TrimSpace(r.explainLimit() + " " + r.explainEvidence())
}

func (r *route) explainLimit() string {
	if r.limit() == 0 {
		return ""
	}
	since, shared := r.stateSince, ""
	if r.ceiling == ceiling {
		if since = r.group.since; r.group.routes > 1 {
			shared = fmt.Sprintf(", with %s in the same queue,", counted(r.group.routes-1, "other route"))
		}
	}
	return fmt.Sprintf("%s%s is held to %s at once since %s.",
		subject(r.Name), shared, counted(r.limit(), "call"), wallTime(since).Format("15:04:05 MST"))
}

func (r *route) explainEvidence() string {
	switch {
	case r.ceiling < ceiling:
		return "With more in flight it missed its latency target."
	case r.decision.Evidence != nil:
		return fmt.Sprint(r.decision.Evidence) // which survives a panic
	case r.state == weir.Troubled:
		return subject(r.Name) + " misses its latency target even with fewer calls in flight, so none is refused for that."
	}
	return ""
}

// explainState is the explanation of any state but Healthy.
func (l *Limiter) explainState(r *route) string {
	if r.state == weir.Healthy {
		return ""
	}
	return l.explain(r)
}

// explainLimit says what refuses calls on a route that has no limit of its own.
func (l *Limiter) explainLimit() string {
	if l.cause == CauseSwamped {
		return "Calls were piling up for the cores, so only a few for each core were let in."
	}
	return fmt.Sprintf("All routes together are held to %s at once.", counted(rounded(l.limit.value), "call"))
}

// explainAll explains the worst routes, and only one of each group.
func (l *Limiter) explainAll(level weir.Level) string {
	worst := slices.DeleteFunc(slices.Clone(l.routes), func(r *route) bool { return r.state == weir.Healthy })
	if len(worst) == 0 && level == weir.Shedding && (l.cause == CauseSwamped || l.inFlight >= l.limit.whole/2) {
		return l.explainLimit()
	}
	slices.SortStableFunc(worst, func(a, b *route) int {
		return cmp.Or(cmp.Compare(b.state, a.state), cmp.Compare(b.work, a.work))
	})
	var sentences []string
	for i, r := range worst {
		if len(sentences) < mostExplained && (r.group == nil || !slices.ContainsFunc(worst[:i], func(o *route) bool { return o.group == r.group })) {
			sentences = append(sentences, l.explain(r))
		}
	}
	return strings.Join(sentences, " ")
}

func wallTime(now time.Duration) time.Time { return time.Unix(0, int64(now)).UTC() }

func subject(route string) string { return cmp.Or(route, "The service") }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
