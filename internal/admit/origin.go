package admit

import (
	"hash/maphash"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir"
)

// The headers that tie calls to a user's request. gRPC spells them in lower case.
const (
	// OriginHeader goes to a trusted server with each nested call, and holds its
	// origin in hexadecimal.
	OriginHeader = "Weir-Origin"
	// OverloadHeader goes back to a trusted caller, with the value "1", when its
	// call failed because of overload further down. In gRPC it is a trailer.
	OverloadHeader = "Weir-Overload"
	// TraceHeader and RequestIDHeader stand in for OriginHeader when the caller is not weir.
	TraceHeader     = "Traceparent"
	RequestIDHeader = "X-Request-Id"
)

// borrowedFor is how long a trace or request id stands for one origin. That spans
// the calls of most requests, and is too short for a lucky id to be worth keeping.
const borrowedFor = 2 * time.Second

// secret keeps an outside caller, whose id a trusted proxy may pass on, from
// working out an id with a favoured origin.
var secret = maphash.MakeSeed()

// BelieveOrigin sets r's Origin and Nested from the headers of c, a trusted
// caller's call. A value that is absent or makes no sense changes nothing.
func BelieveOrigin[C any](r *weir.Request, c C, header func(C, string) string) {
	if text := header(c, OriginHeader); text != "" {
		if origin, err := strconv.ParseUint(text, 16, 64); err == nil && origin != 0 {
			r.Origin, r.Nested = origin, true
			return
		}
	}
	id := traceID(header(c, TraceHeader))
	if id == "" {
		id = header(c, RequestIDHeader)
	}
	if id != "" {
		period := uint64(time.Now().UnixNano() / int64(borrowedFor))
		r.Origin = max(maphash.Comparable(secret, [2]uint64{maphash.String(secret, id), period}), 1)
	}
}

// traceID returns the second field of a W3C traceparent, or "" if it has no valid one.
func traceID(traceparent string) string {
	const start, end = len("00-"), len("00-") + 32
	if len(traceparent) <= end || traceparent[start-1] != '-' || traceparent[end] != '-' {
		return ""
	}
	if id := traceparent[start:end]; strings.Trim(id, "0") != "" {
		return id
	}
	return ""
}

// OriginFor returns the value of [OriginHeader] for c, an outgoing call that r
// describes. It is empty if the header must not be sent.
func (p *Policy[C]) OriginFor(c C, r *weir.Request) string {
	if !r.Nested || r.Origin == 0 || !p.trusts(c) {
		return ""
	}
	return strconv.FormatUint(r.Origin, 16)
}
