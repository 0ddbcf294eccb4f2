package route

import (
	_ "embed"
	"slices"
	"strings"
	"sync"
)

// maxParts bounds the words of one segment, as in "streamGenerateContent". More
// could be a title or a passphrase.
const maxParts = 3

// wordList holds words that are common in APIs, and are not common as people's names.
//
//go:embed words.txt
var wordList string

var everyday = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsSeq(wordList) {
		words[word], words[word+"s"] = true, true
		if stem, ok := strings.CutSuffix(word, "y"); ok {
			words[stem+"ies"] = true
		} else if strings.ContainsAny(word[len(word)-1:], "hsx") {
			words[word+"es"] = true
		}
	}
	return words
})

// isEveryday reports whether a segment that is spelled like a word is a version, or
// is made of everyday words, joined by punctuation or capitals.
func isEveryday(segment string) bool {
	if isVersion(segment) {
		return true
	}
	var buf [maxWord]byte
	part, parts := buf[:0], 0
	for i := range len(segment) {
		c := segment[i]
		if isJoiner(c) {
			continue
		}
		if isUpper(c) {
			c += 'a' - 'A'
		}
		part = append(part, c)
		if i == len(segment)-1 || isJoiner(segment[i+1]) || isUpper(segment[i+1]) && !isUpper(segment[i]) {
			if parts++; parts > maxParts || !everyday()[string(part)] {
				return false
			}
			part = part[:0]
		}
	}
	return parts > 0
}

// isVersion knows "v2", "v1.1" and "v1beta1".
func isVersion(segment string) bool {
	if len(segment) < 2 || segment[0] != 'v' || !isDigit(segment[1]) {
		return false
	}
	stage := strings.Trim(segment[1:], "0123456789.")
	return stage == "" || stage == "alpha" || stage == "beta"
}

// holders are the words, besides plurals, that are usually followed by a value.
var holders = []string{
	"account", "author", "blog", "bucket", "category", "channel", "confirm", "customer", "download", "file",
	"group", "invite", "item", "key", "member", "org", "people", "post", "product", "profile", "project", "repo",
	"reset", "session", "share", "static", "tag", "team", "tenant", "token", "u", "unsubscribe", "user", "verify", "wiki",
}

// isCollection reports whether the segment after this one is likely to pick one
// of many things.
func isCollection(segment string) bool {
	if stem, ok := strings.CutSuffix(segment, "s"); ok && len(stem) > 2 {
		return !strings.ContainsAny(stem[len(stem)-1:], "isu") // "analysis", "access", "status"
	}
	return slices.Contains(holders, segment)
}
