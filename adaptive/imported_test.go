package adaptive_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
)

type importedSample struct {
	rtt      time.Duration
	inFlight int
	dropped  bool
}

// halvingEstimator notes its samples, halves on a drop and otherwise adds one.
type halvingEstimator struct {
	limit   int
	samples []importedSample
	ended   time.Time
}

func (e *halvingEstimator) EstimatedLimit() int { return e.limit }

func (e *halvingEstimator) OnSample(startTime, rtt int64, inFlight int, didDrop bool) {
	e.samples, e.ended = append(e.samples, importedSample{time.Duration(rtt), inFlight, didDrop}), time.Unix(0, startTime+rtt)
	if e.limit++; didDrop {
		e.limit /= 2
	}
}

// start returns a limiter that runs e, and a function that makes calls together.
func (e *halvingEstimator) start(t *testing.T, a adaptive.Imported) (*adaptive.Limiter, func(time.Duration, ...weir.Outcome)) {
	a.New = func() adaptive.Estimator { return e }
	l, err := adaptive.New(adaptive.Config{Algorithm: &a})
	require.NoError(t, err)
	return l, func(took time.Duration, outcomes ...weir.Outcome) {
		for _, o := range outcomes {
			permit, err := l.Acquire(t.Context(), weir.Request{})
			require.NoError(t, err)
			defer permit.Done(o)
		}
		time.Sleep(took)
	}
}

func TestImportedEstimatorGetsOneSampleForEachWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &halvingEstimator{limit: 10}
		l, call := e.start(t, adaptive.Imported{WindowSize: 3})
		assert.Equal(t, 10, l.Stats().Limit)

		call(30*ms, weir.Success, weir.Success, weir.Success)
		call(ms, weir.Failure, weir.Ignore)
		call(time.Microsecond, weir.Success)
		assert.Empty(t, e.samples, "too few successes count so far")
		call(20*ms, weir.Success)
		assert.Equal(t, []importedSample{{20 * ms, 3, false}}, e.samples)
		assert.Equal(t, 11, l.Stats().Limit)

		call(900*ms, weir.Overload, weir.Success, weir.Success, weir.Success, weir.Success)
		assert.Len(t, e.samples, 1, "the second is not over")
		call(200*ms, weir.Success)
		assert.Equal(t, importedSample{200 * ms, 5, true}, e.samples[1])
		assert.Equal(t, 6, l.Stats().Limit)
		assert.Equal(t, adaptive.CauseOverload, l.Stats().Cause)
	})
}

func TestImportedEstimatorCanHearOfEachCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &halvingEstimator{limit: 2}
		l, call := e.start(t, adaptive.Imported{EachCall: true})
		call(time.Second, weir.Overload, weir.Success)
		assert.Equal(t, []importedSample{{time.Second, 2, false}, {time.Second, 1, true}}, e.samples)
		assert.WithinDuration(t, time.Now(), e.ended, 0)

		e.limit = 7 // as a settable limit is set
		for range 50 {
			call(time.Second, weir.Ignore)
		}
		assert.Equal(t, 7, l.Stats().Limit)
	})
}

func TestImportedEstimatorSurvivesAnUpdateOfOtherSettings(t *testing.T) {
	made := 0
	l, err := adaptive.New(adaptive.Config{Algorithm: &adaptive.Imported{New: func() adaptive.Estimator {
		made++
		return &halvingEstimator{limit: 9}
	}}})
	require.NoError(t, err)
	c := l.Config()
	c.MaxLimit = 5
	require.NoError(t, l.Update(c))
	assert.Equal(t, 1, made)
	assert.Equal(t, 5, l.Stats().Limit)
}

func TestImportedSettingsAreChecked(t *testing.T) {
	none := func() adaptive.Estimator { return nil }
	for want, a := range map[string]*adaptive.Imported{
		"New is nil": {}, "returned nil": {New: none}, "Window is": {New: none, Window: -1}, "WindowSize is": {New: none, WindowSize: -1},
	} {
		_, err := adaptive.New(adaptive.Config{Algorithm: a})
		assert.ErrorContains(t, err, want)
	}
}

func TestImportedEstimatorHearsNothingOfALateCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &halvingEstimator{limit: 10}
		l, call := e.start(t, adaptive.Imported{EachCall: true})
		for range 199 {
			call(10*ms, weir.Success)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		permit, err := l.Acquire(ctx, weir.Request{})
		require.NoError(t, err)
		<-ctx.Done()
		permit.Done(weir.Ignore)
		assert.Len(t, e.samples, 199)
		assert.Equal(t, 10+199, l.Stats().Limit)
	})
}
