package measure

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/tally"
)

// These hold for a user's own gate or algorithm too.
const (
	maxCauses = 32
	// maxReadings is for all gates together.
	maxReadings = 1024
	// maxRoutes is a few times what a limiter holds at once, since routes come and go.
	maxRoutes = 1024
)

// unnamedRoute labels the calls that name no route.
const unnamedRoute = "(none)"

// A gate sends the values of one entry of a registry.
type gate struct {
	name     string
	sink     Sink
	seen     *gateLabels
	readings map[string]*Metric
}

func (g gate) send(m *Metric, value float64, labels ...string) {
	g.sink.Number(m, value, append([]string{g.name}, labels...))
}

// known sends a figure for which zero means unknown or not set.
func (g gate) known(m *Metric, value float64, labels ...string) {
	if value > 0 {
		g.send(m, value, labels...)
	}
}

func (g gate) entry(entry weir.Reporter) {
	s := entry.Stats()
	g.send(level, float64(s.Level))
	g.ownReadings(s.Readings)
	if _, isGate := entry.(weir.Gate); !isGate && s.Admitted+s.Rejected == 0 {
		return
	}
	g.gauges(&s)
	g.send(admitted, float64(s.Admitted))
	for o, n := range s.Completed {
		g.send(completed, float64(n), weir.Outcome(o).String())
	}
	g.rejections(rejected, s.RejectedBy)
	g.changes(&s)
	g.histogram(latency, &s.Latency, s.Limit > 0)
	g.histogram(wait, &s.Wait, s.Limit > 0)
	g.histogram(firstEvent, &s.FirstEvent, false)
	g.histogram(eventGap, &s.Gap, s.FirstEvent.Count() > 0)
	g.routes(s.Routes)
	if listed, ok := entry.(*admin.Gate); ok {
		g.modes(listed)
	}
}

func (g gate) gauges(s *weir.Stats) {
	g.send(inFlight, float64(s.InFlight))
	g.send(queued, float64(s.Queued))
	g.known(limit, float64(s.Limit))
	g.known(capacity, s.Capacity)
	g.known(mean, s.Mean.Seconds())
	g.known(p50, s.P50.Seconds())
	g.known(p90, s.P90.Seconds())
	g.known(p99, s.P99.Seconds())
	g.known(baseline, s.Baseline.Seconds())
	g.known(targetP90, s.TargetP90.Seconds())
	g.known(targetP99, s.TargetP99.Seconds())
	if s.Limit > 0 || s.Oldest > 0 {
		g.send(oldest, s.Oldest.Seconds())
	}
	if s.Capacity > 0 || s.Utilisation > 0 {
		g.send(utilisation, s.Utilisation)
	}
	if s.TargetP90 > 0 || s.TargetP99 > 0 || s.TargetUnreachable {
		g.send(unreachable, tally.OneIf(s.TargetUnreachable))
	}
}

// routes gives a route past maxRoutes its series only while it is not healthy.
func (g gate) routes(routes []weir.RouteStats) {
	sent, open := firstSeen{}, 0
	for _, r := range routes {
		open += r.Streams
		label := LabelValue(cmp.Or(r.Route, unnamedRoute))
		if sent[label] || !g.seen.routes.admits(label, maxRoutes) && r.State == weir.Healthy || !sent.admits(label, maxRoutes) {
			continue
		}
		g.send(routeState, float64(r.State), label)
		g.send(routeInFlight, float64(r.InFlight), label)
		g.send(routeStreams, float64(r.Streams), label)
		g.known(routeLimit, float64(r.Limit), label)
		g.known(routeBaseline, r.Baseline.Seconds(), label)
		g.known(routeLatency, r.Latency.Seconds(), label)
		g.send(routeAdmitted, float64(r.Admitted), label)
		g.send(routeRejected, float64(r.Rejected), label)
	}
	if len(routes) > 0 {
		g.send(streams, float64(open))
	}
}

func (g gate) modes(listed *admin.Gate) {
	current := listed.Mode()
	for m := range admin.Off + 1 {
		g.send(mode, tally.OneIf(m == current), m.String())
	}
	if waived := listed.DryRunRejected(); current == admin.DryRun || waived != (admin.Rejections{}) {
		g.rejections(dryRunRejected, waived)
	}
}

func (g gate) rejections(m *Metric, counts admin.Rejections) {
	for reason := range counts {
		for rank, n := range counts[reason] {
			g.send(m, float64(n), weir.Reason(reason).String(), (weir.Sheddable + weir.Priority(rank)).String())
		}
	}
}

func (g gate) changes(s *weir.Stats) {
	counts, sums := foreseen(s), map[string]uint64{}
	maps.Copy(counts, s.Changes)
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		label := LabelValue(string(cause))
		if !g.seen.causes.admits(label, maxCauses) {
			label = "other"
		}
		sums[label] += counts[cause]
	}
	for label, n := range sums {
		g.send(limitChanges, float64(n), label)
	}
}

// histogram sends h if it has counts or is expected to.
func (g gate) histogram(m *Metric, h *weir.Histogram, expected bool) {
	if !expected && h.Count() == 0 {
		return
	}
	counts := make([]uint64, len(m.Bounds())+1)
	for i, n := range h.Buckets {
		counts[min((i+m.step-1)/m.step, len(counts)-1)] += n
	}
	g.sink.Histogram(m, counts, h.Seconds, []string{g.name})
}

var snakeCase = regexp.MustCompile(`^[a-z0-9_]{1,200}$`)

// ownReadings leaves out a reading that would spoil all the rest: one with a name
// that is invalid, repeated or another metric's.
func (g gate) ownReadings(readings []weir.Reading) {
	sent := map[string]bool{}
	for _, r := range readings {
		m := &Metric{Name: strings.TrimSuffix(r.Name, "_total"), Help: strings.ToValidUTF8(r.Help, "?"), Labels: level.Labels}
		if r.Counter {
			m.Kind = Counter
		}
		name := m.PrometheusName()
		if sent[name] || taken[name] || !snakeCase.MatchString(m.Name) || g.readings[name] == nil && len(g.readings) == maxReadings {
			continue
		}
		sent[name], g.readings[name] = true, cmp.Or(g.readings[name], m)
		g.send(g.readings[name], r.Value)
	}
}

func (g gate) keys(entry weir.Reporter, most int) {
	for key, reporter := range admin.Keys(entry) {
		if !g.seen.keys.admits(key, most) {
			continue
		}
		s, label := reporter.Stats(), LabelValue(key)
		g.send(keyAdmitted, float64(s.Admitted), label)
		g.send(keyRejected, float64(s.Rejected), label)
		g.send(keyInFlight, float64(s.InFlight), label)
		g.known(keyLimit, float64(s.Limit), label)
		g.known(keyP99, s.P99.Seconds(), label)
	}
}

// LabelValue quotes text that is not UTF-8, which a label must be, and text
// that could be taken for such a quotation.
func LabelValue(text string) string {
	if utf8.ValidString(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.Quote(text)
}
