package adaptive

import (
	"maps"
	"math"
	"time"

	"github.com/VividCortex/ewma"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/water"
)

const (
	// Rates are measured over gaugePeriod, and smoothed over about gaugeAge of those.
	gaugePeriod = 250 * time.Millisecond
	gaugeAge    = 8
)

// totals is a reading of the limiter's running totals.
type totals struct {
	at, busy, idle            time.Duration
	admitted, served, refused uint64
}

func (l *Limiter) totals() totals {
	return totals{
		at: l.now, busy: l.flight.busy(l.now), idle: l.flight.idle,
		admitted: l.flight.admitted, served: l.completed[weir.Success],
		refused: l.queue.turnedAway + l.rejections[weir.AtLimit][weir.Normal.Rank()].Load(),
	}
}

// rates returns the calls a second that arrived and that succeeded since before.
func (t totals) rates(before totals) (offered, served float64) {
	seconds := max(t.at-before.at, 1).Seconds()
	return float64(t.admitted-before.admitted+t.refused-before.refused) / seconds, float64(t.served-before.served) / seconds
}

// inFlight returns the mean number of calls in flight since before.
func (t totals) inFlight(before totals) float64 {
	return float64(t.busy-before.busy) / float64(max(t.at-before.at, 1))
}

// gauges are the smoothed figures that only Stats needs.
type gauges struct {
	refused     uint64 // as of the last tick
	since       totals
	utilisation ewma.MovingAverage
	water       water.Mark
}

func (g *gauges) update(now totals, capacity, limit float64) {
	g.refused = now.refused
	periods := (now.at - g.since.at) / gaugePeriod
	if periods == 0 {
		return
	}
	admitted, refused := float64(now.admitted-g.since.admitted), float64(now.refused-g.since.refused)
	utilisation, _ := now.rates(g.since)
	if capacity > 0 {
		utilisation /= capacity
	} else { // the limit is all that is known of the capacity
		utilisation = now.inFlight(g.since) / limit * (1 + refused/max(admitted, 1))
	}
	if g.utilisation == nil {
		g.utilisation = ewma.NewMovingAverage(gaugeAge)
		g.utilisation.Set(utilisation)
	}
	for range min(periods, 8*gaugeAge) { // an ewma decays by the sample, not the second
		g.utilisation.Add(utilisation)
	}
	g.water.Observe(g.since.at+gaugePeriod, g.utilisation.Value(), refused/max(admitted+refused, 1))
	g.since = now
}

// Stats returns the limiter's state. While the algorithm sees no need for a
// limit, Limit is MaxLimit.
func (l *Limiter) Stats() weir.Stats {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(now)
	s := weir.Stats{
		Limit: max(int(math.Round(l.control.limit)), 1), InFlight: l.flight.Len(), Queued: l.queue.len,
		Baseline: l.control.decision.Baseline, Capacity: l.control.decision.Capacity,
		TargetP90: l.config.Target.P90, TargetP99: l.config.Target.P99,
		TargetUnreachable: l.governor != nil && l.governor.Unreachable(),
		Level:             l.gauges.water.Level(l.now), Cause: l.control.cause,
		Counts: weir.Counts{Admitted: l.flight.admitted, Completed: l.completed, Changes: maps.Clone(l.control.changes)},
	}
	if l.gauges.utilisation != nil {
		s.Utilisation = l.gauges.utilisation.Value()
	}
	if l.flight.Oldest() != nil {
		s.Oldest = l.now - l.flight.Oldest().start
	}
	l.latencies.Report(l.now, &s)
	l.queue.waits.AddTo(&s.Wait)
	l.rejections.Report(&s.Counts)
	return s
}
