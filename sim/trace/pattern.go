package trace

import (
	"bytes"
	"strings"
	"time"
)

// A pattern names the parts of a line of text. A regular expression would take
// longer than the replay.
//
//	{name}   text up to the next character of the pattern
//	{@name}  the same, if it is as long as a date and begins like one
//	{#name}  a number
//	*        as little as lets the piece up to the next * fit
//	$        the end of the line
//
// Parts with no name are skipped, and anything else stands for itself.
type pattern []piece

// A piece is what lies between two stars.
type piece []part

type part struct {
	kind byte   // '=' for fixed text, or '{', '@', '#' or '$'
	text []byte // the fixed text, or the name
}

// maxPatternLine is how much of a line is looked at, which bounds the search. It
// is above the longest request and headers that servers accept by default.
const maxPatternLine = 32 << 10

func compile(text string) (p pattern) {
	for text := range strings.SplitSeq(text, "*") {
		var parts piece
		for text != "" {
			next := part{kind: '='}
			switch end := strings.IndexAny(text+"$", "{$"); {
			case end > 0:
				next.text, text = []byte(text[:end]), text[end:]
			case text[0] == '$':
				next.kind, text = '$', text[1:]
			default:
				name, rest, _ := strings.Cut(text, "}")
				bare := strings.TrimLeft(name, "{@#")
				next, text = part{name[len(name)-len(bare)-1], []byte(bare)}, rest
			}
			parts = append(parts, next)
		}
		p = append(p, parts)
	}
	return p
}

type capture struct{ name, value []byte }

// match appends the named parts of line to found, or returns nil if it does not fit.
func (p pattern) match(line []byte, found []capture) []capture {
	found, line, ok := p[0].match(line, found)
	for _, piece := range p[1:] {
		if !ok {
			break
		}
		found, line, ok = piece.search(line, found)
	}
	if !ok {
		return nil
	}
	return found
}

// search finds the first place where the piece fits. It is empty or begins with fixed text.
func (p piece) search(line []byte, found []capture) (_ []capture, rest []byte, ok bool) {
	for len(p) > 0 {
		at := bytes.IndexByte(line, p[0].text[0])
		if at < 0 {
			return nil, nil, false
		}
		if more, rest, ok := p.match(line[at:], found); ok {
			return more, rest, true
		}
		line = line[at+1:]
	}
	return found, line, true
}

func (p piece) match(line []byte, found []capture) (_ []capture, rest []byte, ok bool) {
	for i := range p {
		part, length := &p[i], 0
		switch part.kind {
		case '=':
			length, ok = len(part.text), len(line) >= len(part.text) && string(line[:len(part.text)]) == string(part.text)
		case '$':
			ok = len(line) == 0
		case '#':
			length = numberLength(line)
			ok = length > 0
		default:
			stop := byte(' ')
			if i+1 < len(p) {
				stop = p[i+1].text[0]
			} else if len(part.text) > 0 { // a named part at the end of a piece has no end of its own
				stop = '\n'
			}
			if length = bytes.IndexByte(line, stop); length < 0 {
				length = len(line)
			}
			ok = part.kind != '@' || length >= len(time.DateTime) && isDigit(line[0]) && (line[2] == '/' || line[4] == '-')
		}
		if !ok {
			return nil, nil, false
		}
		if part.kind != '=' && len(part.text) > 0 {
			found = append(found, capture{part.text, line[:length]})
		}
		line = line[length:]
	}
	return found, line, true
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

// numberLength returns that of the number with which text begins, or zero.
func numberLength[T string | []byte](text T) int {
	sign := 0
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		sign = 1
	}
	end := sign
	for end < len(text) && (isDigit(text[end]) || text[end] == '.' && end > sign) {
		end++
	}
	if end == sign {
		return 0
	}
	return end
}

// patterned reads lines that fit one of a format's patterns.
type patterned struct {
	lines
	patterns []pattern
	found    [8]capture
}

func (p *patterned) next(visit visitor) error {
	line, err := p.read()
	if err != nil {
		return err
	}
	for _, pattern := range p.patterns {
		if found := pattern.match(line[:min(len(line), maxPatternLine)], p.found[:0]); found != nil {
			for _, c := range found {
				visit(c.name, c.value)
			}
			return nil
		}
	}
	if bytes.Contains(line, []byte(" HTTP/")) {
		return misshapen
	}
	return notACall
}
