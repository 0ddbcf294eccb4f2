package report_test

import (
	"fmt"
	"log"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/report"
	"github.com/weir/weir/sim/scenario"
)

// myLimit has the two methods of an algorithm from go-concurrency-limits.
type myLimit struct{ limit int }

func newMyLimit() *myLimit { return &myLimit{20} }

func (l *myLimit) EstimatedLimit() int { return l.limit }

func (l *myLimit) OnSample(_, _ int64, inFlight int, didDrop bool) {
	if didDrop {
		l.limit = max(l.limit*9/10, 1)
	} else if inFlight >= l.limit {
		l.limit++
	}
}

func ExampleCompare() {
	file, err := scenario.Builtin("slow-calls")
	if err != nil {
		log.Fatal(err)
	}
	mine := &adaptive.Imported{New: func() adaptive.Estimator { return newMyLimit() }}
	r, err := report.Compare(file, sim.Options{Seed: 1}, report.Contender{Name: "mine", Limiter: scenario.With(mine)})
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range r.Rows { // or r.WriteText(os.Stdout), or r.WriteHTML
		fmt.Println(row.Name)
	}
	// Output:
	// no limiter
	// auto
	// aimd
	// gradient
	// vegas
	// mine
	// oracle
}
