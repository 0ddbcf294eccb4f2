package tune_test

import (
	"fmt"
	"log"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit"
	"github.com/weir/weir/sim"
	"github.com/weir/weir/sim/scenario"
	"github.com/weir/weir/sim/tune"
)

const service = "version: 1\ntimeout: 2s\nworkers: 8\nservice: {mean: 20ms, sigma: 0.1}\n"

func search(t *testing.T, text string, c tune.Config) tune.Result {
	t.Helper()
	f, err := scenario.Parse([]byte(service + text))
	require.NoError(t, err)
	c.Candidates = 24
	r, err := tune.Search(f, c)
	require.NoError(t, err)
	return r
}

func TestNothingBeatsTheDefaultOnAHealthyService(t *testing.T) {
	var runs, total atomic.Int64
	r := search(t, "phases: {for: 5s, rate: 100/s}", tune.Config{Progress: func(n int) { runs.Add(1); total.Store(int64(n)) }})
	assert.False(t, r.Better)
	assert.Equal(t, adaptive.Config{}, r.Default.Config)
	assert.Equal(t, total.Load(), runs.Load())
}

func TestARecordingReplacesTheScenariosTraffic(t *testing.T) {
	testkit.LongSimulation(t)
	var calls []sim.Call
	for i := range 2000 { // bunches of 16, which only a queue gets through 8 slots
		calls = append(calls, sim.Call{At: time.Duration(i/16) * 100 * time.Millisecond, Work: time.Duration(15+i%10) * time.Millisecond})
	}
	r := search(t, "gates: {adaptive: {max_limit: 8}}\nphases: {for: 1s, rate: 1/s}", tune.Config{P99: 200 * time.Millisecond, Calls: calls})
	assert.True(t, r.Better)
	assert.Positive(t, r.Best.Config.Queue.MaxWait)
}

func TestAnEndlessRecordingIsRefused(t *testing.T) {
	testkit.LongSimulation(t)
	_, err := tune.Collect(func(yield func(sim.Call) bool) {
		for more := true; more; {
			more = yield(sim.Call{})
		}
	})
	assert.ErrorContains(t, err, "limit of 2,000,000 calls")
}

func TestAQueueIsFoundWhereWaitingWouldSaveCalls(t *testing.T) {
	testkit.LongSimulation(t)
	const text = "gates: {adaptive: {max_limit: 8}}\nphases: {for: 3s, rate: 360/s}"
	r := search(t, text, tune.Config{P99: 200 * time.Millisecond})
	assert.True(t, r.Better)
	assert.True(t, r.Best.Met)
	assert.Greater(t, r.Best.Goodput, r.Default.Goodput+0.05)
	assert.Positive(t, r.Best.Config.Queue.MaxWait)
	assert.Equal(t, 8, r.Best.Config.MaxLimit, "the scenario's own settings stay")
	assert.Equal(t, r, search(t, text, tune.Config{P99: 200 * time.Millisecond}))
}

func TestAnImpossibleP99IsNotMet(t *testing.T) {
	r := search(t, "phases: {for: 3s, rate: 100/s}", tune.Config{P99: time.Millisecond})
	assert.False(t, r.Best.Met)
	assert.False(t, r.Default.Met)
}

func TestWhatCannotBeSearchedIsAnError(t *testing.T) {
	f, err := scenario.Parse([]byte(service + "gates: []\nphases: {for: 1s, rate: 1}"))
	require.NoError(t, err)
	_, err = tune.Search(f, tune.Config{})
	require.ErrorContains(t, err, "no adaptive gate")
	_, err = tune.Search(f, tune.Config{Candidates: 3})
	require.ErrorContains(t, err, "Candidates is 3")

	f, err = scenario.Parse([]byte(service + "phases: {for: 1d, rate: 1k}"))
	require.NoError(t, err)
	_, err = tune.Search(f, tune.Config{})
	require.ErrorContains(t, err, "the limit is 3e+09")
}

func ExampleSearch() {
	file, err := scenario.Parse([]byte("{version: 1, timeout: 1s, workers: 8, service: 20ms, phases: {for: 2s, rate: 100/s}}"))
	if err != nil {
		log.Fatal(err)
	}
	result, err := tune.Search(file, tune.Config{P99: 100 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("worth changing:", result.Better)
	// Output: worth changing: false
}

func TestATotalOutageCannotBeTuned(t *testing.T) {
	f, err := scenario.Parse([]byte("version: 1\ntimeout: 1s\nworkers: 1\nservice: 1ms\nphases: [{for: 1s, rate: 10, stalled: true}]"))
	require.NoError(t, err)
	_, err = tune.Search(f, tune.Config{})
	assert.ErrorContains(t, err, "could be served")
}
