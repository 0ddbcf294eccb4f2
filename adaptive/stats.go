package adaptive

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/VividCortex/ewma"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/water"
)

// Rates are measured over gaugePeriod, and smoothed over about gaugeAge of those.
const gaugePeriod, gaugeAge = 250 * time.Millisecond, 8

// gauges are the figures that only Stats needs.
type gauges struct {
	gaugedAt    time.Duration
	utilisation ewma.MovingAverage // nil while it is unknown
	capacity    float64
	water       water.Mark
	streams     *streamGauges // nil until there is a stream
	decisions   []weir.Decision
}

type streamGauges struct{ firstEvents, gaps latency.Sketch }

func (l *Limiter) gauge() {
	length := l.now - l.gaugedAt
	if length < gaugePeriod {
		return
	}
	var offered, demand, refused float64
	var room [4]float64
	loads := append(room[:0], make([]float64, len(l.groups)+1)...) // by group
	for _, r := range l.routes {
		before, now := r.gauged, r.totals(l.now)
		r.gauged = now
		admitted, rejected := float64(now.admitted-before.admitted), float64(now.rejected-before.rejected)
		rate := (admitted + rejected) / length.Seconds()
		offered, refused = offered+rate, max(refused, rejected/max(admitted+rejected, 1))
		demand += float64(now.busy-before.busy) / float64(length) * (1 + rejected/max(admitted, 1))
		if r.decision.Capacity > 0 {
			loads[slices.Index(l.groups, r.group)+1] += rate / r.decision.Capacity
		}
	}
	utilisation := slices.Max(loads)
	switch l.capacity = l.decision.Capacity; {
	case l.capacity > 0:
		utilisation = offered / l.capacity
	case utilisation > 0:
		l.capacity = offered / utilisation
	case l.decision.Limit <= l.high || l.config.MaxLimit > 0: // the limit is all that is known of the capacity
		utilisation = demand / l.limit.value
	default:
		l.utilisation = nil
	}
	if l.utilisation == nil && utilisation > 0 {
		l.utilisation = ewma.NewMovingAverage(gaugeAge)
		l.utilisation.Set(utilisation)
	}
	if l.utilisation != nil {
		for range min(length/gaugePeriod, 8*gaugeAge) { // an ewma decays by the sample, not the second
			l.utilisation.Add(utilisation)
		}
		utilisation = l.utilisation.Value()
	}
	l.water.Observe(l.gaugedAt+gaugePeriod, utilisation, refused)
	l.gaugedAt = l.now
}

// Stats returns the limiter's state. Limit is MaxLimit while no route is held.
// Otherwise it is the sum of the limits on those that are.
func (l *Limiter) Stats() weir.Stats {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	s := weir.Stats{
		Limit: l.overallLimit(), InFlight: l.inFlight, Queued: l.queue.len,
		Baseline: l.decision.Baseline, Capacity: cmp.Or(l.decision.Capacity, l.capacity),
		TargetP90: l.config.Target.P90, TargetP99: l.config.Target.P99,
		Level: l.water.Level(l.now), Cause: l.cause,
		Routes: make([]weir.RouteStats, len(l.routes)), Decisions: slices.Clone(l.decisions),
		Admitted: l.admitted, Completed: l.completed, Changes: maps.Clone(l.changes),
	}
	for i, r := range l.routes {
		shed := r.shed.Load()
		s.Rejected += shed
		s.RejectedBy[weir.AtLimit][weir.Normal.Rank()] += shed
		s.Routes[i] = weir.RouteStats{
			Route: r.Name, State: r.state, Explanation: l.explainState(r), Limit: r.limit(),
			InFlight: r.flight.Len(), Streams: r.Streams, Baseline: r.decision.Baseline, Latency: r.Calls.latest(),
			Admitted: uint64(r.Admitted), Rejected: shed + r.refused,
		}
		oldest := r.flight.Oldest()
		for oldest != nil && oldest.streaming {
			oldest = oldest.link.Newer()
		}
		if oldest != nil {
			s.Oldest = max(s.Oldest, l.now-oldest.start)
		}
		s.TargetUnreachable = s.TargetUnreachable || r.governor != nil && r.governor.Unreachable()
	}
	slices.SortFunc(s.Routes, func(a, b weir.RouteStats) int { return strings.Compare(a.Route, b.Route) })
	s.Explanation = l.explainAll(s.Level)
	if l.utilisation != nil {
		s.Utilisation = l.utilisation.Value()
	}
	if l.streams != nil {
		l.streams.firstEvents.AddTo(&s.FirstEvent)
		l.streams.gaps.AddTo(&s.Gap)
	}
	if l.queue.waits != nil {
		l.queue.waits.AddTo(&s.Wait)
	}
	l.latencies.Report(l.now, &s)
	l.rejections.Report(&s.Counts)
	return s
}

func rounded(limit float64) int { return max(int(math.Round(limit)), 1) }

// limit is the most of r's calls that may be in flight, or zero for no limit of its own.
func (r *route) limit() int {
	switch {
	case r.group != nil:
		return min(rounded(r.group.value), r.ceiling)
	case r.ceiling < ceiling:
		return r.ceiling
	}
	return 0
}

func (l *Limiter) overallLimit() int {
	sum, ofGroup := 0, make([]int, len(l.groups))
	for _, r := range l.routes {
		if i := slices.Index(l.groups, r.group); i >= 0 {
			ofGroup[i] = min(ofGroup[i]+r.limit(), rounded(r.group.value))
		} else {
			sum += r.limit()
		}
	}
	for _, limit := range ofGroup {
		sum += limit
	}
	return min(cmp.Or(sum, math.MaxInt), rounded(l.limit.value))
}
