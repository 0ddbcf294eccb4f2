package proxy

import (
	"net/url"
	"regexp"
	"strings"
)

// A reading covers every way that an upstream may read a path. Servers differ on
// letter case, escapes, backslashes, ";" parameters, empty segments and dots, and
// some take "//a/b" for the path /b on host a. So a reading does not try each
// server's way. It keeps what all agree on, and what any might see.
type reading struct {
	// sure is the start of the path that no ".." can take back, as it is sent.
	sure string
	// settled is sure, folded. It is set with names.
	settled string
	// folded is the path as the most lenient server reads it, but for "..".
	folded string
	// names is set if servers differ on which segments count. What follows sure may
	// then be any of these, in any order.
	names map[string]bool
	// climbs says that there is a "..", and escapes that it may pass the root.
	climbs, escapes bool
}

// segmentEnds are where some server stops reading a segment's name.
const segmentEnds = ";?#\x00"

// readPath reads a path in the escaped form that the upstream will get.
func readPath(escaped string) reading {
	r := reading{sure: escaped}
	var folded []string
	var ends []int // of the leading segments that are one name to every server
	var ups, at int
	plain, tangled := true, false
	for segment := range strings.SplitSeq(strings.TrimPrefix(escaped, "/"), "/") {
		decoded := unescape(unescape(segment)) // a server may stand behind another that decodes
		pieces := strings.Split(strings.ReplaceAll(decoded, `\`, "/"), "/")
		for _, piece := range pieces {
			switch name := foldName(piece); name {
			case "", ".":
				plain, tangled = false, tangled || len(folded) == 0 && escaped != "/" // what follows may be a host
			case "..":
				plain, ups = false, ups+1
			default:
				folded = append(folded, name)
			}
		}
		if len(pieces) > 1 { // a parameter may swallow what follows an escaped slash
			plain, tangled = false, tangled || strings.ContainsAny(decoded, segmentEnds)
		}
		if at += len("/") + len(segment); plain {
			ends = append(ends, min(at, len(escaped)))
		}
	}
	if len(folded) > 0 {
		r.folded = "/" + strings.Join(folded, "/")
	}
	if r.climbs, r.escapes = ups > 0, ups > len(ends); r.climbs || tangled {
		if r.sure = ""; ups < len(ends) {
			kept := len(ends) - ups
			r.sure, r.settled = escaped[:ends[kept-1]], "/"+strings.Join(folded[:kept], "/")
		}
		r.names = map[string]bool{}
		for _, name := range folded {
			r.names[name] = true
		}
	}
	return r
}

var escapeForm = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// unescape decodes the escapes that are valid, as lenient servers do.
func unescape(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil {
		return decoded
	}
	return escapeForm.ReplaceAllStringFunc(text, unescape)
}

// foldName drops all from a segment that some server disregards.
func foldName(name string) string {
	if end := strings.IndexAny(name, segmentEnds); end >= 0 {
		name = name[:end]
	}
	if name = strings.TrimSpace(name); name == "." || name == ".." {
		return name
	}
	return strings.ToLower(strings.ToUpper(strings.TrimRight(name, ". ")))
}

// A prefix is a route's path.
type prefix struct{ escaped, folded string }

// surelyUnder reports whether every server reads the path as prefix or under it.
func (r *reading) surelyUnder(prefix prefix) bool { return under(r.sure, prefix.escaped) }

// perhapsUnder reports whether any server might.
func (r *reading) perhapsUnder(prefix prefix) bool {
	if r.names == nil {
		return under(r.folded, prefix.folded)
	}
	for name := range strings.SplitSeq(prefix.folded, "/") {
		if name != "" && !r.names[name] {
			return false
		}
	}
	return under(r.settled, prefix.folded) || under(prefix.folded, r.settled)
}

func under(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/' || prefix == "")
}
