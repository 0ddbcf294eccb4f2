package web

import (
	"bytes"
	"net/http"
	"strings"
	"unsafe"
)

// Events finds the events in a streamed body, however it is cut into pieces. In
// server-sent events, that is the first data line of any event but a ping. In
// other bodies, it is any piece that is not all white space. The zero value reads
// those. It is not safe for concurrent use.
type Events struct {
	sse     bool
	passed  bool // the current event has been reported, or is a ping
	afterCR bool // so a line feed ends no further line
	length  uint8
	line    [len("event: keep-alive") + 1]byte // the start of the current line
}

// EventsOf returns the Events for a response with the given headers.
func EventsOf(h http.Header) Events {
	encoding := h["Content-Encoding"]
	readable := len(encoding) == 0 || encoding[0] == "identity"
	return Events{sse: readable && strings.EqualFold(mediaType(h), "text/event-stream")}
}

// MayStartEvents reports whether server-sent events can begin with c: a field's
// name, a comment, an empty line or a byte order mark.
func MayStartEvents(c byte) bool {
	switch c {
	case 'd', 'e', 'i', 'r', ':', '\r', '\n', "\uFEFF"[0]:
		return true
	}
	return false
}

// ScanString is Scan for a string.
func (e *Events) ScanString(s string) bool {
	return e.Scan(unsafe.Slice(unsafe.StringData(s), len(s))) // Scan only reads
}

// Scan takes the next piece of the body, and reports whether an event begins in it.
func (e *Events) Scan(p []byte) (found bool) {
	if !e.sse {
		for _, c := range p {
			if c != ' ' && c != '\t' && c != '\r' && c != '\n' {
				return true
			}
		}
		return false
	}
	if e.length == 0 && !e.passed && len(p) > 6 && string(p[:5]) == "data:" && string(p[len(p)-2:]) == "\n\n" {
		e.afterCR = false
		return true // whole events, as most pieces are
	}
	for len(p) > 0 {
		if c := p[0]; c == '\n' || c == '\r' {
			if c == '\r' || !e.afterCR {
				e.endLine()
			}
			e.afterCR, p = c == '\r', p[1:]
			continue
		}
		end := lineEnd(p)
		e.length += uint8(copy(e.line[e.length:], p[:end]))
		if !e.passed && e.length >= 5 && string(e.line[:5]) == "data:" {
			found, e.passed = true, true
		}
		e.afterCR, p = false, p[end:]
	}
	return found
}

func (e *Events) endLine() {
	if e.length == 0 {
		e.passed = false
	} else if e.length > 6 && string(e.line[:6]) == "event:" {
		switch string(bytes.TrimSpace(e.line[6:e.length])) {
		case "ping", "keepalive", "keep-alive", "heartbeat":
			e.passed = true
		}
	}
	e.length = 0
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

// IsStream reports whether a response's type is one that is sent event by event.
// A body of any other type may still turn out to be.
func IsStream(h http.Header) bool {
	switch strings.ToLower(mediaType(h)) {
	case "text/event-stream", "multipart/x-mixed-replace", "application/x-ndjson", "application/ndjson",
		"application/jsonl", "application/json-seq", "application/stream+json":
		return true
	}
	return false
}

func mediaType(h http.Header) string {
	values := h["Content-Type"]
	if len(values) == 0 {
		return ""
	}
	name, _, _ := strings.Cut(values[0], ";")
	return strings.TrimSpace(name)
}
