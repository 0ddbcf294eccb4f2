package aimd

import (
	"testing"

	"github.com/weir/weir/internal/testkit/ruletest"
)

func TestOneRoundAtALimitOfAHundred(t *testing.T) {
	ruletest.Run(t, map[string]ruletest.Case{
		"adds one under the tolerance":   {Rule: Algorithm{}.next, Slowdown: 1.6, Limit: 101, Cause: "room"},
		"halves on a breach":             {Rule: Algorithm{}.next, Slowdown: 1.8, Limit: 50, Cause: "latency"},
		"halves once for many overloads": {Rule: Algorithm{}.next, Slowdown: 9, Overloads: 40, Limit: 50, Cause: "overload"},
		"adds what it is told":           {Rule: Algorithm{Increase: 5, Tolerance: 3}.next, Slowdown: 2, Limit: 105, Cause: "room"},
		"backs off as it is told":        {Rule: Algorithm{Backoff: 0.9}.next, Slowdown: 1, Overloads: 1, Limit: 90, Cause: "overload"},
	})
}
