// Package otellimit shows gates in OpenTelemetry.
//
// [Register] exports the gates of an [admin.Registry] as metrics, the same ones as
// package promlimit. [Trace] marks the span of each call that is refused or has to
// wait. Both use only the OpenTelemetry API. docs/metrics.md lists what they give.
package otellimit

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/internal/measure"
)

const (
	scope  = "github.com/weir/weir/middleware/otellimit"
	prefix = "weir."
)

// Config configures [Register].
type Config struct {
	// Registry holds the gates. It is required. Gates may come and go.
	Registry *admin.Registry
	// MeterProvider is the global one by default.
	MeterProvider metric.MeterProvider
	// ByKey names keyed gates whose keys also get series of their own. List those
	// keyed by route, method or host, and none whose keys are people or secrets.
	ByKey []string
	// MaxKeys is how many keys of each get series: the first that are seen. It is
	// from 1 to 10,000, and 100 by default. The rest count only in the gate's sum.
	MaxKeys int
}

// A Registration is a registry that is being exported.
type Registration struct {
	meter  metric.Meter
	reader *measure.Reader
	// known holds each *measure.Metric that has an instrument, or is about to.
	known sync.Map

	// The SDK holds a lock during a callback and takes it to register one, so no
	// callback may take mu.
	mu        sync.Mutex
	callbacks []metric.Registration
	ended     bool
}

// Register has the gates read whenever metrics are collected, which adds nothing
// to a call. Its error names the invalid field of c.
func Register(c Config) (*Registration, error) {
	reader, err := measure.NewReader("otellimit", measure.Config{Registry: c.Registry, ByKey: c.ByKey, MaxKeys: c.MaxKeys})
	if err != nil {
		return nil, err
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	r := &Registration{meter: c.MeterProvider.Meter(scope), reader: reader}
	first := collection{Registration: r}
	for _, m := range measure.Fixed {
		first.discover(m)
	}
	reader.Read(&first)
	if err := r.export(first.discovered); err != nil {
		return nil, err
	}
	return r, nil
}

// Unregister stops the export.
func (r *Registration) Unregister() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	for _, callback := range r.callbacks {
		errs = append(errs, callback.Unregister())
	}
	r.callbacks, r.ended = nil, true
	return errors.Join(errs...)
}

// export makes instruments for metrics, and a callback that fills them.
func (r *Registration) export(metrics []*measure.Metric) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return nil
	}
	numbers, histograms := map[*measure.Metric]metric.Float64Observable{}, map[*measure.Metric]*histogram{}
	var observables []metric.Observable
	for _, m := range metrics {
		var err error
		name, help, unit := prefix+m.Name, metric.WithDescription(m.Help), metric.WithUnit(string(m.Unit))
		switch m.Kind {
		case measure.Gauge:
			numbers[m], err = r.meter.Float64ObservableGauge(name, help, unit)
		case measure.Counter:
			numbers[m], err = r.meter.Float64ObservableCounter(name, help, unit)
		case measure.Histogram:
			histograms[m] = &histogram{bounds: m.Bounds(), last: map[string]totals{}}
			histograms[m].instrument, err = r.meter.Float64Histogram(name, help, unit, metric.WithExplicitBucketBoundaries(m.Bounds()...))
		}
		if err != nil {
			return fmt.Errorf("otellimit: %s: %w", name, err)
		}
		if numbers[m] != nil {
			observables = append(observables, numbers[m])
		}
	}
	callback, err := r.meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		c := collection{Registration: r, observer: observer, numbers: numbers, histograms: histograms}
		if r.reader.Read(&c); len(c.discovered) > 0 { // the readings of a gate that was added since
			go func() {
				if err := r.export(c.discovered); err != nil {
					otel.Handle(err)
				}
			}()
		}
		return nil
	}, observables...)
	if err != nil {
		return fmt.Errorf("otellimit: %w", err)
	}
	r.callbacks = append(r.callbacks, callback)
	return nil
}

// A collection passes one reading of the registry to one callback's instruments.
type collection struct {
	*Registration
	observer   metric.Observer
	numbers    map[*measure.Metric]metric.Float64Observable
	histograms map[*measure.Metric]*histogram
	discovered []*measure.Metric
}

func (c *collection) discover(m *measure.Metric) {
	if _, known := c.known.LoadOrStore(m, true); !known {
		c.discovered = append(c.discovered, m)
	}
}

func (c *collection) Number(m *measure.Metric, value float64, labels []string) {
	if instrument := c.numbers[m]; instrument != nil {
		c.observer.ObserveFloat64(instrument, value, attributes(m, labels))
	} else {
		c.discover(m)
	}
}

func (c *collection) Histogram(m *measure.Metric, counts []uint64, sum float64, labels []string) {
	if h := c.histograms[m]; h != nil {
		h.catchUp(labels[0], totals{counts, sum}, attributes(m, labels))
	}
}

func attributes(m *measure.Metric, labels []string) metric.MeasurementOption {
	pairs := make([]attribute.KeyValue, len(labels))
	for i, label := range labels {
		pairs[i] = attribute.String(m.Labels[i], label)
	}
	return metric.WithAttributes(pairs...)
}
