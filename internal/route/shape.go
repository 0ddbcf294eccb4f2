package route

import (
	"encoding/hex"
	"hash/crc32"
	"net/http"
	"strings"
)

const (
	// A shape keeps the first maxSegments segments of a path.
	maxSegments = 10
	// A segment is an identifier if it has more than maxWord bytes or maxDigits digits.
	maxWord, maxDigits = 40, 3
	// maxShape has room for all but freakish shapes, which are then built on the heap.
	maxShape = 192
)

// A folding says how much of a path a shape leaves out. Each includes those before it.
type folding uint8

const (
	foldIDs     folding = iota // numbers, tokens, addresses: whatever is not spelled like a word
	foldMembers                // an unknown word after a collection, as in /users/alice
	foldUnknown                // any unknown word
	maskUnknown                // the same, but to its checksum
)

// appendShape appends the method and the folded path. A colon ends a segment too,
// as in "/models/{id}:predict".
func appendShape(shape []byte, method, path string, f folding) []byte {
	if isProcedure(method, path) {
		return append(shape, path...)
	}
	shape = append(append(shape, knownMethod(method)...), " /"...)
	path = strings.TrimPrefix(path, "/")
	previous := ""
	for range maxSegments {
		end, word := scanSegment(path)
		segment := path[:end]
		switch {
		case end == 0:
		case word && (f == foldIDs || isEveryday(segment)):
			shape = append(shape, segment...)
		case !word || f == foldUnknown || isCollection(previous):
			shape, segment = append(shape, "{id}"...), ""
		case f == maskUnknown:
			sum := crc32.ChecksumIEEE([]byte(segment))
			shape = append(hex.AppendEncode(append(shape, "{word-"...), []byte{byte(sum >> 8), byte(sum)}), '}')
		default:
			shape = append(shape, segment...)
		}
		if end == len(path) {
			return shape
		}
		shape, previous, path = append(shape, path[end]), segment, path[end+1:]
	}
	return append(shape, "..."...)
}

// endsSegment is the oddness of a slash or a colon.
const endsSegment = 255

// oddness is how far each byte counts against a segment's being a word, which may
// have up to maxDigits in all.
var oddness = func() (of [256]uint8) {
	for i := range of {
		switch c := byte(i); {
		case c == '/', c == ':':
			of[i] = endsSegment
		case isDigit(c):
			of[i] = 1
		case !isLetter(c) && !isJoiner(c):
			of[i] = maxDigits + 1
		}
	}
	return of
}()

// scanSegment returns the length of path's first segment, and whether that is
// spelled like a word.
func scanSegment(path string) (end int, word bool) {
	odd := 0
	for ; end < len(path) && oddness[path[end]] != endsSegment; end++ {
		odd += int(oddness[path[end]])
	}
	return end, end > 0 && !isDigit(path[0]) && odd <= maxDigits && end <= maxWord
}

// knownMethod keeps a caller's inventions out of names.
func knownMethod(method string) string {
	switch method {
	case "":
		return http.MethodGet // as a client takes it
	case http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
		http.MethodHead, http.MethodOptions, http.MethodConnect, http.MethodTrace, "QUERY":
		return method
	}
	return "OTHER"
}

// isProcedure reports whether path has the form of a gRPC or Connect method,
// "/package.Service/Method". Connect may use GET.
func isProcedure(method, path string) bool {
	if method != http.MethodPost && method != http.MethodGet || len(path) > maxShape {
		return false
	}
	slash := strings.LastIndexByte(path, '/')
	if slash < 1 || slash == len(path)-1 || !isUpper(path[slash+1]) || path[0] != '/' {
		return false
	}
	service, procedure := path[1:slash], path[slash+1:]
	dot := strings.LastIndexByte(service, '.')
	return dot > 0 && dot < len(service)-1 && !isUpper(service[0]) && isUpper(service[dot+1]) &&
		(method == http.MethodPost || strings.HasSuffix(service, "Service")) &&
		isIdentifier(service) && isIdentifier(procedure)
}

// isIdentifier reports whether s could be a dotted name in a .proto file.
func isIdentifier(s string) bool {
	digits := 0
	for i := range len(s) {
		if isDigit(s[i]) {
			digits++
		} else if !isLetter(s[i]) && s[i] != '.' && s[i] != '_' {
			return false
		}
	}
	return digits <= maxDigits
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isUpper(c byte) bool  { return c-'A' < 26 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
func isJoiner(c byte) bool { return c == '-' || c == '_' || c == '.' }
