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
)

// noteState keeps a record if r's state has changed.
func (l *Limiter) noteState(r *route) {
	state := weir.Healthy
	switch {
	case r.limit() > 0:
		state = weir.Held
	case r.decision.Evidence != nil, r.governor != nil && r.governor.Unreachable():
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
		At: wallTime(l.now), Route: r.Name, State: state, Explanation: cmp.Or(l.explain(r), subject(r.Name)+" "+back),
	})
}

// explain gives the reason for r's state, or nothing if it is healthy.
func (l *Limiter) explain(r *route) string {
	var sentences []string
	if r.state == weir.Held {
		verb := "is held to"
		if r.group != nil && slices.ContainsFunc(l.routes, func(o *route) bool { return o != r && o.group == r.group }) {
			verb = "shares with the other routes of its bottleneck a limit of"
		}
		sentences = append(sentences, fmt.Sprintf("%s %s %s at once since %s.",
			subject(r.Name), verb, calls(r.limit()), wallTime(r.stateSince).Format("15:04:05 MST")))
	}
	switch {
	case r.ceiling < ceiling:
		sentences = append(sentences, "With more in flight it missed its latency target.")
	case r.decision.Evidence != nil:
		sentences = append(sentences, r.decision.Evidence.String())
	case r.state == weir.Troubled:
		sentences = append(sentences, subject(r.Name)+" misses its latency target even with fewer calls in flight, so none is refused for that.")
	}
	return strings.Join(sentences, " ")
}

// explainLimit says what refuses calls on a route that has no limit of its own.
func (l *Limiter) explainLimit() string {
	if l.cause == CauseSwamped {
		return "Calls were piling up for the cores, so only a few for each core were let in."
	}
	return fmt.Sprintf("All routes together are held to %s at once.", calls(rounded(l.limit.value)))
}

func (l *Limiter) explainAll(s *weir.Stats) string {
	worst := slices.DeleteFunc(slices.Clone(s.Routes), func(r weir.RouteStats) bool { return r.State == weir.Healthy })
	if len(worst) == 0 && s.Level == weir.Shedding && l.inFlight > 0 {
		return l.explainLimit()
	}
	slices.SortStableFunc(worst, func(a, b weir.RouteStats) int {
		return cmp.Or(cmp.Compare(b.State, a.State), cmp.Compare(b.InFlight, a.InFlight))
	})
	var sentences []string
	for _, r := range worst[:min(len(worst), mostExplained)] {
		sentences = append(sentences, r.Explanation)
	}
	return strings.Join(sentences, " ")
}

func wallTime(now time.Duration) time.Time { return time.Unix(0, int64(now)).UTC() }

func subject(route string) string { return cmp.Or(route, "The service") }

func calls(n int) string {
	if n == 1 {
		return "1 call"
	}
	return fmt.Sprint(n, " calls")
}
