// Package trace reads recorded traffic for the simulator to replay: the results of
// load tests, the logs of servers and proxies, spans, and any CSV or JSON with a
// time and a duration. It tells the format from the content, which may be gzipped,
// and streams, in the same memory however long the recording is.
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
	"strings"
	"time"

	"github.com/weir/weir"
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
	// Fewer than aCrowd calls at one instant are no sign of a coarse clock.
	aCrowd = 10
	// By default a model reads 10,000 tokens a second, and writes 33 for each stream.
	defaultPerPromptToken, defaultPerOutputToken = 100 * time.Microsecond, 30 * time.Millisecond
	// Healthy calls hardly meet a timeout of patience times their P99, and
	// routePatience times that of their own route.
	patience, routePatience = 10, 2
)

// Config says how to read a recording. Often the zero Config can.
type Config struct {
	// Time, Duration, Route and Status name the columns, or JSON fields with dots
	// between levels. By default they follow from the format, or from usual names. In
	// an nginx log, Duration is the label before the request time, such as "rt".
	Time, Duration, Route, Status string
	// TimeUnit and DurationUnit multiply the plain numbers in those columns. By
	// default they follow from the format, a name such as latency_ms, or a Unix time's size.
	TimeUnit, DurationUnit time.Duration
	// TimeLayout is for [time.Parse]. The usual layouts need none.
	TimeLayout string
	// TimeIsEnd and TimeIsStart say when in its call each time is, if the format does not.
	TimeIsEnd, TimeIsStart bool

	// PromptTokens and OutputTokens name the columns of an LLM trace. Each call is
	// then a stream, as it is by default if there are such columns and no duration.
	PromptTokens, OutputTokens string
	// A stream's first event waits PerPromptToken (100 µs) for each token of its
	// prompt, and each event takes PerOutputToken (30 ms).
	PerPromptToken, PerOutputToken time.Duration

	// Pooled are the routes that need a worker, by default all, and Unpooled those that
	// do not. Each is a route's name, with or without its method, in which * is any text.
	Pooled, Unpooled []string
	// Routes are those of the scenario that will play the calls. A recorded route takes
	// the name of the first that it matches, as a pattern or as a path folded like its
	// own. The others need no worker.
	Routes []string

	// Speed divides the gaps between calls, from 1e-6 to 1e6. The default is 1.
	Speed float64
	// SkipBad skips and counts the lines that cannot be read. By default they are errors.
	SkipBad bool
}

// A record is a call as it was logged.
type record struct {
	at      time.Duration // since the Unix epoch, or any other
	took    time.Duration
	events  int32 // of a stream
	route   routeID
	outcome weir.Outcome
	atEnd   bool // at is when it ended
}

// A Reader gives the calls of one recording in order of arrival.
type Reader struct {
	config Config
	source *source
	err    error // io.EOF at the end

	// held is the calls that have been read but not yet given, in order.
	held  []record
	grain time.Duration // of the recording's clock, if that is coarse
	rng   *rand.Rand
	span  time.Duration // from the first start to the last end, so far

	read, failed, strays, skipped int
	leftOut                       map[leftOut]int
	firstSkipped, cutShort        error
}

// NewReader works out the format of in, and reads its beginning.
func NewReader(in io.Reader, c Config) (*Reader, error) {
	err := check.First("trace", check.Optional("Speed", c.Speed, 1e-6, 1e6),
		check.Range("TimeUnit", c.TimeUnit, 0, day), check.Range("DurationUnit", c.DurationUnit, 0, day),
		check.Range("PerPromptToken", c.PerPromptToken, 0, time.Minute), check.Range("PerOutputToken", c.PerOutputToken, 0, time.Minute))
	if err != nil {
		return nil, err
	}
	if c.TimeIsEnd && c.TimeIsStart || c.Duration != "" && c.PromptTokens+c.OutputTokens != "" {
		return nil, errors.New("trace: give one of TimeIsEnd and TimeIsStart at most, and either Duration or tokens")
	}
	c.PerPromptToken, c.PerOutputToken = cmp.Or(c.PerPromptToken, defaultPerPromptToken), cmp.Or(c.PerOutputToken, defaultPerOutputToken)
	buffered := bufio.NewReader(in)
	in = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" { // an error comes again below
		if in, err = gzip.NewReader(buffered); err != nil {
			return nil, err
		}
	}
	r := &Reader{config: c, leftOut: map[leftOut]int{}, rng: rand.New(rand.NewPCG(0, 0))}
	if r.source, err = open(in, c); err != nil {
		return nil, err
	}
	r.fill()
	if r.Err() == nil && r.read == 0 {
		return nil, cmp.Or(r.firstSkipped, r.cutShort, errors.New(strings.Join(append([]string{errNoCalls.Error()}, r.omissions()...), ". ")))
	}
	return r, r.Err()
}

