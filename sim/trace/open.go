package trace

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// The first call must lie within headBytes and headEntries, which leaves room
	// for what a server says as it starts.
	headBytes, headEntries = 1 << 20, 2000
	// maxTitleLines leaves room for titles and comments above a header.
	maxTitleLines = 50
	// signBytes is as much of a line or file as it takes to know its form.
	signBytes = 16 << 10
	// maxRecordBytes leaves room for the response bodies that vegeta keeps.
	maxRecordBytes = 16 << 20
)

// A visitor is shown each field of an entry. Both arguments are reused.
type visitor func(name, value []byte)

// entries reads one syntax, such as CSV, whatever the fields mean.
type entries interface {
	// next visits the next entry, or returns io.EOF. It can go on after any error that is not fatal.
	next(visitor) error
	// place says where that entry was.
	place() string
}

// A fatal error is about the whole recording, so skipping a line would not help.
type fatal struct{ error }

// A meter fails when one record takes too many bytes, as after an unclosed quote.
type meter struct {
	in   io.Reader
	used int
}

func (m *meter) Read(p []byte) (int, error) {
	if m.used > maxRecordBytes {
		return 0, fmt.Errorf("one record is over the limit of %d MB", maxRecordBytes>>20)
	}
	n, err := m.in.Read(p)
	m.used += n
	return n, err
}

// A source is a recording whose format is known.
type source struct {
	*reading
	entries
	meter *meter
	pick  visitor
}

func (s *source) read() (record, error) {
	s.meter.used = 0
	s.clear()
	if err := s.next(s.pick); err != nil {
		return record{}, err
	}
	return s.record()
}

// A guess is a syntax that a recording may have, with the formats that it may then be.
type guess struct {
	open    func(io.Reader) entries
	formats []format
	// A header's names are known before any entry is read.
	header *header
}

// open reads the beginning of a recording in each way that it might be meant,
// until one gives a call.
func open(in io.Reader, c Config) (*source, error) {
	in = transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	var seen bytes.Buffer
	if _, err := io.CopyN(&seen, in, headBytes); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	head := seen.Bytes()
	text := head[:min(len(head), signBytes)]
	if bytes.ContainsRune(bytes.TrimSpace(text), '\r') && !bytes.ContainsAny(bytes.TrimSpace(text), "\n\x00") {
		return nil, errors.New(`lines end in a bare carriage return: convert them, as tr '\r' '\n' does`)
	}
	var nearest miss
	for g := range guesses(head, c) {
		m := &meter{in: io.MultiReader(bytes.NewReader(seen.Bytes()), io.TeeReader(in, &seen))}
		r, missed := g.try(m, c)
		if r != nil {
			m = &meter{in: io.MultiReader(&seen, in)}
			r.routes = newRoutes(c)
			return &source{r, g.open(m), m, r.visit}, nil
		}
		if missed.fields > nearest.fields {
			nearest = missed
		}
	}
	switch advice := advise(text); {
	case len(bytes.TrimSpace(head)) == 0:
		return nil, errNoCalls
	case advice != nil && !errors.Is(nearest.err, errNoColumn):
		return nil, advice
	case bytes.ContainsRune(text, 0):
		return nil, cmp.Or(nearest.broken, errUnknown)
	}
	return nil, cmp.Or(nearest.broken, nearest.err, errUnknown)
}

// guesses yields one for each syntax that a line of head suggests, in the order of those lines.
func guesses(head []byte, c Config) iter.Seq[guess] {
	return func(yield func(guess) bool) {
		named := slices.DeleteFunc(slices.Clone(formats), func(f format) bool { return f.sign != nil })
		if vegetaGob.Match(head[:min(len(head), signBytes)]) {
			yield(guess{open: func(in io.Reader) entries { return &results{decoder: gob.NewDecoder(in)} }, formats: named})
			return
		}
		left, number := signed(named, c), 0
		for line := range bytes.Lines(head) {
			if number++; number > headEntries {
				return
			}
			start := bytes.TrimSpace(line[:min(len(line), signBytes)])
			for i, s := range left {
				if s.matches != nil && s.matches(start) {
					if left[i].matches = nil; !yield(s.guess) {
						return
					}
				}
			}
			if number > maxTitleLines || bytes.HasPrefix(start, []byte("{")) {
				continue
			}
			for _, h := range headersOf(string(line), number) {
				if !yield(guess{h.open, named, &h}) {
					return
				}
			}
		}
	}
}

type signedGuess struct {
	matches func(line []byte) bool
	guess
}

// signed returns the guesses that one line is enough to prompt, the most particular first.
func signed(named []format, c Config) (all []signedGuess) {
	add := func(matches func([]byte) bool, formats []format, open func(io.Reader) entries) {
		all = append(all, signedGuess{matches, guess{open: open, formats: formats}})
	}
	for _, f := range formats {
		var patterns []pattern
		for _, text := range f.patterns {
			patterns = append(patterns, compile(text))
		}
		if f.header != "" {
			add(f.sign.Match, []format{f}, header{names: strings.Split(f.header, ","), separator: ','}.open)
		} else if patterns != nil {
			add(f.sign.Match, []format{f}, func(in io.Reader) entries { return &patterned{lines: newLines(in), patterns: patterns} })
		}
	}
	add(func(line []byte) bool { return bytes.Contains(line, []byte("<testResults")) }, named, newSamples)
	add(jsonLine.Match, named, func(in io.Reader) entries { return &objects{lines: newLines(in)} })
	add(ltsvLine.Match, named, func(in io.Reader) entries { return &ltsv{newLines(in)} })
	add(nginxLine.Match, []format{nginx}, func(in io.Reader) entries { return &accessLog{newLines(in), c.Duration} })
	return all
}
