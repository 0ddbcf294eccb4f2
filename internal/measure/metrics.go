// Package measure describes weir's metrics once, for promlimit and otellimit, and
// reads them from a registry. docs/metrics.md lists them.
package measure

import (
	"maps"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/target"
)

// Kind is how a metric's values behave.
type Kind uint8

// The kinds of metric.
const (
	Gauge Kind = iota
	Counter
	Histogram
)

// Unit is spelled as OpenTelemetry does, and is empty for a plain number.
type Unit string

// The units.
const (
	Seconds   Unit = "s"
	PerSecond Unit = "{call}/s"
)

// A Metric describes a set of series.
type Metric struct {
	// Name is in snake case, with no prefix, unit or "total".
	Name string
	Kind Kind
	Unit Unit
	Help string
	// Labels begin with "gate".
	Labels []string
	// step says that a histogram keeps every step'th bound of a weir.Histogram.
	step int
}

// PrometheusName is also what OpenTelemetry's exporters make of the metric.
func (m *Metric) PrometheusName() string {
	name := "weir_" + m.Name + map[Unit]string{Seconds: "_seconds", PerSecond: "_per_second"}[m.Unit]
	if m.Kind == Counter {
		return name + "_total"
	}
	return name
}

// Bounds are the upper ends, in seconds, of a histogram's buckets but the last.
func (m *Metric) Bounds() (bounds []float64) {
	var h weir.Histogram
	for i := 0; i < len(h.Buckets)-1; i += m.step {
		bounds = append(bounds, h.Bound(i).Seconds())
	}
	return bounds
}

// Fixed lists every metric but those made from a gate's own readings.
var Fixed []*Metric

// taken holds the names that a gate's own readings may not use.
var taken = map[string]bool{}

func describe(kind Kind, name string, unit Unit, help string, labels ...string) *Metric {
	m := &Metric{Name: name, Kind: kind, Unit: unit, Help: help, Labels: append([]string{"gate"}, labels...)}
	Fixed = append(Fixed, m)
	for _, suffix := range []string{"", "_bucket", "_count", "_sum"} {
		taken[m.PrometheusName()+suffix] = true
	}
	taken["weir_"+name] = true
	return m
}

func histogram(name string, step int, help string) *Metric {
	m := describe(Histogram, name, Seconds, help)
	m.step = step
	return m
}

var (
	level = describe(Gauge, "level", "", "Water level: 0 is safe, 1 busy and 2 shedding.")
	mode  = describe(Gauge, "mode", "", "1 for the mode that the gate is in.", "mode")

	inFlight    = describe(Gauge, "in_flight", "", "Calls that hold a permit.")
	queued      = describe(Gauge, "queued", "", "Calls that wait for a permit.")
	streams     = describe(Gauge, "streams", "", "Streams that are open.")
	oldest      = describe(Gauge, "oldest_permit", Seconds, "Age of the oldest permit.")
	limit       = describe(Gauge, "limit", "", "Calls allowed in flight.")
	capacity    = describe(Gauge, "capacity", PerSecond, "Estimate of the calls a second that can be served.")
	utilisation = describe(Gauge, "utilisation", "", "Offered load over capacity. It exceeds 1 under overload.")

	mean        = describe(Gauge, "mean", Seconds, "Mean of recent latency.")
	p50         = describe(Gauge, "p50", Seconds, "Median of recent latency.")
	p90         = describe(Gauge, "p90", Seconds, "90th percentile of recent latency.")
	p99         = describe(Gauge, "p99", Seconds, "99th percentile of recent latency.")
	baseline    = describe(Gauge, "baseline", Seconds, "Latency learned for calls that meet no queue.")
	targetP90   = describe(Gauge, "target_p90", Seconds, "Target for the 90th percentile.")
	targetP99   = describe(Gauge, "target_p99", Seconds, "Target for the 99th percentile.")
	unreachable = describe(Gauge, "target_unreachable", "", "1 if the latency target is missed however little is admitted.")

	admitted       = describe(Counter, "admitted", "", "Calls admitted.")
	completed      = describe(Counter, "completed", "", "Permits handed back, by how the call ended.", "outcome")
	rejected       = describe(Counter, "rejected", "", "Calls refused.", "reason", "priority")
	dryRunRejected = describe(Counter, "dry_run_rejected", "", "Calls that only a dry run let through.", "reason", "priority")
	limitChanges   = describe(Counter, "limit_changes", "", "Moves of the limit.", "cause")

	latency    = histogram("latency", 1, "Time from admission to the end of successful calls.")
	wait       = histogram("wait", 2, "Time that calls waited for admission, of those that waited.")
	firstEvent = histogram("first_event", 1, "Time from admission to a stream's first event.")
	eventGap   = histogram("event_gap", 1, "Time between a stream's later events, for a sample of them.")

	routeState    = describe(Gauge, "route_state", "", "0 if a route is healthy, 1 if troubled and 2 if held to a limit.", "route")
	routeLimit    = describe(Gauge, "route_limit", "", "Calls of a route allowed in flight.", "route")
	routeInFlight = describe(Gauge, "route_in_flight", "", "Calls of a route that hold a permit.", "route")
	routeStreams  = describe(Gauge, "route_streams", "", "Streams of a route that are open.", "route")
	routeBaseline = describe(Gauge, "route_baseline", Seconds, "Typical latency of a route's calls that meet no queue.", "route")
	routeLatency  = describe(Gauge, "route_latency", Seconds, "Typical latency of a route's recent calls.", "route")
	routeAdmitted = describe(Counter, "route_admitted", "", "Calls of a route that its limiter admitted.", "route")
	routeRejected = describe(Counter, "route_rejected", "", "Calls of a route that its limiter refused, in a dry run too.", "route")

	keyAdmitted = describe(Counter, "key_admitted", "", "Calls that one key's gate admitted.", "key")
	keyRejected = describe(Counter, "key_rejected", "", "Calls that one key's gate refused, in a dry run too.", "key")
	keyInFlight = describe(Gauge, "key_in_flight", "", "Calls that hold a permit of one key's gate.", "key")
	keyLimit    = describe(Gauge, "key_limit", "", "Calls that one key's gate allows in flight.", "key")
	keyP99      = describe(Gauge, "key_p99", Seconds, "99th percentile of one key's recent latency.", "key")
)

// foreseen returns a count of zero for each cause that a limit or a target may
// come to have. Prometheus misses the first rise of a series that starts above zero.
func foreseen(s *weir.Stats) map[weir.Cause]uint64 {
	counts := map[weir.Cause]uint64{}
	if s.Limit > 0 {
		counts = map[weir.Cause]uint64{
			adaptive.CauseOverdue: 0, adaptive.CauseOverload: 0, adaptive.CauseLatency: 0,
			adaptive.CauseSwamped: 0, adaptive.CauseRoom: 0, adaptive.CauseProbe: 0, adaptive.CauseRecovered: 0, adaptive.CauseUpdate: 0,
		}
	}
	if s.TargetP90 > 0 || s.TargetP99 > 0 {
		maps.Copy(counts, map[weir.Cause]uint64{target.Breach: 0, target.Near: 0, target.Recovery: 0, target.Unreachable: 0})
	}
	return counts
}
