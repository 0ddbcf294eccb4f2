package trace

import (
	"bytes"
	"errors"
	"regexp"
)

var nginxLine = regexp.MustCompile(`(^|[^,;\t]) "[A-Z]+ \S+ HTTP/[\d.]+" |^[^"]*\[\d\d/\w+/\d{4}:[\d:]{8} [-+]\d{4}\] `)

// accessLog reads any log_format of nginx's that has a time and $request_time. It
// knows the fields by their form, so lines may differ in how many upstreams they name.
type accessLog struct {
	lines
	label string // of the request time, if the user has given one
}

var (
	nginxNames       = [...][]byte{[]byte("time"), []byte("request_time"), []byte("request"), []byte("status")}
	errNoRequestTime = errors.New("it has no $request_time: add that to nginx's log_format, or name its label with --duration")
)

// next takes the first field that could be each one, preferring $msec to a date,
// and a labelled time to a bare one, and that to a quoted one, which a client
// could have sent as a header.
func (a *accessLog) next(visit visitor) error {
	line, err := a.read()
	if err != nil {
		return err
	}
	var msec, date, labelled, bare, quoted, request, status []byte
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
		case len(value) == 0:
		case digits == 10:
			if !enclosed {
				first(&msec, value)
			}
		case isDate(value):
			first(&date, value)
		case a.label != "" && string(label) == a.label:
			first(&labelled, value)
		case request == nil && enclosed && bytes.Contains(value, []byte(" HTTP/")):
			request = value
		case httpStatus(value) != 0 && (len(label) == 0 || string(label) == "status"):
			first(&status, value)
		case digits == 0 || a.label != "":
		case string(label) == "rt" || string(label) == "request_time" || string(label) == "reqtime":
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
	case msec == nil || labelled == nil && status == nil:
		return notACall
	case labelled == nil:
		return errNoRequestTime
	}
	for i, value := range [...][]byte{msec, labelled, request, status} {
		if value != nil {
			visit(nginxNames[i], value)
		}
	}
	return nil
}

// isDate knows $time_local and $time_iso8601.
func isDate(value []byte) bool {
	return len(value) >= 25 && len(value) <= 26 && (value[2] == '/' && value[11] == ':' || value[4] == '-' && value[10] == 'T')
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
