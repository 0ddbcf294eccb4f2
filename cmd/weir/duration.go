package main

import (
	"errors"
	"time"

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
