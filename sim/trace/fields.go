package trace

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weir/weir/internal/config/spelling"
)

var units = map[string]time.Duration{
	"ns": time.Nanosecond, "nano": time.Nanosecond, "nanos": time.Nanosecond, "nanoseconds": time.Nanosecond,
	"us": time.Microsecond, "µs": time.Microsecond, "micros": time.Microsecond, "microsec": time.Microsecond, "microseconds": time.Microsecond,
	"ms": time.Millisecond, "msec": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
}

var camelHump = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)

func words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// fold leaves out case and punctuation.
func fold(name string) string { return strings.Join(words(name), "") }

// A name is a field's, as the recording spells it and as formats look for it.
type name struct {
	text  string
	whole string // folded
	last  string // its last level, folded and without any unit
	unit  time.Duration
}

// nameOf takes apart a name such as "Latency (ms)" or "http.latencyMs".
func nameOf(text string) name {
	n := name{text: text, whole: fold(text)}
	last := words(camelHump.ReplaceAllString(text[strings.LastIndexByte(text, '.')+1:], "$1 $2"))
	if i := len(last) - 1; i > 0 && units[last[i]] != 0 {
		last, n.unit = last[:i], units[last[i]]
	}
	n.last = strings.Join(last, "")
	return n
}

// names are those of a recording's fields, the least nested first.
type names []name

func namesOf(texts []string) (all names) {
	for _, text := range texts {
		all = append(all, nameOf(text))
	}
	slices.SortStableFunc(all, func(a, b name) int { return strings.Count(a.text, ".") - strings.Count(b.text, ".") })
	return all
}

// find returns the fields that a format's alternatives stand for, best first.
func (all names) find(alternatives string) (found names) {
	for wanted := range strings.SplitSeq(alternatives, "|") {
		loose, folded := strings.HasPrefix(wanted, "~"), fold(wanted)
		for _, n := range all {
			if folded != "" && (n.whole == folded || loose && n.last == folded) {
				found = append(found, n)
			}
		}
	}
	return found
}

// best is like find, but returns at most one.
func (all names) best(alternatives string) names {
	found := all.find(alternatives)
	return found[:min(len(found), 1)]
}

var errNoColumn = errors.New("no column is called")

// called returns the field that the user has named.
func (all names) called(text string) (names, error) {
	i := slices.Index(all.texts(), text)
	if i < 0 {
		var err error
		if i, err = spelling.OneOf(text, all.texts()...); err != nil {
			return nil, fmt.Errorf("%w %w", errNoColumn, err)
		}
	}
	return all[i : i+1], nil
}

func (all names) texts() (texts []string) {
	for _, n := range all {
		texts = append(texts, n.text)
	}
	return texts
}

// A field holds the current entry's value for the best of some names.
type field struct {
	names names
	value []byte
	rank  int // of the name that gave the value, or len(names) if none has
}

func (f *field) found() bool { return f.rank < len(f.names) }

// A picker copies the values that fields want out of each entry.
type picker struct {
	fields []*field
	// byLength spares most of an entry's names from being compared at all.
	byLength [64][]want
}

type want struct {
	name  string
	field *field
	rank  int
}

func (p *picker) field(from names) *field {
	f := &field{names: from}
	for rank, n := range from {
		i := len(n.text) % len(p.byLength)
		p.byLength[i] = append(p.byLength[i], want{n.text, f, rank})
	}
	if len(from) > 0 {
		p.fields = append(p.fields, f)
	}
	return f
}

func (p *picker) clear() {
	for _, f := range p.fields {
		f.value, f.rank = f.value[:0], len(f.names)
	}
}

func (p *picker) visit(name, value []byte) {
	for _, w := range p.byLength[len(name)%len(p.byLength)] {
		if w.rank < w.field.rank && w.name == string(name) {
			if value = bytes.TrimSpace(value); len(value) > 0 {
				w.field.value, w.field.rank = append(w.field.value[:0], value...), w.rank
			}
		}
	}
}

// A test is a condition on the current entry.
type test struct {
	*field
	values  [][]byte
	negated bool
}

func (p *picker) test(all names, c condition) test {
	values, negated := strings.CutPrefix(c.values, "!")
	return test{p.field(all.find(c.field)), bytes.Split([]byte(values), []byte("|")), negated}
}

func (t test) met() bool {
	return t.found() && t.negated != slices.ContainsFunc(t.values, func(want []byte) bool {
		want, open := bytes.CutSuffix(want, []byte("*"))
		if within, ok := bytes.CutPrefix(want, []byte("*")); ok {
			return bytes.Contains(t.value, within)
		}
		return bytes.EqualFold(t.value, want) || open && len(t.value) > len(want) && bytes.EqualFold(t.value[:len(want)], want)
	})
}
