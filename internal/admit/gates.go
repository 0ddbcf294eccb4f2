package admit

import (
	"context"
	"time"

	"github.com/weir/weir"
)

// A mode is an admin.Gate, whose package middleware does not import.
type mode interface{ Enforcing() context.Context }

// modeOf returns the mode that is in charge of all of gate, or nil.
func modeOf(gate weir.Gate) mode {
	switch gate := gate.(type) {
	case mode:
		return gate
	case weir.Wrapper:
		return modeOf(gate.Unwrap())
	}
	return nil
}

// A limiter is a concurrency limiter, whose package it does not import either.
type limiter interface{ MaxWait() time.Duration }

// maxWait is the longest that any limiter in gate lets a call with that key wait.
func maxWait(gate weir.Gate, key string) (longest time.Duration) {
	for part := range weir.Parts(gate) {
		switch part := part.(type) {
		case limiter:
			longest = max(longest, part.MaxWait())
		case *weir.Keyed:
			inner := weir.Chain()
			for k, g := range part.All() { // a key that has no gate yet goes by another's
				if inner = g; k == key {
					break
				}
			}
			longest = max(longest, maxWait(inner, key))
		}
	}
	return longest
}

// keepsHostsApart reports whether gate is keyed, and has no limiter that all keys share.
func keepsHostsApart(gate weir.Gate) (keyed bool) {
	for part := range weir.Parts(gate) {
		switch part.(type) {
		case limiter:
			return false
		case *weir.Keyed:
			keyed = true
		}
	}
	return keyed
}
