package gradient

import (
	"testing"

	"github.com/weir/weir/internal/testkit/ruletest"
)

func TestOneRoundAtALimitOfAHundred(t *testing.T) {
	ruletest.Run(t, map[string]ruletest.Case{
		"grows by the root with no queue": {Rule: Algorithm{Smoothing: 1}.next, Slowdown: 1, Limit: 110, Cause: "room"},
		"cuts in proportion":              {Rule: Algorithm{Tolerance: 1, Smoothing: 1}.next, Slowdown: 1.25, Limit: 90, Cause: "latency"},
		"cuts by at most half":            {Rule: Algorithm{Smoothing: 1}.next, Slowdown: 50, Limit: 60, Cause: "latency"},
		"smooths a cut for overload":      {Rule: Algorithm{}.next, Slowdown: 1, Overloads: 1, Limit: 76, Cause: "overload"},
	})
}
