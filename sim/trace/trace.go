// Package trace reads recorded traffic for the simulator to replay: CSV, JSON
// Lines, nginx access logs and vegeta results, plain or gzipped. It streams, in
// a few megabytes however long the recording is.
//
// A recording holds latency, which then stands in for service time. Any
// queueing in it is taken for work.
package trace

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir/weir/internal/check"
	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/sim"
)

const (
	// slack is how many calls out of order a call may be. A log is written as
	// calls end, so this covers a one-minute call at 4,000 a second.
	slack = 1 << 18
	// maxStrays is the share of calls that may be further out of order than that.
	maxStrays = 0.01
)

// Config says how to read a recording. Often the zero Config can.
type Config struct {
	// Time and Duration name the columns, or JSON fields with dots between levels.
	// By default, usual names are looked for. In an nginx log, Duration is the
	// label before the request time, such as "rt".
	Time, Duration string
	// TimeUnit and DurationUnit multiply the plain numbers in those columns. By
	// default they follow from a name such as latency_ms, or a Unix time's size.
	TimeUnit, DurationUnit time.Duration
	// TimeLayout is for [time.Parse]. The usual layouts need none.
	TimeLayout string
	// TimeIsEnd says that times are when calls ended. That is known of nginx's.
	TimeIsEnd bool
	// Speed divides the gaps between calls, from 1e-6 to 1e6. The default is 1.
	Speed float64
	// SkipBad skips and counts the lines that cannot be read. By default they are errors.
	SkipBad bool
}

// A record is a call as it was logged.
type record struct {
	at   time.Duration // since the Unix epoch, or any other
	took time.Duration
}

// A source yields records until io.EOF. After a *badLine it can go on.
type source interface {
	next() (record, error)
	// describe says, in a sentence, what is being read.
	describe() string
	// ends reports whether times are when calls ended.
	ends() bool
}

type badLine struct {
	line int
	err  error
}

func (e *badLine) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *badLine) Unwrap() error { return e.err }

// A Reader gives the calls of one recording in order of arrival.
type Reader struct {
	config Config
	source source
	meter  *meter
	err    error // io.EOF at the end

	// held is the calls that have been read but not yet given, in order.
	held         []record
	grain        time.Duration // of the recording's clock, if that is coarse
	rng          *rand.Rand
	read, strays int
	skipped      int
	firstSkipped error
}

// NewReader works out the format of in, and reads its beginning.
func NewReader(in io.Reader, c Config) (*Reader, error) {
	err := check.First("trace", check.Optional("Speed", c.Speed, 1e-6, 1e6),
		check.Range("TimeUnit", c.TimeUnit, 0, day), check.Range("DurationUnit", c.DurationUnit, 0, day))
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReader(in)
	in = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // an error comes again below
		if in, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	r := &Reader{config: c, meter: &meter{in: in}, rng: rand.New(rand.NewPCG(0, 0))}
	if r.source, err = open(r.meter, c); err != nil {
		return nil, err
	}
	r.fill()
	if r.Err() == nil && r.read == 0 {
		return nil, cmp.Or(r.firstSkipped, errNoCalls)
	}
	return r, r.Err()
}

var errNoCalls = errors.New("the recording has no calls")

// fill reads until it holds twice the slack, and sorts what it holds by arrival.
func (r *Reader) fill() {
	sorted := len(r.held)
	for r.err == nil && len(r.held) < 2*slack {
		r.meter.reset()
		next, err := r.source.next()
		if err == nil {
			r.held = append(r.held, next)
			continue
		}
		switch _, bad := errors.AsType[*badLine](err); {
		case !bad:
			r.err = err
		case r.config.SkipBad:
			r.skipped, r.firstSkipped = r.skipped+1, cmp.Or(r.firstSkipped, err)
		default:
			r.err = fmt.Errorf("%w; --skip-bad leaves out such lines", err)
		}
	}
	fresh := r.held[sorted:]
	if r.read == 0 {
		r.grain = grainOf(fresh)
	}
	r.read += len(fresh)
	ends := r.config.TimeIsEnd || r.source.ends()
	for i := range fresh {
		if r.grain > 0 {
			fresh[i].at += time.Duration(r.rng.Int64N(int64(r.grain)))
		}
		if ends {
			fresh[i].at -= fresh[i].took
		}
	}
	slices.SortFunc(r.held, func(a, b record) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.took, b.took)
	})
}

