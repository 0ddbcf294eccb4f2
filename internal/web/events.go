package web

import (
	"net/http"
	"strings"
	"unsafe"
)

// Events finds the events in a streamed body, however it is cut into pieces. In
// server-sent events, those are the ones with data, apart from pings and an answer's
// empty opening. In other bodies, an event is any piece that is not all white space.
// The zero value reads those. It is not safe for concurrent use.
type Events struct{ sse *sseScanner }

// EventsOf returns the Events for a response with the given headers.
func EventsOf(h http.Header) Events {
	encoding := h["Content-Encoding"]
	readable := len(encoding) == 0 || encoding[0] == "identity"
	if readable && strings.EqualFold(mediaType(h), "text/event-stream") {
		return Events{new(sseScanner)}
	}
	return Events{}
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

// Scan takes the next piece of the body, and reports whether there is a new event in it.
func (e *Events) Scan(p []byte) bool {
	if e.sse != nil {
		return e.sse.scan(p)
	}
	for _, c := range p {
		if c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return true
		}
	}
	return false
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
