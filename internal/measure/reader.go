package measure

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/check"
)

// defaultMaxKeys covers the routes or methods of most services.
const defaultMaxKeys = 100

// A Sink takes the values of one reading of a registry. Labels are in the order of
// the metric's, and are valid UTF-8.
type Sink interface {
	Number(m *Metric, value float64, labels []string)
	// Histogram gets a count for each of the metric's Bounds, then one for the rest.
	Histogram(m *Metric, counts []uint64, sum float64, labels []string)
}

// Config is that of promlimit and otellimit.
type Config struct {
	Registry *admin.Registry
	ByKey    []string
	MaxKeys  int
}

// A Reader reads a registry again and again, and keeps its labels bounded over time.
type Reader struct {
	config Config

	mu       sync.Mutex
	labels   map[string]*gateLabels
	readings map[string]*Metric // by Prometheus name
}

// gateLabels are the values that a gate's open-ended labels have had.
type gateLabels struct{ keys, causes, routes firstSeen }

// firstSeen is a set that stops growing. Since no value ever gives way to
// another, the series are bounded over time and not just in one reading.
type firstSeen map[string]bool

func (f firstSeen) admits(value string, most int) bool {
	if len(f) < most {
		f[value] = true
	}
	return f[value]
}

// NewReader returns a reader, or an error that names pkg and the invalid field of c.
func NewReader(pkg string, c Config) (*Reader, error) {
	if c.Registry == nil {
		return nil, fmt.Errorf("%s: Registry is required", pkg)
	}
	if err := check.First(pkg, check.Optional("MaxKeys", c.MaxKeys, 1, 10_000)); err != nil {
		return nil, err
	}
	c.ByKey, c.MaxKeys = slices.Clone(c.ByKey), cmp.Or(c.MaxKeys, defaultMaxKeys)
	return &Reader{config: c, readings: map[string]*Metric{}}, nil
}

// Read gives sink every value. Reads take turns, and one name always has the same *Metric.
func (r *Reader) Read(sink Sink) {
	r.mu.Lock()
	defer r.mu.Unlock()
	labels := map[string]*gateLabels{}
	for name, entry := range r.config.Registry.All() {
		labels[name] = cmp.Or(r.labels[name], &gateLabels{firstSeen{}, firstSeen{}, firstSeen{}})
		g := gate{name: name, sink: sink, seen: labels[name], readings: r.readings}
		g.entry(entry)
		if slices.Contains(r.config.ByKey, name) {
			g.keys(entry, r.config.MaxKeys)
		}
	}
	r.labels = labels
}