// grainOf returns the tick of a clock so coarse that calls share a time, or else
// zero. Played as logged, such calls would be bursts that never happened.
func grainOf(records []record) time.Duration {
	var shared, moved bool
	for i := 1; i < len(records); i++ {
		same := records[i].at == records[i-1].at
		shared, moved = shared || same, moved || !same
	}
	for _, grain := range []time.Duration{time.Minute, time.Second, time.Millisecond} {
		if shared && (moved || grain < time.Minute) && !slices.ContainsFunc(records, func(r record) bool { return r.at%grain != 0 }) {
			return grain
		}
	}
	return 0
}

// Calls yields the calls, the first at time zero. It can be used once, and ends
// early if [Reader.Err] is not nil.
func (r *Reader) Calls() iter.Seq[sim.Call] {
	return func(yield func(sim.Call) bool) {
		if len(r.held) == 0 {
			return
		}
		first, speed := r.held[0].at, cmp.Or(r.config.Speed, 1)
		for latest := first; len(r.held) > 0 && r.Err() == nil; r.fill() {
			ready := len(r.held)
			if r.err == nil {
				ready -= slack
			}
			for _, next := range r.held[:ready] {
				if next.at < latest {
					r.strays++
				}
				latest = max(latest, next.at)
				if !yield(sim.Call{At: time.Duration(min(float64(uint64(latest-first))/speed, farthest)), Work: next.took}) {
					return
				}
			}
			if float64(r.strays) > maxStrays*float64(r.read) {
				r.err = fmt.Errorf("many calls are out of order by more than the limit of %s calls: sort the recording by time", display.Count(slack))
			}
			r.held = r.held[:copy(r.held, r.held[ready:])]
		}
	}
}

// Err returns the error that ended the reading early, if any.
func (r *Reader) Err() error {
	if r.err == io.EOF { //nolint:errorlint // a truncated file wraps it
		return nil
	}
	return r.err
}

// Durations returns the mean and the P99 of the calls at the beginning of the
// recording. Call it before [Reader.Calls].
func (r *Reader) Durations() (mean, p99 time.Duration) {
	var all latency.Sketch
	for _, held := range r.held {
		all.Add(held.took)
	}
	return all.Mean(), all.Quantile(0.99)
}

// Notes says what has been read, and what was assumed on the way.
func (r *Reader) Notes() []string {
	notes := []string{
		fmt.Sprintf("Read %s calls from %s.", display.Count(float64(r.read)), r.source.describe()),
		"Recorded latency stands in for service time, so any queueing in the recording counts as work.",
	}
	if unit := r.config.DurationUnit; !slices.Contains([]time.Duration{0, 1, time.Microsecond, time.Millisecond, time.Second}, unit) {
		notes = append(notes, fmt.Sprintf("Here that latency was not measured, but modelled as %v for each unit in its column.", unit))
	}
	if r.grain > 0 {
		notes = append(notes, fmt.Sprintf("Times are recorded in steps of %s, so calls were spread at random within each step.", display.Duration(r.grain)))
	}
	if r.strays > 0 {
		notes = append(notes, fmt.Sprintf("Calls that were far out of order, and so played late: %d.", r.strays))
	}
	if r.skipped > 0 {
		notes = append(notes, fmt.Sprintf("Lines skipped: %d. The first was %v.", r.skipped, r.firstSkipped))
	}
	return notes
}
