package loss

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
)

// A row is one scenario's figures for each contender, as means over the seeds.
type row struct {
	scenario string
	// loss weighs a scenario's routes equally, so that a rare one cannot be starved unseen.
	loss, refused, wasted figures
}

// figures are by the name of a contender.
type figures map[string]float64

func loss(r row) figures    { return r.loss }
func refused(r row) figures { return r.refused }
func wasted(r row) figures  { return r.wasted }

// harm is how much more auto lost than no limiter.
func (r row) harm() float64 { return r.loss[auto.name] - r.loss[none.name] }

func (r row) harmed() bool   { return r.harm() > mostHarm }
func (r row) harmless() bool { return scenario.Harmless(r.scenario) }

// play runs each scenario against each contender on the given number of seeds, on all cores.
func play(t *testing.T, scenarios []sim.Scenario, contenders []contender, seeds uint64) []row {
	rows, share := make([]row, len(scenarios)), 1/float64(seeds)
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	var players sync.WaitGroup
	for i, s := range scenarios {
		cores <- struct{}{}
		players.Go(func() {
			defer func() { <-cores }()
			rows[i] = row{s.Name, figures{}, figures{}, figures{}}
			for _, c := range contenders {
				for j := range seeds {
					r, err := c.play(t, s, sim.Options{Seed: *seed + j})
					assert.NoError(t, err, s.Name) //nolint:testifylint // require must not be called from a goroutine
					rows[i].loss[c.name] += share * r.RouteLoss
					rows[i].refused[c.name] += share * float64(r.Rejected) / float64(max(r.Offered, 1))
					rows[i].wasted[c.name] += share * float64(r.Wasted) / float64(max(r.Work, 1))
				}
			}
		})
	}
	players.Wait()
	return rows
}

// A table has a column for each contender.
type table struct {
	contenders []contender
	lines      [][]string
}

func newTable(title string, contenders []contender) *table {
	heading := []string{title}
	for _, c := range contenders {
		heading = append(heading, c.name)
	}
	return &table{contenders, [][]string{heading}}
}

// add appends a line that sums up a figure over rows, if there are any, and returns it.
func (t *table) add(label string, rows []row, figure func(row) figures, sumUp func([]float64) float64) figures {
	if len(rows) == 0 {
		return nil
	}
	sums, line := figures{}, []string{label}
	for _, c := range t.contenders {
		var column []float64
		for _, r := range rows {
			column = append(column, figure(r)[c.name])
		}
		sums[c.name] = sumUp(column)
		line = append(line, display.Percent(sums[c.name]))
	}
	t.lines = append(t.lines, line)
	return sums
}

// addEach appends a line for the loss of each row.
func (t *table) addEach(prefix string, rows []row) {
	for _, r := range rows {
		t.add(prefix+r.scenario, []row{r}, loss, mean)
	}
}

func (t *table) print() {
	fmt.Println()
	display.Table(os.Stdout, 1, t.lines)
}

func mean(column []float64) (mean float64) {
	for _, x := range column {
		mean += x / float64(len(column))
	}
	return mean
}

func worst(column []float64) float64 { return slices.Max(column) }

// only returns the rows that keep reports true for.
func only(rows []row, keep func(row) bool) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !keep(r) })
}

// highest returns at most n rows, in falling order of a figure.
func highest(n int, rows []row, by func(row) float64) []row {
	rows = slices.SortedStableFunc(slices.Values(rows), func(a, b row) int { return cmp.Compare(by(b), by(a)) })
	return rows[:min(n, len(rows))]
}
