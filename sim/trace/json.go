package trace

import (
	"errors"
	"fmt"

	"github.com/mailru/easyjson/jlexer"
)

// maxDepth is how deep fields are looked for. What lies deeper is skipped.
const maxDepth = 8

// jsonLines uses a lexer, since encoding/json would take longer than the replay.
type jsonLines struct {
	lines
	*columns // those of the first line that has both
	config   Config
	path     []byte
}

func (j *jsonLines) describe() string { return fmt.Sprint("JSON Lines, with ", j.columns) }

func (j *jsonLines) next() (record, error) {
	line, err := j.read()
	if err != nil {
		return record{}, err
	}
	r, err := j.parse(line)
	return r, onLine(j.number, err)
}

func (j *jsonLines) parse(line []byte) (record, error) {
	if j.columns == nil {
		var names []string
		err := j.walk(line, func(path, _ []byte) {
			if len(names) < maxColumns {
				names = append(names, fmt.Sprintf("%.200s", path))
			}
		})
		if err == nil {
			j.columns, err = findColumns(names, j.config)
		}
		if err != nil {
			return record{}, err
		}
		j.clock.mark, j.duration.mark = '.', '.'
	}
	var at, took []byte
	err := j.walk(line, func(path, value []byte) {
		switch string(path) {
		case j.timeName:
			at = value
		case j.durationName:
			took = value
		}
	})
	switch {
	case err != nil:
		return record{}, err
	case at == nil:
		return record{}, fmt.Errorf("it has no %.40q", j.timeName)
	case took == nil:
		return record{}, fmt.Errorf("it has no %.40q", j.durationName)
	}
	return j.record(unquote(at), unquote(took))
}

func unquote(value []byte) string {
	if value[0] != '"' {
		return string(value)
	}
	return (&jlexer.Lexer{Data: value}).String()
}

// walk visits each field that is no object, with its path and its JSON.
func (j *jsonLines) walk(line []byte, visit func(path, value []byte)) error {
	l := jlexer.Lexer{Data: line}
	j.path = j.path[:0]
	j.object(&l, 1, visit)
	if l.Consumed(); l.Error() != nil {
		return errors.New("it is not one whole JSON object")
	}
	return nil
}

func (j *jsonLines) object(l *jlexer.Lexer, depth int, visit func(path, value []byte)) {
	prefix := len(j.path)
	for l.Delim('{'); !l.IsDelim('}'); l.WantComma() {
		j.path = append(j.path[:prefix], l.UnsafeFieldName(false)...)
		if l.WantColon(); depth < maxDepth && l.IsDelim('{') {
			j.path = append(j.path, '.')
			j.object(l, depth+1, visit)
		} else if value := l.Raw(); len(value) > 0 {
			visit(j.path, value)
		}
	}
	l.Delim('}')
}
