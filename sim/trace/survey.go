package trace

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// dataCell matches a number or a time of day, which no header holds.
var dataCell = regexp.MustCompile(`^[\d.]+$|\d:\d\d`)

// A miss is why a guess gave no call. The one that saw the most fields is the likeliest.
type miss struct {
	fields      int
	err, broken error // what was missing, or else what could not be read
}

func (g guess) try(m *meter, c Config) (*reading, miss) {
	if g.header != nil { // which spares reading rows under a title
		if _, err := choose(g.formats, namesOf(g.header.named()), c, nil); err != nil {
			if slices.ContainsFunc(g.header.names, dataCell.MatchString) {
				return nil, miss{}
			}
			return nil, miss{fields: len(g.header.named()), err: err}
		}
	}
	from := g.open(m)
	if _, labelled := from.(*accessLog); labelled {
		c.Duration = ""
	}
	s := survey(from, m)
	if g.header != nil {
		s.names = g.header.named()
	}
	if len(s.entries) == 0 && (s.err == nil || g.header == nil) {
		return nil, miss{fields: max(len(s.names), 1), broken: cmp.Or(s.err, errNoCalls)}
	}
	r, err := choose(g.formats, namesOf(s.names), c, s.entries)
	if err != nil {
		return nil, miss{fields: len(s.names), err: err}
	}
	// Only a person or a spreadsheet writes a number with commas.
	for _, q := range []*quantity{&r.amount, &r.startClock.quantity, &r.endClock.quantity} {
		if g.header == nil {
			q.mark = '.'
		} else {
			q.semicolons = g.header.separator == ';'
		}
	}
	return r, miss{}
}

// A sample is the beginning of a recording.
type sample struct {
	entries [][]capture
	names   []string
	err     error // the first
}

func survey(from entries, m *meter) (s sample) {
	known := map[string]bool{}
	for n, size := 0, 0; n < headEntries && size < headBytes; n++ {
		var entry []capture
		m.used = 0
		err := from.next(func(name, value []byte) {
			if !known[string(name)] && len(known) < maxColumns && len(name) <= maxName {
				known[string(name)], s.names = true, append(s.names, string(name))
			}
			if known[string(name)] && len(entry) < maxColumns {
				entry = append(entry, capture{bytes.Clone(name), bytes.Clone(value[:min(len(value), maxName)])})
			}
		})
		_, stop := errors.AsType[fatal](err)
		switch _, sound := errors.AsType[leftOut](err); {
		case err == nil:
			s.entries = append(s.entries, entry)
		case errors.Is(err, io.EOF):
			return s
		case !sound && s.err == nil:
			s.err = fmt.Errorf("%s: %w", from.place(), err)
		}
		if stop {
			break
		}
		if n > 0 { // the first may hold many entries
			size += m.used
		}
	}
	return s
}

// choose returns a reading of the first format whose fields are among all, and that
// finds a call among any entries that are given.
func choose(formats []format, all names, c Config, entries [][]capture) (*reading, error) {
	var missing error
	for _, f := range formats {
		if !f.suits(all, c) {
			continue
		}
		r, err := newReading(f, all, c)
		if missing = err; err != nil {
			continue
		}
		calls, decimal := 0, false
		for _, entry := range entries {
			r.clear()
			for _, field := range entry {
				r.visit(field.name, field.value)
			}
			if r.isCall() {
				calls, decimal = calls+1, decimal || bytes.ContainsAny(r.duration.value, ".,")
			}
		}
		if f.decimal && !decimal && r.duration.names != nil {
			r.amount.unit = cmp.Or(c.DurationUnit, r.duration.names[0].unit)
		}
		if len(entries) == 0 || calls > 0 {
			return r, nil
		}
	}
	return nil, cmp.Or(missing, errNoCalls)
}

// suits reports whether a recording with these fields could be of this format.
func (f format) suits(all names, c Config) bool {
	if d := all.best(f.duration); f.has != nil && d != nil && d[0].whole == fold(c.Time) { // as a "request_time" may be a date
		return false
	}
	lacks := func(field string) bool { return all.find(field) == nil }
	asksForTokens := c.PromptTokens+c.OutputTokens != ""
	return !slices.ContainsFunc(f.has, lacks) && (f.only.field == "" || !lacks(f.only.field)) && (f.output != "" || !asksForTokens)
}
