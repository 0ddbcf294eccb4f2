package adaptive

import "github.com/weir/weir"

// A Rule is the simplest way to write an [Algorithm]: a pure function from one
// round to the next limit, and why.
//
// It steers within the states of [Auto], which do what every rule needs done.
// They admit everything until there is evidence of overload, choose the routes to
// hold, cut when calls hang, probe for the baseline, keep an unused limit from growing, and lift the
// limit when the overload has gone.
type Rule func(Round) (limit float64, cause weir.Cause)

// A Round is what a [Rule] is told about the calls admitted under one limit.
type Round struct {
	Limit float64
	// Slowdown is their latency over the baseline: 1 with no queue.
	Slowdown float64
	// Overloads counts those that timed out or were pushed back.
	Overloads int
}

// NewController implements [Algorithm].
func (r Rule) NewController() (Controller, error) {
	return &auto{rule: r}, nil
}
