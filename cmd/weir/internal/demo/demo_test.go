package demo_test

import (
	"context"
	"log"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/cmd/weir/internal/demo"
	"github.com/weir/weir/internal/rig"
)

func TestMain(m *testing.M) {
	if !rig.Started() {
		m.Run()
	} else if err := demo.Serve(); err != nil {
		log.Fatal(err)
	}
}

var brief = demo.Plan{Measure: 500 * time.Millisecond, Calm: 100 * time.Millisecond, Overload: 200 * time.Millisecond, Timeout: 20 * time.Second}

// How much weir helps depends on the machine's load, and is left to the benchmarks.
func TestBothServersAreMeasuredAndServe(t *testing.T) {
	for _, c := range demo.Cases {
		var steps []string
		result, err := brief.Compare(t.Context(), c, func(step string) { steps = append(steps, step) })
		require.NoError(t, err)
		assert.Len(t, steps, 3)
		assert.Less(t, result.Capacity, 2*float64(max(c.Workers, 1))/c.Service.Seconds())
		assert.InDelta(t, 1, result.Without.Share(rig.Served), 0)
		assert.Positive(t, result.With.Goodput())
		assert.GreaterOrEqual(t, result.With.P99(), c.Service/2)
	}
}

func TestAnInterruptEndsTheComparison(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := brief.Compare(ctx, demo.Cases[0], func(string) { cancel() })
	require.ErrorIs(t, err, context.Canceled)
}

func TestTheFloodHasAResultForEachRoute(t *testing.T) {
	flood, err := brief.Flood(t.Context())
	require.NoError(t, err)
	require.Len(t, flood.With, len(demo.Routes))
	for i, route := range demo.Routes {
		assert.InDelta(t, 1, flood.Without[i].Share(rig.Served), 0, route.Pattern)
		assert.GreaterOrEqual(t, flood.Without[i].P50(), route.Query, route.Pattern)
		assert.Equal(t, flood.Without[i].Answers[rig.Served], flood.With[i].Answers[rig.Served]+flood.With[i].Answers[rig.Refused], "both meet the same calls")
	}
}

func TestFiguresFromABusyMachineAreKnown(t *testing.T) {
	for _, c := range demo.Cases { // each is built for 500 calls a second
		assert.False(t, c.Starved(demo.Comparison{Capacity: 400}), c.Name)
		assert.True(t, c.Starved(demo.Comparison{Capacity: 100}), c.Name)
	}
	lookups := rig.Result{Answers: [...]int{rig.Served: 100, rig.Lost: 0}}
	assert.False(t, demo.Flood{Without: []rig.Result{lookups}}.Starved())
	lookups.Answers[rig.Lost] = 50
	assert.True(t, demo.Flood{Without: []rig.Result{lookups}}.Starved())
}
