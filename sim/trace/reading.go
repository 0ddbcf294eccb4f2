package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/web"
)

// A leftOut is the reason why a sound entry is not played.
type leftOut string

func (l leftOut) Error() string { return string(l) }

const (
	notACall   leftOut = "entries that are not calls"
	upgraded   leftOut = "upgraded or plain TCP connections, such as WebSockets"
	noDuration leftOut = "calls with no duration"
	misshapen  leftOut = "lines with a request that are not in the form of the others"
	partOfCall leftOut = "parts of a call that is counted whole"
)

// A reading turns the entries of one recording into records.
type reading struct {
	picker
	format format
	config Config
	routes *routes

	start, end, duration, prompt, output     *field
	method, path, label, status, thread      *field
	only, except, failure, upgrade, outbound test

	startClock, endClock clock
	amount               quantity // reads durations and tokens
	whole                struct{ label, thread []byte }
	outboundCalls        int
}

// newReading finds f's fields among all. The error says what is missing.
func newReading(f format, all names, c Config) (*reading, error) {
	var errs []error
	choose := func(given string, usual names) names {
		if given == "" {
			return usual
		}
		found, err := all.called(given)
		errs = append(errs, err)
		return found
	}
	notTime := slices.DeleteFunc(slices.Clone(all), func(n name) bool { return n.whole == fold(c.Time) })
	duration := choose(c.Duration, notTime.best(f.duration))
	if duration != nil && c.Duration == "" {
		duration = slices.Concat(duration, slices.DeleteFunc(notTime.find(f.orElse), func(n name) bool { return n.unit != duration[0].unit }))
	}
	var prompt, output names
	if f.output != "" {
		prompt, output = choose(c.PromptTokens, all.best(f.prompt)), choose(c.OutputTokens, all.best(f.output))
	}
	start, end := all.best(f.start), all.best(f.end)
	if logged := choose(c.Time, all.best(f.logged)); c.Time != "" || start == nil && logged != nil && (end == nil || !f.loggedAtEnd) {
		named := func(alternatives string) bool { return logged.find(alternatives) != nil }
		if start = logged; named(f.end) || f.loggedAtEnd && !named(f.start) {
			start, end = nil, logged
		}
	}
	if c.TimeIsEnd && start != nil {
		start, end = nil, start
	} else if c.TimeIsStart && start == nil {
		start, end = end, nil
	}
	path, label := choose(c.Route, all.find(f.path)), choose(c.Route, all.find(f.label))
	status := choose(c.Status, all.find(f.status))

	missing := func(what string) error {
		return fmt.Errorf("cannot tell which column is each call's %s: name one of %.300q with --%[1]s", what, strings.Join(all.texts(), ", "))
	}
	switch times := slices.Concat(start, end); {
	case cmp.Or(errs...) != nil:
		return nil, cmp.Or(errs...)
	case times == nil:
		return nil, missing("time")
	case duration == nil && output == nil && len(times) < 2:
		return nil, missing("duration")
	case duration != nil && slices.Contains(times, duration[0]):
		return nil, fmt.Errorf("column %.40q cannot be both time and duration: give --time and --duration", duration[0].text)
	}

	r := &reading{format: f, config: c}
	r.start, r.end, r.duration, r.prompt, r.output = r.field(start), r.field(end), r.field(duration), r.field(prompt), r.field(output)
	r.method, r.path, r.label = r.field(all.find(f.method)), r.field(path), r.field(label)
	r.status, r.thread = r.field(status), r.field(all.find(f.thread))
	r.only, r.except, r.failure, r.upgrade = r.test(all, f.only), r.test(all, f.except), r.test(all, f.failure), r.test(all, f.upgraded)
	r.outbound = r.test(all, f.outbound)
	r.startClock, r.endClock = newClock(start, c), newClock(end, c)
	if duration != nil {
		r.amount.unit = cmp.Or(c.DurationUnit, duration[0].unit, f.unit)
	}
	return r, nil
}

// isCall reports whether the current entry is of the kind that the format keeps calls in.
func (r *reading) isCall() bool {
	return (r.format.only.field == "" || r.only.met()) && !r.except.met() &&
		(r.format.strict || r.duration.found() || r.start.found() && r.end.found())
}

// record makes one of the current entry.
func (r *reading) record() (rec record, err error) {
	status := httpStatus(r.status.value)
	method, path := target(r.method.value, r.path.value)
	switch {
	case !r.isCall():
		return rec, notACall
	case status == http.StatusSwitchingProtocols || string(method) == http.MethodConnect || r.upgrade.met():
		return rec, upgraded
	case r.isPart():
		return rec, partOfCall
	}
	if err := r.locate(&rec); err != nil {
		return rec, err
	}
	if status != 0 {
		rec.outcome = web.Outcome(status)
	} else if r.failure.met() {
		rec.outcome = weir.Failure
	}
	if r.outbound.met() {
		r.outboundCalls++
	}
	if r.path.names != nil || r.label.names != nil {
		rec.route = r.routes.of(method, path, r.label.value, status)
	}
	return rec, nil
}

