package weir_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/internal/testkit/gatetest"
	"github.com/weir/weir/ratelimit"
)

func fixed(t *testing.T, limit int) *adaptive.Limiter {
	t.Helper()
	l, err := adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(limit)})
	require.NoError(t, err)
	return l
}

func acquire(t *testing.T, g weir.Gate, key string) weir.Permit {
	t.Helper()
	permit, err := g.Acquire(t.Context(), weir.Request{Key: key})
	require.NoError(t, err)
	return permit
}

func TestAChainTellsEveryGateTheOutcomeOnce(t *testing.T) {
	var a, b, c gatetest.Recorder
	chain := weir.Chain(&a, &b, &c)
	first := acquire(t, chain, "")
	first.Done(weir.Failure)
	acquire(t, chain, "") // reuses the ticket
	first.Done(weir.Success)
	for _, gate := range []*gatetest.Recorder{&a, &b, &c} {
		assert.Equal(t, []weir.Outcome{weir.Failure}, gate.Outcomes())
		assert.Equal(t, 1, gate.InFlight())
	}
}

func TestAnInnerRefusalRefundsTheOuterGates(t *testing.T) {
	bucket, err := ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 0.001, Burst: 1})
	require.NoError(t, err)
	limiter, refusal := fixed(t, 1), weir.Reject(weir.BreakerOpen, 0)
	chain := weir.Chain(bucket, limiter, gatetest.Refusing{Err: refusal})
	for range 5 {
		_, err := chain.Acquire(t.Context(), weir.Request{})
		require.Equal(t, refusal, err)
	}
	assert.Zero(t, limiter.Stats().InFlight)
	acquire(t, bucket, "")
}

type panicking struct{}

func (panicking) Acquire(context.Context, weir.Request) (weir.Permit, error) { panic("bug") }

func TestAnInnerPanicFreesTheOuterGates(t *testing.T) {
	var outer gatetest.Recorder
	assert.Panics(t, func() { _, _ = weir.Chain(&outer, panicking{}).Acquire(t.Context(), weir.Request{}) })
	assert.Equal(t, []weir.Outcome{weir.Unused}, outer.Outcomes())
}

func TestAChainCountsEachCallOnceAndReportsItsTightestLimit(t *testing.T) {
	chain := weir.Chain(fixed(t, 3), fixed(t, 2))
	for range 5 {
		_, _ = chain.Acquire(t.Context(), weir.Request{})
	}
	stats := chain.(weir.Reporter).Stats()
	assert.Equal(t, []uint64{2, 3}, []uint64{stats.Admitted, stats.Rejected})
	assert.Equal(t, []int{2, 2}, []int{stats.InFlight, stats.Limit})
}

func TestAChainTimesEachCallOnce(t *testing.T) {
	chain := weir.Chain(fixed(t, 3), fixed(t, 2))
	acquire(t, chain, "").Done(weir.Success)
	stats := chain.(weir.Reporter).Stats()
	assert.EqualValues(t, 1, stats.Latency.Count())
}

func TestAnEmptyChainAdmitsAndANilGateIsCaughtAtOnce(t *testing.T) {
	acquire(t, weir.Chain(), "").Done(weir.Success)
	assert.Panics(t, func() { weir.Chain(fixed(t, 1), nil) })
}
