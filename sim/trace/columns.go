package trace

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir/internal/config/spelling"
)

// The usual names of the two columns, best first, as words.
var (
	timeNames     = []string{"start time", "start", "started at", "arrival time", "arrival", "timestamp", "time stamp", "ts", "msec", "time iso8601", "time local", "datetime", "date time", "time", "at", "t"}
	durationNames = []string{"service time", "duration", "latency", "request time", "response time", "elapsed", "time taken", "took"}
	// nginx writes a line as its call ends.
	endNames = []string{"msec", "time iso8601", "time local"}
)

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "nanos": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "micros": time.Microsecond,
	"ms": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
}

var camelHump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

// split takes a name such as "Latency (ms)" or "latencyMs" apart into its words and its unit.
func split(name string) (words string, unit time.Duration) {
	all := strings.FieldsFunc(strings.ToLower(camelHump.ReplaceAllString(name, "$1 $2")), notWord)
	if n := len(all); n > 1 && units[all[n-1]] != 0 {
		all, unit = all[:n-1], units[all[n-1]]
	}
	return strings.Join(all, " "), unit
}

func notWord(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// find returns the index of the column that is wanted, or else has the best of the usual names.
func find(names []string, wanted string, usual []string, what string) (int, error) {
	if i := slices.Index(names, wanted); wanted != "" && i >= 0 {
		return i, nil
	}
	if wanted != "" {
		i, err := spelling.OneOf(wanted, names...)
		if err != nil {
			return 0, fmt.Errorf("no column is called %w", err)
		}
		return i, nil
	}
	best, bestRank := 0, len(usual)
	for i, name := range names {
		words, _ := split(name[strings.LastIndexByte(name, '.')+1:])
		if rank := slices.Index(usual, words); rank >= 0 && rank < bestRank {
			best, bestRank = i, rank
		}
	}
	if bestRank == len(usual) {
		return 0, fmt.Errorf("cannot tell which column is each call's %s: name one of %.300q with --%[1]s", what, strings.Join(names, ", "))
	}
	return best, nil
}

// columns are the two that a record is made from.
type columns struct {
	timeAt, durationAt     int
	timeName, durationName string
	clock                  clock
	duration               quantity
	atEnd                  bool
}

func findColumns(names []string, c Config) (*columns, error) {
	timeAt, timeErr := find(names, c.Time, timeNames, "time")
	durationAt, durationErr := find(names, c.Duration, durationNames, "duration")
	if err := cmp.Or(timeErr, durationErr); err != nil {
		return nil, err
	}
	if timeAt == durationAt {
		return nil, fmt.Errorf("column %.40q cannot be both time and duration: give --time and --duration", names[timeAt])
	}
	k := &columns{timeAt: timeAt, durationAt: durationAt, timeName: names[timeAt], durationName: names[durationAt]}
	timeWords, timeUnit := split(k.timeName)
	durationWords, durationUnit := split(k.durationName)
	switch {
	case durationWords == "request time": // nginx's
		durationUnit = cmp.Or(durationUnit, time.Second)
	case durationWords == "latency" && slices.Contains(names, "attack"): // vegeta's
		durationUnit = time.Nanosecond
	}
	k.atEnd = slices.Contains(endNames, timeWords)
	k.clock.unit, k.duration.unit = cmp.Or(c.TimeUnit, timeUnit), cmp.Or(c.DurationUnit, durationUnit)
	k.clock.layout, k.clock.fixed = c.TimeLayout, c.TimeLayout != ""
	return k, nil
}

func (k *columns) record(at, took string) (r record, err error) {
	if r.at, err = k.clock.read(strings.TrimSpace(at)); err != nil {
		return r, fmt.Errorf("%.40s: %w", k.timeName, err)
	}
	if r.took, err = k.duration.duration(strings.TrimSpace(took)); err != nil {
		return r, fmt.Errorf("%.40s: %w", k.durationName, err)
	}
	return r, nil
}

func (k *columns) ends() bool { return k != nil && k.atEnd }

func (k *columns) String() string {
	text := fmt.Sprintf("time from %.40q", k.timeName)
	if k.clock.unit != 0 {
		text += fmt.Sprintf(" × %v", k.clock.unit)
	}
	text += fmt.Sprintf(" and latency from %.40q", k.durationName)
	if k.duration.unit != 0 {
		text += fmt.Sprintf(" × %v", k.duration.unit)
	}
	return text
}