// httpStatus returns zero for anything else.
func httpStatus(text []byte) int {
	text = bytes.TrimSuffix(text, []byte(".0")) // as a data frame saves a column with gaps
	if len(text) != 3 || text[0] < '1' || text[0] > '5' {
		return 0
	}
	status, _ := strconv.Atoi(string(text))
	return status
}

// isPart spots the redirects and page resources that JMeter lists after their call.
func (r *reading) isPart() bool {
	if !r.thread.found() {
		return false
	}
	suffix, follows := bytes.CutPrefix(r.label.value, r.whole.label)
	if follows && len(suffix) > 1 && suffix[0] == '-' && len(bytes.Trim(suffix, "-0123456789")) == 0 && bytes.Equal(r.thread.value, r.whole.thread) {
		return true
	}
	r.whole.label, r.whole.thread = append(r.whole.label[:0], r.label.value...), append(r.whole.thread[:0], r.thread.value...)
	return false
}

// locate fills in when a call was and how long it took.
func (r *reading) locate(rec *record) (err error) {
	if rec.atEnd = r.start.names == nil || !r.start.found() && r.end.found(); rec.atEnd {
		rec.at, err = parse(r.end, r.endClock.read)
	} else {
		rec.at, err = parse(r.start, r.startClock.read)
	}
	if err != nil {
		return err
	}
	unmeasured := !r.format.strict && (string(r.duration.value) == "-" || string(r.duration.value) == "-1")
	switch {
	case r.output.names != nil:
		return r.model(rec)
	case r.duration.names != nil && !unmeasured:
		rec.took, err = parse(r.duration, r.took)
		return err
	case unmeasured && (rec.atEnd || !r.end.found()):
		return noDuration
	}
	end, err := parse(r.end, r.endClock.read)
	if rec.took = end - rec.at; err == nil && (rec.took < 0 || rec.took > longestCall) {
		return fmt.Errorf("its start and end make a call of %v, which is not from 0 to a week", rec.took)
	}
	return err
}

// took reads a duration. That of nginx's upstream is a list if the call was tried again.
func (r *reading) took(text string) (time.Duration, error) {
	if !r.format.decimal || !strings.Contains(text, ", ") && !strings.Contains(text, " : ") {
		return r.amount.duration(text)
	}
	var sum time.Duration
	for _, try := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(", :-", r) }) {
		took, err := r.amount.duration(try)
		if err != nil {
			return 0, err
		}
		sum = min(sum+took, longestCall)
	}
	return sum, nil
}

// model makes a stream of a call: its prompt is read before the first token, and the rest follow.
func (r *reading) model(rec *record) error {
	output, err := parse(r.output, r.tokens)
	prompt := 0.0
	if err == nil && r.prompt.names != nil {
		prompt, err = parse(r.prompt, r.tokens)
	}
	output = max(math.Round(output), 1)
	took := prompt*float64(r.config.PerPromptToken) + output*float64(r.config.PerOutputToken)
	if err == nil && took > float64(longestCall) {
		return errors.New("its tokens would take over a week")
	}
	rec.took, rec.events = time.Duration(took), int32(output)
	return err
}

func (r *reading) tokens(text string) (float64, error) {
	whole, fraction, err := r.amount.number(text)
	if count := float64(whole) + fraction; err == nil && count >= 0 && count <= maxTokens {
		return count, nil
	}
	return 0, fmt.Errorf("%.40q is not a number of tokens from 0 to %.0e", text, maxTokens)
}

func parse[T any](f *field, read func(string) (T, error)) (value T, err error) {
	if !f.found() {
		return value, fmt.Errorf("it has no %.40q", f.names[0].text)
	}
	if value, err = read(string(f.value)); err != nil {
		err = fmt.Errorf("%.40s: %w", f.names[0].text, err)
	}
	return value, err
}

// String says which fields are read, so that a wrong choice can be seen.
func (r *reading) String() string {
	var parts []string
	add := func(what string, f *field, unit time.Duration) {
		if f.names != nil && unit != 0 {
			parts = append(parts, fmt.Sprintf("%s from %.40q × %v", what, f.names[0].text, unit))
		} else if f.names != nil {
			parts = append(parts, fmt.Sprintf("%s from %.40q", what, f.names[0].text))
		}
	}
	add("start", r.start, r.startClock.unit)
	if r.start.names == nil || r.duration.names == nil {
		add("end", r.end, r.endClock.unit)
	}
	add("duration", r.duration, r.amount.unit)
	add("prompt", r.prompt, 0)
	add("output", r.output, 0)
	if add("route", r.path, 0); r.path.names == nil {
		add("route", r.label, 0)
	}
	add("status", r.status, 0)
	if r.format.patterns != nil {
		return r.format.name
	}
	return r.format.name + ": " + strings.Join(parts, ", ")
}
