package trace

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
)

// lines yields those that are not blank.
type lines struct {
	scanner *bufio.Scanner
	number  int
}

func newLines(in io.Reader) lines {
	scanner := bufio.NewScanner(in)
	scanner.Buffer(make([]byte, 64<<10), 2*maxRecordBytes)
	return lines{scanner: scanner}
}

func (l *lines) place() string { return fmt.Sprint("line ", l.number) }

func (l *lines) read() ([]byte, error) {
	for l.scanner.Scan() && l.scanner.Err() == nil {
		l.number++
		// Files that are joined bring their byte order marks along.
		if line := bytes.TrimSpace(bytes.TrimPrefix(l.scanner.Bytes(), []byte("\ufeff"))); len(line) > 0 {
			return line, nil
		}
	}
	if err := l.scanner.Err(); err != nil {
		l.number++
		return nil, fatal{err}
	}
	return nil, io.EOF
}

var ltsvLine = regexp.MustCompile(`(^|\s)[\w.-]+:[^\t]*(\t[\w.-]+:[^\t]*)+$`)

// ltsv reads lines of label:value, with tabs between the fields.
type ltsv struct{ lines }

func (l *ltsv) next(visit visitor) error {
	line, err := l.read()
	for field := range bytes.SplitSeq(line, []byte("\t")) {
		if label, value, ok := bytes.Cut(field, []byte(":")); ok {
			visit(label, value)
		}
	}
	return err
}