var errNoCalls = errors.New("the recording has no calls")

// fill reads until it holds twice the slack, and sorts what it holds by arrival.
func (r *Reader) fill() {
	sorted := len(r.held)
	for r.err == nil && len(r.held) < 2*slack {
		if next, err := r.source.read(); err == nil {
			r.held = append(r.held, next)
		} else {
			r.setAside(err)
		}
	}
	fresh := r.held[sorted:]
	if r.read == 0 {
		r.grain = grainOf(fresh)
	}
	r.read += len(fresh)
	r.source.routes.settle(fresh)
	for i := range fresh {
		call := &fresh[i]
		if r.grain > 0 {
			call.at += time.Duration(r.rng.Int64N(int64(r.grain)))
		}
		if call.atEnd {
			call.at -= call.took
		}
		if call.outcome == weir.Failure || call.outcome == weir.Overload {
			r.failed++
		}
	}
	if r.err == io.EOF { //nolint:errorlint // a truncated file wraps it
		r.err = cmp.Or(r.source.routes.checkGlobs(), r.err)
	}
	slices.SortFunc(r.held, func(a, b record) int {
		if a.at != b.at {
			return cmp.Compare(a.at, b.at)
		}
		return cmp.Compare(a.took, b.took)
	})
}

// setAside deals with an entry that gave no call.
func (r *Reader) setAside(err error) {
	if reason, sound := err.(leftOut); sound { //nolint:errorlint // never wrapped, and most of some recordings
		r.leftOut[reason]++
		return
	}
	if err == io.EOF { //nolint:errorlint // a truncated file wraps it
		r.err = err
		return
	}
	err = fmt.Errorf("%s: %w", r.source.place(), err)
	if _, stop := errors.AsType[fatal](err); stop {
		r.err = err
	} else if r.config.SkipBad {
		r.skipped, r.firstSkipped = r.skipped+1, cmp.Or(r.firstSkipped, err)
	} else if _, next := r.source.read(); errors.Is(next, io.EOF) && !r.source.format.strict { // a program was still writing it
		r.cutShort = err
	} else {
		r.err = fmt.Errorf("%w; --skip-bad leaves out such lines", err)
	}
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
		if shared && (moved || grain < time.Minute && len(records) >= aCrowd) && !slices.ContainsFunc(records, func(r record) bool { return r.at%grain != 0 }) {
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
				r.span = max(r.span, latest-first+next.took)
				if !yield(r.call(next, time.Duration(min(float64(uint64(latest-first))/speed, farthest)))) {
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

func (r *Reader) call(of record, at time.Duration) sim.Call {
	route := &r.source.routes.all[of.route]
	call := sim.Call{At: at, Work: of.took, Route: route.name, Outcome: of.outcome, NoWorker: !route.pooled}
	if of.events > 0 {
		call.Events, call.FirstEvent = int(of.events), of.took-time.Duration(of.events-1)*r.config.PerOutputToken
	}
	return call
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

// Timeout returns one that the calls at the beginning of the recording hardly meet,
// on any route. It is at least a second. Call it before [Reader.Calls].
func (r *Reader) Timeout() time.Duration {
	var pooled latency.Sketch
	byRoute := make([]latency.Sketch, len(r.source.routes.all))
	for _, held := range r.held {
		if byRoute[held.route].Add(held.took); r.source.routes.all[held.route].pooled {
			pooled.Add(held.took)
		}
	}
	timeout := time.Duration(display.Round(patience*float64(pooled.Quantile(0.99)), 1))
	for i := range byRoute {
		timeout = max(timeout, time.Duration(display.Round(routePatience*float64(byRoute[i].Quantile(0.99)), 2)))
	}
	return max(timeout, time.Second)
}

// Demands returns those of the routes that need a worker, the greatest first, or
// none if durations were modelled. Call it after [Reader.Calls].
func (r *Reader) Demands() []Demand {
	if r.modelled() != "" {
		return nil
	}
	return r.source.routes.demands(r.span)
}
