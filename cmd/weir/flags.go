package main

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir/weir/internal/config/spelling"
)

// A duration is a flag that is spelled as in a file. A bare unit is one of that unit.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	if len(text) > 0 && text[0] >= 'A' {
		text = append([]byte("1"), text...)
	}
	parsed, err := spelling.ParseDuration(string(text))
	if *d = duration(parsed); err == nil && parsed <= 0 {
		return errors.New("must be more than zero")
	}
	return err
}

// outOfRange matches a package's complaint about a field of its Config.
var outOfRange = regexp.MustCompile(`\b([A-Z]\w*)( is \S+, and must be from .*)$`)

// blameFlag rewords an error about a field, such as MaxRate, for the flag that set it.
func blameFlag(err error, flags []*kong.Flag) (text string, ok bool) {
	parts := outOfRange.FindStringSubmatch(err.Error())
	for _, flag := range flags {
		if parts != nil && strings.EqualFold(strings.ReplaceAll(flag.Name, "-", ""), parts[1]) {
			return "--" + flag.Name + parts[2], true
		}
	}
	return "", false
}
