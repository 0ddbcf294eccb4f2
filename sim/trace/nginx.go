package trace

import (
	"bytes"
	"cmp"
	"errors"
	"time"
)

// nginx reads any log_format that has a time and $request_time. It knows the
// fields by their form, so lines may differ in how many upstreams they name.
type nginx struct {
	lines
	columns
	label string
}

func newNginx(l lines, c Config) *nginx {
	n := &nginx{lines: l, label: c.Duration, columns: columns{timeName: "time", durationName: "$request_time", atEnd: true}}
	n.duration.unit, n.duration.mark = cmp.Or(c.DurationUnit, time.Second), '.'
	return n
}

func (n *nginx) describe() string {
	return "an nginx log, each arriving $request_time before it was logged"
}

func (n *nginx) next() (record, error) {
	line, err := n.read()
	if err != nil {
		return record{}, err
	}
	r, err := n.parse(line)
	return r, onLine(n.number, err)
}

// parse takes the first field that could be each of the two, preferring $msec to a
// date, and a labelled time to a bare one, and that to a quoted one, which a
// client could have sent as a header.
func (n *nginx) parse(line []byte) (record, error) {
	var msec, date, labelled, bare, quoted []byte
	first := func(field *[]byte, value []byte) {
		if *field == nil {
			*field = value
		}
	}
	for len(line) > 0 {
		var label, value []byte
		var enclosed bool
		label, value, enclosed, line = cutField(line)
		switch digits := wholeDigits(value); {
		case digits == 10 && !enclosed:
			first(&msec, value)
		case len(value) >= 25 && len(value) <= 26 && (value[2] == '/' && value[11] == ':' || value[4] == '-' && value[10] == 'T'):
			first(&date, value)
		case n.label != "":
			if string(label) == n.label {
				first(&labelled, value)
			}
		case digits == 0:
		case string(label) == "rt" || string(label) == "request_time":
			first(&labelled, value)
		case len(label) > 0:
		case enclosed:
			first(&quoted, value)
		default:
			first(&bare, value)
		}
	}
	first(&msec, date)
	first(&labelled, bare)
	first(&labelled, quoted)
	switch {
	case msec == nil:
		return record{}, errors.New("it has none of $time_local, $time_iso8601 and $msec")
	case labelled == nil:
		return record{}, errors.New("it has no $request_time: add that to nginx's log_format, or name its label with --duration")
	}
	return n.record(string(msec), string(labelled))
}

// cutField cuts off a word, "quoted text" or [bracketed text], after any label=.
func cutField(line []byte) (label, value []byte, enclosed bool, rest []byte) {
	start := 0
	for start < len(line) && (line[start] == '_' || line[start]|0x20 >= 'a' && line[start]|0x20 <= 'z') {
		start++
	}
	if start > 0 && start < len(line) && (line[start] == '=' || line[start] == ':') {
		label, line = line[:start], line[start+1:]
	}
	if len(line) > 0 && (line[0] == '"' || line[0] == '[') {
		closer := line[:1]
		if line[0] == '[' {
			closer = []byte("]")
		}
		value, rest, _ = bytes.Cut(line[1:], closer)
		return label, value, true, rest
	}
	end := 0
	for end < len(line) && line[end] != ' ' && line[end] != '\t' {
		end++
	}
	return label, line[:end], false, line[min(end+1, len(line)):]
}

// wholeDigits counts those before the point of seconds written to the millisecond,
// as nginx writes them. It is zero for anything else.
func wholeDigits(value []byte) int {
	point := len(value) - 4
	if point < 1 || value[point] != '.' {
		return 0
	}
	for i, b := range value {
		if i != point && (b < '0' || b > '9') {
			return 0
		}
	}
	return point
}
