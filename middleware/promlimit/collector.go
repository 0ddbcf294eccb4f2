// Package promlimit exports the gates of an [admin.Registry] to Prometheus.
//
// It reads each gate's Stats at scrape time, so it adds nothing to a call. Every
// series has the label "gate". The number of series is bounded whatever the
// traffic: a keyed gate is exported as the sum of its keys, and only on request
// also by key, for a limited number of them. docs/metrics.md lists the series.
package promlimit

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir"
	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/tally"
)

const (
	// defaultMaxKeys covers the routes or methods of most services.
	defaultMaxKeys = 100
	// maxCauses and maxReadings hold for a user's own gate or algorithm too.
	maxCauses   = 32
	maxReadings = 256
)

// Config configures a [Collector].
type Config struct {
	// Registry holds the gates. It is required. Gates may come and go.
	Registry *admin.Registry
	// ByKey names keyed gates whose keys also get series of their own. List those
	// keyed by route, method or host, and none whose keys are people or secrets.
	ByKey []string
	// MaxKeys is how many keys of each get series: the first that are seen. It is
	// from 1 to 10,000, and 100 by default. The rest count only in the gate's sum.
	MaxKeys int
}

// A Collector is a [prometheus.Collector] for gates.
type Collector struct {
	config Config

	mu     sync.Mutex
	labels map[string]*gateLabels
}

// gateLabels are the values that a gate's open-ended labels have had.
type gateLabels struct{ keys, causes firstSeen }

// firstSeen is a set that stops growing. Since no value ever gives way to
// another, the series are bounded over time and not just in one scrape.
type firstSeen map[string]bool

func (f firstSeen) admits(value string, most int) bool {
	if len(f) < most {
		f[value] = true
	}
	return f[value]
}

// New returns a collector, or an error that names the invalid field of c.
func New(c Config) (*Collector, error) {
	if c.Registry == nil {
		return nil, errors.New("promlimit: Registry is required")
	}
	if err := check.First("promlimit", check.Optional("MaxKeys", c.MaxKeys, 1, 10_000)); err != nil {
		return nil, err
	}
	c.ByKey, c.MaxKeys = slices.Clone(c.ByKey), cmp.Or(c.MaxKeys, defaultMaxKeys)
	return &Collector{config: c}, nil
}

// Describe sends nothing, which makes the collector an unchecked one: a gate
// that is added later may bring readings of its own.
func (*Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := scrape{out: out, readings: map[string]*prometheus.Desc{}}
	labels := map[string]*gateLabels{}
	for name, entry := range c.config.Registry.All() {
		labels[name] = cmp.Or(c.labels[name], &gateLabels{firstSeen{}, firstSeen{}})
		s.gate = name
		s.entry(entry, labels[name].causes)
		if slices.Contains(c.config.ByKey, name) {
			s.keys(entry, labels[name].keys, c.config.MaxKeys)
		}
	}
	c.labels = labels
}

// A scrape sends the series of one gate after another.
type scrape struct {
	out      chan<- prometheus.Metric
	gate     string
	readings map[string]*prometheus.Desc
}

func (s *scrape) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{s.gate}, labels...)...)
}

func (s *scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s.send(desc, prometheus.GaugeValue, value, labels...)
}

func (s *scrape) counter(desc *prometheus.Desc, value uint64, labels ...string) {
	s.send(desc, prometheus.CounterValue, float64(value), labels...)
}

