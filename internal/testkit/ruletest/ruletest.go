// Package ruletest checks an algorithm's rule one round at a time.
package ruletest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

// A Case is one round at a limit of 100, and what a rule should make of it.
type Case struct {
	Rule      adaptive.Rule
	Slowdown  float64
	Overloads int

	Limit float64
	Cause weir.Cause
}

// Run checks each case, under its name.
func Run(t *testing.T, cases map[string]Case) {
	t.Helper()
	for name, c := range cases {
		limit, cause := c.Rule(adaptive.Round{Limit: 100, Slowdown: c.Slowdown, Overloads: c.Overloads})
		assert.InDelta(t, c.Limit, limit, 1e-9, name)
		assert.Equal(t, c.Cause, cause, name)
	}
}
