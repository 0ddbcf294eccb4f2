// Package promlimit exports the gates of an [admin.Registry] to Prometheus.
//
// It reads each gate's Stats at scrape time, so it adds nothing to a call. Every
// series has the label "gate". The number of series is bounded whatever the
// traffic: a keyed gate is exported as the sum of its keys, and only on request
// also by key, for a limited number of them. docs/metrics.md lists the series.
package promlimit

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/measure"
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
	reader *measure.Reader
	descs  map[*measure.Metric]*prometheus.Desc // used only within a Read
}

// New returns a collector, or an error that names the invalid field of c.
func New(c Config) (*Collector, error) {
	reader, err := measure.NewReader("promlimit", measure.Config(c))
	if err != nil {
		return nil, err
	}
	return &Collector{reader, map[*measure.Metric]*prometheus.Desc{}}, nil
}

// Describe sends nothing, which makes the collector an unchecked one: a gate
// that is added later may bring readings of its own.
func (*Collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) { c.reader.Read(scrape{c, out}) }

type scrape struct {
	*Collector
	out chan<- prometheus.Metric
}

func (s scrape) desc(m *measure.Metric) *prometheus.Desc {
	if s.descs[m] == nil {
		s.descs[m] = prometheus.NewDesc(m.PrometheusName(), m.Help, m.Labels, nil)
	}
	return s.descs[m]
}

func (s scrape) Number(m *measure.Metric, value float64, labels []string) {
	kind := prometheus.GaugeValue
	if m.Kind == measure.Counter {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(s.desc(m), kind, value, labels...)
}

func (s scrape) Histogram(m *measure.Metric, counts []uint64, sum float64, labels []string) {
	buckets := map[float64]uint64{}
	var below uint64
	for i, bound := range m.Bounds() {
		below += counts[i]
		buckets[bound] = below
	}
	s.out <- prometheus.MustNewConstHistogram(s.desc(m), below+counts[len(buckets)], sum, buckets, labels...)
}
