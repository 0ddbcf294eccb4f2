package vegas

import (
	"testing"

	"github.com/weir/weir/internal/testkit/ruletest"
)

func TestOneRoundAtALimitOfAHundred(t *testing.T) {
	rule := Algorithm{Alpha: 2, Beta: 4}.next
	ruletest.Run(t, map[string]ruletest.Case{
		"leaps with no queue":          {Rule: rule, Slowdown: 1, Limit: 108, Cause: "room"},
		"steps up under alpha":         {Rule: rule, Slowdown: 100.0 / 97, Limit: 102, Cause: "room"},
		"holds between alpha and beta": {Rule: rule, Slowdown: 100.0 / 94, Limit: 100},
		"steps down over beta":         {Rule: rule, Slowdown: 100.0 / 91, Limit: 98, Cause: "latency"},
		"sheds half of a long queue":   {Rule: rule, Slowdown: 2, Limit: 79, Cause: "latency"},
		"halves on overload":           {Rule: rule, Slowdown: 1, Overloads: 1, Limit: 50, Cause: "overload"},
	})
}
