package trace

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/mailru/easyjson/jlexer"
)

// maxDepth is how deep fields are looked for. What lies deeper is skipped.
const maxDepth = 10

var (
	jsonStart = regexp.MustCompile(`^(\{|\[\s*(\{|\[|$))`)
	// jsonLine also allows for what a log collector puts before an object.
	jsonLine = regexp.MustCompile(jsonStart.String() + `|\s\{".*\}$`)
)

var errBrokenJSON = errors.New("it is not one whole JSON object")

// objects reads JSON, with a lexer since encoding/json would take longer than the
// replay. An entry is an object, unless that is an array or holds lists of spans,
// when each of their objects is one.
type objects struct {
	lines
	joined []byte   // a value that spans lines
	queued [][]byte // entries of the current value
	path   []byte
}

func (j *objects) next(visit visitor) error {
	for len(j.queued) == 0 {
		value, err := j.value()
		if err != nil {
			return err
		}
		if value[0] == '{' && !bytes.Contains(value, []byte(`"spans"`)) {
			return j.walk(value, visit)
		}
		l := jlexer.Lexer{Data: value}
		j.gather(&l, 1, true)
		if l.Consumed(); l.Error() != nil {
			j.queued = nil
			return errBrokenJSON
		}
	}
	entry := j.queued[0]
	j.queued = j.queued[1:]
	return j.walk(entry, visit)
}

// value returns the next object or array, which may be spread over lines.
func (j *objects) value() ([]byte, error) {
	line, err := j.read()
	if err != nil {
		return nil, err
	}
	switch first, last := line[0], line[len(line)-1]; {
	case first == '{' && last != '{' && last != '[' && last != ',':
		return line, nil
	case first == '{', first == '[' && jsonStart.Match(line):
	case last == '}' && bytes.Contains(line, []byte(`{"`)):
		prefix, _, _ := bytes.Cut(line, []byte(`{"`))
		return line[len(prefix):], nil
	default:
		return nil, notACall
	}
	j.joined = append(j.joined[:0], line...)
	for depth := opened(line); depth > 0; depth += opened(line) {
		if line, err = j.read(); err != nil {
			if _, stop := errors.AsType[fatal](err); stop {
				return nil, fatal{fmt.Errorf("%w: give one object to a line, as jq -c '.[]' does", err)}
			}
			return nil, errBrokenJSON
		}
		j.joined = append(j.joined, line...)
	}
	return bytes.TrimSuffix(j.joined, []byte(",")), nil
}

// opened counts the brackets that a line opens, less those that it closes.
func opened(line []byte) (depth int) {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch b := line[i]; {
		case b == '"':
			quoted = !quoted
		case b == '\\':
			i++
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
	}
	return depth
}

// gather queues the entries within a value. An object that is listed, at the top
// or under "spans", is one unless it holds some.
func (j *objects) gather(l *jlexer.Lexer, depth int, listed bool) {
	switch {
	case depth > maxDepth:
		l.SkipRecursive()
	case l.IsDelim('['):
		for l.Delim('['); !l.IsDelim(']'); l.WantComma() {
			j.gather(l, depth+1, listed)
		}
		l.Delim(']')
	case l.IsDelim('{'):
		start, before := l.GetPos()-1, len(j.queued)
		for l.Delim('{'); !l.IsDelim('}'); l.WantComma() {
			key := l.UnsafeFieldName(false)
			l.WantColon()
			j.gather(l, depth+1, key == "spans")
		}
		if l.Delim('}'); listed && len(j.queued) == before && l.Ok() {
			j.queued = append(j.queued, l.Data[start:l.GetPos()])
		}
	default:
		l.SkipRecursive()
	}
}

// walk visits each field that is no object, under its path.
func (j *objects) walk(entry []byte, visit visitor) error {
	l := jlexer.Lexer{Data: entry}
	j.path = j.path[:0]
	j.object(&l, 1, visit)
	if l.Consumed(); l.Error() != nil {
		return errBrokenJSON
	}
	return nil
}

func (j *objects) object(l *jlexer.Lexer, depth int, visit visitor) {
	prefix := len(j.path)
	for l.Delim('{'); !l.IsDelim('}'); l.WantComma() {
		key := l.UnsafeFieldName(false)
		j.path = append(j.path[:prefix], key...)
		switch l.WantColon(); {
		case depth < maxDepth && l.IsDelim('{'):
			j.path = append(j.path, '.')
			j.object(l, depth+1, visit)
		case (key == "attributes" || key == "Attributes" || key == "tags") && l.IsDelim('['):
			j.path = append(j.path, '.')
			j.pairs(l, visit)
		default:
			visit(j.path, unquote(l.Raw()))
		}
	}
	l.Delim('}')
}

// pairs visits a list of keys and values, as spans keep their attributes, like an object.
func (j *objects) pairs(l *jlexer.Lexer, visit visitor) {
	prefix := len(j.path)
	for l.Delim('['); !l.IsDelim(']'); l.WantComma() {
		if !l.IsDelim('{') {
			l.SkipRecursive()
			continue
		}
		var key, value []byte
		for l.Delim('{'); !l.IsDelim('}'); l.WantComma() {
			name := l.UnsafeFieldName(false)
			switch l.WantColon(); name {
			case "key", "Key":
				key = unquote(l.Raw())
			case "value", "Value":
				value = unwrap(l)
			default:
				l.SkipRecursive()
			}
		}
		l.Delim('}')
		j.path = append(j.path[:prefix], key...)
		visit(j.path, value)
	}
	l.Delim(']')
}

// unwrap reads a value that may be the last field of an object, as in {"intValue": "200"}.
func unwrap(l *jlexer.Lexer) (value []byte) {
	if !l.IsDelim('{') {
		return unquote(l.Raw())
	}
	for l.Delim('{'); !l.IsDelim('}'); l.WantComma() {
		l.UnsafeFieldName(true)
		l.WantColon()
		value = unquote(l.Raw())
	}
	l.Delim('}')
	return value
}

// unquote makes null a dash, as text logs write it.
func unquote(value []byte) []byte {
	switch {
	case string(value) == "null":
		return dash
	case len(value) < 2 || value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	return (&jlexer.Lexer{Data: value}).UnsafeBytes()
}

var dash = []byte("-")
