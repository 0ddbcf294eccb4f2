package trace

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxColumns is what a spreadsheet holds.
const maxColumns = 16384

// A headerSearch looks for the line that names both columns, and its separator.
type headerSearch struct {
	columns   *columns
	names     []string
	separator rune
	// err is what was wrong with the first of the widest lines, the likeliest header.
	err error
}

func (s *headerSearch) try(line string, c Config) bool {
	for _, separator := range ",;\t|" {
		names, err := newCSV(strings.NewReader(line), separator).Read()
		if err != nil || len(names) < 2 || len(names) > maxColumns {
			continue
		}
		for i := range names {
			names[i] = strings.Trim(names[i], " \t\u00a0\"")
		}
		named := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" })
		if s.columns, err = findColumns(names, c); err == nil {
			s.names, s.separator = names, separator
			return true
		}
		if len(named) > len(s.names) {
			s.names, s.err = named, err
		}
	}
	return false
}

func (s *headerSearch) table(in io.Reader, linesBefore int) *table {
	s.columns.clock.semicolons, s.columns.duration.semicolons = s.separator == ';', s.separator == ';'
	return &table{columns: s.columns, rows: newCSV(in, s.separator), width: len(s.names), linesBefore: linesBefore, what: "CSV, with %v"}
}

func newCSV(in io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(in)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return r
}

// newVegetaCSV reads what "vegeta encode -to csv" writes, which has no header.
func newVegetaCSV(in io.Reader) *table {
	k := &columns{timeAt: 0, timeName: "timestamp", durationAt: 2, durationName: "latency"}
	k.clock.unit, k.duration.unit = time.Nanosecond, time.Nanosecond
	return &table{columns: k, rows: newCSV(in, ','), width: 12, what: "vegeta's CSV, with %v"}
}

type table struct {
	*columns
	rows               *csv.Reader
	width, linesBefore int
	what               string
}

func (t *table) describe() string { return fmt.Sprintf(t.what, t.columns) }

func (t *table) next() (record, error) {
	for {
		row, err := t.rows.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			if bad.Line > bad.StartLine { // it has swallowed other lines
				bad.Err = unclear{bad.Err}
			}
			return record{}, onLine(t.linesBefore+bad.StartLine, bad.Err)
		} else if err != nil {
			return record{}, err
		}
		for len(row) > 0 && strings.TrimSpace(row[len(row)-1]) == "" {
			row = row[:len(row)-1]
		}
		if len(row) == 0 {
			continue
		}
		r, err := t.row(row)
		if err != nil && (t.isHeader(row) || isComment(row)) {
			continue
		}
		line, _ := t.rows.FieldPos(0)
		return r, onLine(t.linesBefore+line, err)
	}
}

func (t *table) row(row []string) (record, error) {
	switch {
	case len(row) > t.width: // as when a number's comma is not quoted
		return record{}, fmt.Errorf("it has %d columns, and the header has %d", len(row), t.width)
	case len(row) <= t.timeAt:
		return record{}, fmt.Errorf("%.40s is empty", t.timeName)
	case len(row) <= t.durationAt:
		return record{}, fmt.Errorf("%.40s is empty", t.durationName)
	}
	return t.record(row[t.timeAt], row[t.durationAt])
}

// isHeader spots the header again, where files have been joined.
func (t *table) isHeader(row []string) bool {
	return len(row) > t.timeAt && strings.Trim(row[t.timeAt], " \"\ufeff") == t.timeName
}

// cellError matches what a spreadsheet saves for a value that it could not show.
var cellError = regexp.MustCompile(`^#(#+|N/A|[A-Z/0]+[!?])$`)

func isComment(row []string) bool {
	return strings.HasPrefix(row[0], "#") && (len(row) == 1 || !cellError.MatchString(row[0]))
}
