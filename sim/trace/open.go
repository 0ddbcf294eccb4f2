package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// headBytes is how much is looked at to tell the format.
	headBytes = 64 << 10
	// maxHeadLines leaves room for titles and comments above the data.
	maxHeadLines = 50
	// maxRecordBytes leaves room for the response bodies that vegeta keeps.
	maxRecordBytes = 16 << 20
)

// A meter fails when one record takes too many bytes, as after an unclosed quote.
type meter struct {
	in   io.Reader
	used int
}

func (m *meter) reset() { m.used = 0 }

func (m *meter) Read(p []byte) (int, error) {
	if m.used > maxRecordBytes {
		return 0, fmt.Errorf("one record is over the limit of %d MB", maxRecordBytes>>20)
	}
	n, err := m.in.Read(p)
	m.used += n
	return n, err
}

var (
	// A gob stream begins with the names of its type and first field.
	vegetaGob = regexp.MustCompile(`^(?s).{0,12}\x06Result.{0,12}\x06Attack`)
	vegetaCSV = regexp.MustCompile(`^\d{19},\d{1,3},\d+,\d+,\d+,`)
	nginxLine = regexp.MustCompile(`(^|[^,;\t]) "[A-Z]+ \S+ HTTP/[\d.]+" |^[^"]*\[\d\d/\w+/\d{4}:[\d:]{8} [-+]\d{4}\] `)
)

// open goes by the first line that it recognises.
func open(in io.Reader, c Config) (source, error) {
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), headBytes)
	head, err := text.Peek(headBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if vegetaGob.Match(head) {
		return newGob(text), nil
	}
	var search headerSearch
	number, offset := 0, 0
	for whole := range bytes.Lines(head) {
		if number++; number > maxHeadLines {
			break
		}
		switch line := bytes.TrimSpace(whole); {
		case bytes.ContainsRune(line, '\r') && !bytes.ContainsRune(head, 0):
			return nil, errors.New(`lines end in a bare carriage return: convert them, as tr '\r' '\n' does`)
		case bytes.HasPrefix(line, []byte("{")):
			return &jsonLines{lines: newLines(text, offset, number), config: c}, nil
		case bytes.HasPrefix(line, []byte("[{")) || string(line) == "[":
			return nil, errors.New("this is a JSON array: give one object to a line, as jq -c '.[]' does")
		case vegetaCSV.Match(line):
			return newVegetaCSV(text), nil
		case nginxLine.Match(line):
			return newNginx(newLines(text, 0, 1), c), nil
		case search.try(string(whole), c):
			_, _ = text.Discard(offset + len(whole)) // which is in the buffer
			return search.table(text, number), nil
		}
		offset += len(whole)
	}
	switch {
	case len(bytes.TrimSpace(head)) == 0:
		return nil, errNoCalls
	case search.err != nil && !bytes.ContainsRune(head, 0):
		return nil, search.err
	}
	return nil, errors.New("this is not CSV with a header, JSON Lines, an nginx access log or vegeta results")
}

// lines yields those that are not blank.
type lines struct {
	scanner *bufio.Scanner
	number  int
}

// newLines starts at the given offset, where the line with the given number begins.
func newLines(text *bufio.Reader, offset, number int) lines {
	_, _ = text.Discard(offset) // which is in the buffer
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, headBytes), 2*maxRecordBytes)
	return lines{scanner, number - 1}
}

func (l *lines) read() ([]byte, error) {
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.number++
		// Files that are joined bring their byte order marks along.
		if line := bytes.TrimSpace(bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			return line, nil
		}
	}
	if err := l.scanner.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", l.number+1, err)
	}
	return nil, io.EOF
}

// onLine marks an error as one line's, unless it is about the whole recording.
func onLine(number int, err error) error {
	if err == nil {
		return nil
	}
	if _, whole := errors.AsType[unclear](err); whole {
		return fmt.Errorf("line %d: %w", number, err)
	}
	return &badLine{number, err}
}
