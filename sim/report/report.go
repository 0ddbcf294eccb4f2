// Package report compares limiters on one scenario, and writes the outcome as a
// table, as JSON, as a time series in CSV, or as a page of charts.
package report

import (
	"cmp"
	"reflect"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/aimd"
	"github.com/weir/weir/gradient"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
	"github.com/weir/weir/vegas"
)

// defaultPoints is about one for each two pixels of a chart.
const defaultPoints = 160

// The names of the rows that are no algorithm.
const (
	noLimiter = "no limiter"
	asWritten = "as written"
	oracle    = "oracle"
)

// A Contender is a limiter to compare.
type Contender struct {
	Name    string
	Limiter scenario.Limiter
}

// A Report is how each contender fared on the same traffic.
type Report struct {
	Name, About string
	Seed        uint64
	// Target is that of the scenario's outermost limiter, or else what it expects.
	Target adaptive.Target
	Rows   []Row
	// Checks are the scenario's expectations, held against its gates as written.
	Checks []scenario.Check
	// Warnings are printed with the verdict, and Notes after the results.
	Warnings, Notes []string

	phases  []sim.Phase
	written int // the row of the gates as written
}

// subject returns the row that the verdict is about.
func (r *Report) subject() Row { return r.Rows[r.written] }

// A Row is one contender's result.
type Row struct {
	Name string
	sim.Result
}

// ofIdeal returns share, which is a Loss or Goodput, or nil if that has no meaning.
func ofIdeal(share, ideal float64) *float64 {
	if ideal == 0 {
		return nil
	}
	return &share
}

// Compare plays f with no limiter, with each built-in algorithm in its adaptive
// gates, with the gates as written if they differ, and with any more contenders.
// If f has no adaptive gate, the algorithms would all be no limiter, and are left out.
// The last row is [sim.Oracle], unless o has recorded calls, which are read once.
// The runs share the cores, which makes no difference to their results.
func Compare(f scenario.File, o sim.Options, more ...Contender) (*Report, error) {
	o.Points = cmp.Or(o.Points, defaultPoints)
	contenders, written := lineUp(f.Limiters())
	var runs []run
	r := &Report{Name: f.Name, About: f.About, Seed: o.Seed, Target: targetOf(f), phases: f.Phases, written: written}
	for _, c := range append(contenders, more...) {
		r.Rows = append(r.Rows, Row{Name: c.Name})
		runs = append(runs, func(o sim.Options) (sim.Result, error) { return f.Run(c.Limiter, o) })
	}
	if o.Calls == nil {
		r.Rows = append(r.Rows, Row{Name: oracle})
		runs = append(runs, func(o sim.Options) (sim.Result, error) { return sim.Oracle(f.Scenario, o) })
	}
	if err := r.play(runs, o); err != nil {
		return nil, err
	}
	r.Checks = f.Check(r.subject().Result)
	return r, nil
}

// lineUp returns the contenders, and the index of the one that the file describes.
func lineUp(limiters []adaptive.Config) (contenders []Contender, written int) {
	contenders = []Contender{{noLimiter, scenario.NoLimiter}}
	if len(limiters) == 0 {
		return contenders, 0
	}
	for _, a := range []struct {
		name      string
		algorithm adaptive.Algorithm
	}{{"auto", adaptive.Auto{}}, {"aimd", aimd.Algorithm{}}, {"gradient", gradient.Algorithm{}}, {"vegas", vegas.Algorithm{}}} {
		differs := func(c adaptive.Config) bool {
			return !reflect.DeepEqual(c.Algorithm, a.algorithm) && (c.Algorithm != nil || a.algorithm != adaptive.Auto{})
		}
		if written == 0 && !slices.ContainsFunc(limiters, differs) {
			written = len(contenders)
		}
		contenders = append(contenders, Contender{a.name, scenario.With(a.algorithm)})
	}
	if written == 0 {
		return append(contenders, Contender{asWritten, scenario.AsWritten}), len(contenders)
	}
	return contenders, written
}

func targetOf(f scenario.File) (t adaptive.Target) {
	if limiters := f.Limiters(); len(limiters) > 0 {
		t = limiters[0].Target
	}
	for _, e := range f.Expect {
		if e.Source == "" && e.Route == "" {
			t.P90, t.P99 = cmp.Or(t.P90, e.P90), cmp.Or(t.P99, e.P99)
		}
	}
	return t
}

type run func(sim.Options) (sim.Result, error)

// play fills in the result of each row.
func (r *Report) play(runs []run, o sim.Options) error {
	var group errgroup.Group
	var calls *broadcast
	if o.Calls == nil {
		group.SetLimit(runtime.GOMAXPROCS(0))
	} else {
		calls = newBroadcast(len(runs))
	}
	for i, run := range slices.Backward(runs) { // the oracle takes longest
		group.Go(func() (err error) {
			o := o
			if calls != nil {
				o.Calls = calls.receive(i)
				defer calls.stop()
			}
			r.Rows[i].Result, err = run(o)
			return err
		})
	}
	if calls != nil {
		calls.send(o.Calls)
	}
	return group.Wait()
}

// Met reports whether every expectation was met.
func (r *Report) Met() bool {
	return !slices.ContainsFunc(r.Checks, func(c scenario.Check) bool { return !c.Met })
}

func share(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
