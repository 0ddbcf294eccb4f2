package promlimit

import (
	"maps"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/target"
)

const prefix = "weir_"

var snakeCase = regexp.MustCompile(`^[a-z0-9_]+$`)

// taken holds the names below, which a gate's own readings may not use.
var taken = map[string]bool{}

func describe(name, help string, labels ...string) *prometheus.Desc {
	for _, suffix := range []string{"", "_bucket", "_count", "_sum"} {
		taken[prefix+name+suffix] = true
	}
	return prometheus.NewDesc(prefix+name, help, append([]string{"gate"}, labels...), nil)
}

var (
	level = describe("level", "Water level: 0 is safe, 1 busy and 2 shedding.")
	mode  = describe("mode", "1 for the mode that the gate is in.", "mode")

	admitted       = describe("admitted_total", "Calls admitted.")
	completed      = describe("completed_total", "Permits handed back, by how the call ended.", "outcome")
	rejected       = describe("rejected_total", "Calls refused.", "reason", "priority")
	dryRunRejected = describe("dry_run_rejected_total", "Calls that only a dry run let through.", "reason", "priority")
	limitChanges   = describe("limit_changes_total", "Moves of the limit.", "cause")

	latency = describe("latency_seconds", "Time from admission to the end of successful calls.")
	wait    = describe("wait_seconds", "Time that calls waited for admission, of those that waited.")

	keyAdmitted = describe("key_admitted_total", "Calls that one key's gate admitted.", "key")
	keyRejected = describe("key_rejected_total", "Calls that one key's gate refused, in a dry run too.", "key")
	keyInFlight = describe("key_in_flight", "Calls that hold a permit of one key's gate.", "key")
	keyLimit    = describe("key_limit", "Calls that one key's gate allows in flight.", "key")
	keyP99      = describe("key_p99_seconds", "99th percentile of one key's recent latency.", "key")
)

// A gauge is left out while it is zero, which for most means unknown or not
// set, unless it is always sent.
var gauges = []struct {
	desc   *prometheus.Desc
	read   func(*weir.Stats) float64
	always bool
}{
	{describe("in_flight", "Calls that hold a permit."), func(s *weir.Stats) float64 { return float64(s.InFlight) }, true},
	{describe("queued", "Calls that wait for a permit."), func(s *weir.Stats) float64 { return float64(s.Queued) }, true},
	{describe("oldest_permit_seconds", "Age of the oldest permit."), func(s *weir.Stats) float64 { return s.Oldest.Seconds() }, true},
	{describe("utilisation", "Offered load over capacity. It exceeds 1 under overload."), func(s *weir.Stats) float64 { return s.Utilisation }, true},
	{describe("target_unreachable", "1 if the latency target is missed however little is admitted."), func(s *weir.Stats) float64 { return tally.OneIf(s.TargetUnreachable) }, true},

	{describe("limit", "Calls allowed in flight."), func(s *weir.Stats) float64 { return float64(s.Limit) }, false},
	{describe("capacity_per_second", "Estimate of the calls a second that can be served."), func(s *weir.Stats) float64 { return s.Capacity }, false},
	{describe("mean_seconds", "Mean of recent latency."), func(s *weir.Stats) float64 { return s.Mean.Seconds() }, false},
	{describe("p50_seconds", "Median of recent latency."), func(s *weir.Stats) float64 { return s.P50.Seconds() }, false},
	{describe("p90_seconds", "90th percentile of recent latency."), func(s *weir.Stats) float64 { return s.P90.Seconds() }, false},
	{describe("p99_seconds", "99th percentile of recent latency."), func(s *weir.Stats) float64 { return s.P99.Seconds() }, false},
	{describe("baseline_seconds", "Mean latency learned for calls that meet no queue."), func(s *weir.Stats) float64 { return s.Baseline.Seconds() }, false},
	{describe("target_p90_seconds", "Target for the 90th percentile."), func(s *weir.Stats) float64 { return s.TargetP90.Seconds() }, false},
	{describe("target_p99_seconds", "Target for the 99th percentile."), func(s *weir.Stats) float64 { return s.TargetP99.Seconds() }, false},
}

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