func (s *scrape) entry(entry weir.Reporter, causes firstSeen) {
	stats := entry.Stats()
	s.gauge(level, float64(stats.Level))
	s.ownReadings(stats.Readings)
	if _, isGate := entry.(weir.Gate); !isGate && stats.Admitted+stats.Rejected == 0 {
		return
	}
	for _, g := range gauges {
		if value := g.read(&stats); value != 0 || g.always {
			s.gauge(g.desc, value)
		}
	}
	s.counter(admitted, stats.Admitted)
	for o, n := range stats.Completed {
		s.counter(completed, n, weir.Outcome(o).String())
	}
	s.rejections(rejected, stats.RejectedBy)
	s.changes(&stats, causes)
	if stats.Limit > 0 || stats.Latency.Count() > 0 {
		s.histogram(latency, &stats.Latency, 1)
	}
	if stats.Limit > 0 || stats.Wait.Count() > 0 {
		s.histogram(wait, &stats.Wait, 2)
	}
	if gate, ok := entry.(*admin.Gate); ok {
		s.modes(gate)
	}
}

func (s *scrape) modes(gate *admin.Gate) {
	current := gate.Mode()
	for m := range admin.Off + 1 {
		s.gauge(mode, tally.OneIf(m == current), m.String())
	}
	if waived := gate.DryRunRejected(); current == admin.DryRun || waived != (admin.Rejections{}) {
		s.rejections(dryRunRejected, waived)
	}
}

func (s *scrape) rejections(desc *prometheus.Desc, counts admin.Rejections) {
	for reason := range counts {
		for rank, n := range counts[reason] {
			s.counter(desc, n, weir.Reason(reason).String(), (weir.Sheddable + weir.Priority(rank)).String())
		}
	}
}

func (s *scrape) changes(stats *weir.Stats, causes firstSeen) {
	counts, sums := foreseen(stats), map[string]uint64{}
	maps.Copy(counts, stats.Changes)
	for _, cause := range slices.Sorted(maps.Keys(counts)) {
		label := labelValue(string(cause))
		if !causes.admits(label, maxCauses) {
			label = "other"
		}
		sums[label] += counts[cause]
	}
	for label, n := range sums {
		s.counter(limitChanges, n, label)
	}
}

// histogram keeps every step'th bound.
func (s *scrape) histogram(desc *prometheus.Desc, h *weir.Histogram, step int) {
	buckets := map[float64]uint64{}
	var count uint64
	for i, n := range h.Buckets[:len(h.Buckets)-1] {
		if count += n; i%step == 0 {
			buckets[h.Bound(i).Seconds()] = count
		}
	}
	s.out <- prometheus.MustNewConstHistogram(desc, h.Count(), h.Seconds, buckets, s.gate)
}

// ownReadings leaves out a reading that would spoil the whole scrape: one with
// a name that is invalid, repeated or another series'.
func (s *scrape) ownReadings(readings []weir.Reading) {
	sent := map[string]bool{}
	for _, r := range readings[:min(len(readings), maxReadings)] {
		name, kind := prefix+strings.TrimSuffix(r.Name, "_total"), prometheus.GaugeValue
		if r.Counter {
			name, kind = name+"_total", prometheus.CounterValue
		}
		if sent[name] || taken[name] || !snakeCase.MatchString(name) {
			continue
		}
		if sent[name] = true; s.readings[name] == nil {
			s.readings[name] = prometheus.NewDesc(name, strings.ToValidUTF8(r.Help, "?"), []string{"gate"}, nil)
		}
		s.send(s.readings[name], kind, r.Value)
	}
}

func (s *scrape) keys(entry weir.Reporter, shown firstSeen, most int) {
	for key, gate := range admin.Keys(entry) {
		if !shown.admits(key, most) {
			continue
		}
		stats, label := gate.Stats(), labelValue(key)
		s.counter(keyAdmitted, stats.Admitted, label)
		s.counter(keyRejected, stats.Rejected, label)
		s.gauge(keyInFlight, float64(stats.InFlight), label)
		if stats.Limit > 0 {
			s.gauge(keyLimit, float64(stats.Limit), label)
			s.gauge(keyP99, stats.P99.Seconds(), label)
		}
	}
}

// labelValue quotes text that is not UTF-8, which a label must be, and text
// that could be taken for such a quotation.
func labelValue(text string) string {
	if utf8.ValidString(text) && !strings.HasPrefix(text, `"`) {
		return text
	}
	return strconv.Quote(text)
}
