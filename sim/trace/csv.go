package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxColumns is what a spreadsheet holds.
const maxColumns = 16384

// A header names the columns of the rows that follow it.
type header struct {
	names     []string
	separator rune
	line      int // zero if it is not in the file, when rows may have more columns
}

// headersOf returns each way to read a line as a header.
func headersOf(line string, number int) (headers []header) {
	for _, separator := range ",;\t|" {
		names, err := newCSV(strings.NewReader(line), separator).Read()
		if err != nil || len(names) < 2 || len(names) > maxColumns {
			continue
		}
		for i := range names {
			names[i] = strings.Trim(names[i], " \t\u00a0\"")
		}
		headers = append(headers, header{names, separator, number})
	}
	return headers
}

func (h header) named() []string {
	return slices.DeleteFunc(slices.Clone(h.names), func(name string) bool { return name == "" })
}

func newCSV(in io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(in)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return r
}

// rows reads CSV.
type rows struct {
	header
	reader *csv.Reader
	number int
	keys   [][]byte
	cell   []byte
}

func (h header) open(in io.Reader) entries {
	buffered := bufio.NewReaderSize(in, 64<<10)
	for range h.line {
		_, _ = buffered.ReadBytes('\n') // these have been read once already
	}
	r := &rows{header: h, reader: newCSV(buffered, h.separator)}
	for _, name := range h.names {
		r.keys = append(r.keys, []byte(name))
	}
	return r
}

func (r *rows) place() string { return fmt.Sprint("line ", r.line+r.number) }

func (r *rows) next(visit visitor) error {
	for {
		row, err := r.reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			if r.number = bad.StartLine; bad.Line > bad.StartLine { // it has swallowed other lines
				return fatal{bad.Err}
			}
			return bad.Err
		} else if errors.Is(err, io.EOF) {
			return io.EOF
		} else if err != nil {
			return fatal{err}
		}
		r.number, _ = r.reader.FieldPos(0)
		for len(row) > 0 && strings.TrimSpace(row[len(row)-1]) == "" {
			row = row[:len(row)-1]
		}
		switch {
		case len(row) == 0 || r.isHeader(row) || r.isComment(row):
			continue
		case len(row) > len(r.names) && r.line > 0: // as when a number's comma is not quoted
			return fmt.Errorf("it has %d columns, and the header has %d", len(row), len(r.names))
		}
		for i, cell := range row[:min(len(row), len(r.keys))] {
			r.cell = append(r.cell[:0], cell...)
			visit(r.keys[i], r.cell)
		}
		return nil
	}
}

// isHeader spots the header again, where files have been joined.
func (r *rows) isHeader(row []string) bool {
	return len(row) > 1 && row[1] == r.names[1] && strings.Trim(row[0], " \"\ufeff") == r.names[0]
}

// cellError matches what a spreadsheet saves for a value that it could not show.
var cellError = regexp.MustCompile(`^#(#+|N/A|[A-Z/0]+[!?])$`)

// isComment tells "# paused" from a row whose first cell is "#12".
func (r *rows) isComment(row []string) bool {
	if !strings.HasPrefix(row[0], "#") {
		return false
	}
	return len(row) == 1 || !cellError.MatchString(row[0]) && (strings.HasPrefix(row[0], "# ") || len(row) != len(r.names) || r.isTimeFirst())
}

func (r *rows) isTimeFirst() bool {
	return namesOf(r.names[:1]).find(usualStart+"|"+usualEnd+"|"+usualTime) != nil
}
