package weir_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
)

func TestOnlyTheFirstDoneCountsAcrossCopies(t *testing.T) {
	var got []weir.Outcome
	permit := weir.PermitFunc(func(o weir.Outcome) { got = append(got, o) })
	var copies sync.WaitGroup
	for range 20 {
		copies.Go(func() { permit.Done(weir.Overload) })
	}
	copies.Wait()
	permit.Done(weir.Success)
	assert.Equal(t, []weir.Outcome{weir.Overload}, got)
}

func TestTheZeroPermitCanBeEnded(t *testing.T) {
	assert.NotPanics(t, func() { weir.Permit{}.Done(weir.Success) })
}

func TestAnUnknownOutcomeOnlyFreesTheSlot(t *testing.T) {
	var got weir.Outcome
	weir.PermitFunc(func(o weir.Outcome) { got = o }).Done(200)
	assert.Equal(t, weir.Ignore, got)
}

func TestARejectionGivesItsReasonAndDelayThroughWrapping(t *testing.T) {
	err := fmt.Errorf("calling the backend: %w", weir.Reject(weir.OverRate, 1500*time.Microsecond))
	require.ErrorIs(t, err, weir.ErrRejected)
	rejection, ok := errors.AsType[*weir.Rejection](err)
	require.True(t, ok)
	assert.Equal(t, weir.OverRate, rejection.Reason())
	assert.Equal(t, 2*time.Millisecond, rejection.RetryAfter(), "rounded up, so that a retry is never early")
	assert.EqualError(t, rejection, "weir: rejected: over_rate, retry after 2ms")
}

func TestRejectionsThatShareACachePlaceKeepTheirOwnValues(t *testing.T) {
	for reason := range weir.Reason(weir.NumReasons) {
		for _, delay := range []time.Duration{0, 4096 * time.Millisecond, 341 * time.Millisecond, time.Hour} {
			rejection, _ := errors.AsType[*weir.Rejection](weir.Reject(reason, delay))
			assert.Equal(t, reason, rejection.Reason())
			assert.Equal(t, delay, rejection.RetryAfter())
		}
	}
}

func TestExtremeDelaysStayInRange(t *testing.T) {
	past, _ := errors.AsType[*weir.Rejection](weir.Reject(weir.Stale, -time.Second))
	assert.Zero(t, past.RetryAfter())
	far, _ := errors.AsType[*weir.Rejection](weir.Reject(weir.Stale, math.MaxInt64))
	assert.Greater(t, far.RetryAfter(), 100*365*24*time.Hour)
}

func TestRefusingDoesNotAllocate(t *testing.T) {
	assert.Zero(t, testing.AllocsPerRun(100, func() { _ = weir.Reject(weir.OverRate, 250*time.Millisecond) }))
}

func TestPrioritiesAreReadInAnyCaseAndTravelInAContext(t *testing.T) {
	var p weir.Priority
	require.NoError(t, p.UnmarshalText([]byte("Critical")))
	assert.Equal(t, weir.Critical, weir.PriorityFrom(weir.WithPriority(t.Context(), p)))
	assert.Equal(t, weir.Normal, weir.PriorityFrom(context.Background()))
	require.ErrorContains(t, p.UnmarshalText([]byte("urgent")), `"urgent" is not one of sheddable, normal, high, critical`)
	assert.Equal(t, "sheddable", weir.Priority(-100).String())
}
