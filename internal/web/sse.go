package web

import (
	"bytes"
	"encoding/json"
	"slices"
)

const (
	// longestOpening is room for the data of an empty chunk. Once a stream has begun,
	// only the names of its events matter, and longestName is room for those.
	longestOpening, longestName = 1024, 64

	dataField = "data:"
)

// An sseScanner finds the server-sent events that carry part of an answer. A server
// may send the others before it starts work, and timing those would hide its queue.
type sseScanner struct {
	begun   bool   // there has been an event
	passed  bool   // the current event has been reported, or does not count
	afterCR bool   // so a line feed ends no further line
	line    []byte // the start of the current line
}

func (s *sseScanner) scan(p []byte) (found bool) {
	if s.begun && len(s.line) == 0 && !s.passed && isData(p) && string(p[len(p)-2:]) == "\n\n" {
		s.afterCR = false
		return true // whole events, as most pieces are
	}
	for len(p) > 0 {
		if c := p[0]; c == '\n' || c == '\r' {
			if c == '\r' || !s.afterCR {
				found = s.endLine() || found
			}
			s.afterCR, p = c == '\r', p[1:]
			continue
		}
		end, room := lineEnd(p), longestOpening
		if s.begun {
			room = longestName
		}
		s.line = append(s.line, p[:min(end, room-len(s.line))]...)
		if s.begun && !s.passed && isData(s.line) {
			found, s.passed = true, true
		}
		s.afterCR, p = false, p[end:]
	}
	return found
}

// endLine reports whether the line makes the stream's first event, which has to be
// read to its end.
func (s *sseScanner) endLine() (first bool) {
	line := s.line
	s.line = s.line[:0]
	switch name, named := bytes.CutPrefix(line, []byte("event:")); {
	case len(line) == 0:
		s.passed = false
	case s.passed:
	case named:
		s.passed = carriesNothing(bytes.TrimSpace(name))
	case isData(line):
		s.passed, s.begun = true, !isEmptyChunk(line[len(dataField):])
		return s.begun
	}
	return false
}

func isData(line []byte) bool { return bytes.HasPrefix(line, []byte(dataField)) }

// carriesNothing knows the names of pings, and of the events that open an answer.
func carriesNothing(name []byte) bool {
	switch string(name) {
	case "ping", "keepalive", "keep-alive", "heartbeat",
		"message_start", "content_block_start", // Anthropic's Messages API
		"response.created", "response.queued", "response.in_progress", // OpenAI's Responses API
		"response.output_item.added", "response.content_part.added":
		return true
	}
	return false
}

// isEmptyChunk reports whether data is a chunk of an OpenAI chat completion that
// gives at most the speaker's role.
func isEmptyChunk(data []byte) bool {
	if !bytes.Contains(data, []byte(`"choices"`)) {
		return false
	}
	var chunk struct {
		Choices []struct{ Delta map[string]json.RawMessage }
	}
	if json.Unmarshal(data, &chunk) != nil || chunk.Choices == nil {
		return false
	}
	for _, choice := range chunk.Choices {
		if choice.Delta == nil {
			return false
		}
		for field, value := range choice.Delta {
			if field != "role" && !slices.Contains([]string{`""`, "null", "[]"}, string(value)) {
				return false
			}
		}
	}
	return true
}

// lineEnd returns the index of p's first line feed or carriage return, or its length.
func lineEnd(p []byte) int {
	if i := bytes.IndexByte(p, '\n'); i >= 0 {
		p = p[:i]
	}
	if i := bytes.IndexByte(p, '\r'); i >= 0 {
		return i
	}
	return len(p)
}
