package budget_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/guard/breaker"
	"github.com/weir/weir/guard/budget"
	"github.com/weir/weir/internal/testkit/gatetest"
)

func newBudget(t *testing.T, c budget.Config) *budget.Budget {
	b, err := budget.New(c)
	require.NoError(t, err)
	return b
}

func left(ctx context.Context) int {
	n, _ := budget.Left(ctx)
	return n
}

func TestInvalidConfigChangesNothing(t *testing.T) {
	_, err := budget.New(budget.Config{Allowance: -1})
	require.ErrorContains(t, err, "Allowance")
	b := newBudget(t, budget.Config{})
	require.Error(t, b.Update(budget.Config{Allowance: 2_000_000_000}))
	assert.Equal(t, 100, b.Config().Allowance)
}

func TestCallsSpendTheirCostAndUnusedOnesAreRefunded(t *testing.T) {
	b, ctx := newBudget(t, budget.Config{}), budget.With(t.Context(), 5)
	permit, err := b.Acquire(ctx, weir.Request{Cost: 4})
	require.NoError(t, err)
	_, err = b.Acquire(ctx, weir.Request{Cost: 2})
	assert.Equal(t, weir.Reject(weir.OverBudget, 0), err)
	assert.Equal(t, 1, left(ctx))
	permit.Done(weir.Unused)
	permit.Done(weir.Unused)
	assert.Equal(t, 5, left(ctx))

	_, err = b.Acquire(t.Context(), weir.Request{Cost: 1000})
	require.NoError(t, err, "a context with no allowance is not charged")
	stats := b.Stats()
	assert.Equal(t, []uint64{2, 1, 1}, []uint64{stats.Admitted, stats.Rejected, uint64(stats.InFlight)})
}

func TestGoroutinesShareOneAllowance(t *testing.T) {
	b, ctx := newBudget(t, budget.Config{}), budget.With(t.Context(), 30)
	var admitted atomic.Int32
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			if permit, err := b.Acquire(ctx, weir.Request{}); err == nil {
				admitted.Add(1)
				permit.Done(weir.Success)
			}
		})
	}
	callers.Wait()
	assert.Equal(t, int32(30), admitted.Load())
}

func TestTopUpPaysOnlyWhatTheAllowanceCannot(t *testing.T) {
	var quota gatetest.Recorder
	b, ctx := newBudget(t, budget.Config{TopUp: &quota}), budget.With(t.Context(), 3)
	for _, outcome := range []weir.Outcome{weir.Success, weir.Unused} {
		permit, err := b.Acquire(ctx, weir.Request{Cost: 2})
		require.NoError(t, err)
		permit.Done(outcome)
	}
	assert.Equal(t, []weir.Request{{Cost: 2}}, quota.Requests())
	quota.Await(t, weir.Unused)
	assert.Equal(t, 1, left(ctx), "the refund goes to whoever paid")

	spent := weir.Reject(weir.OverQuota, 0)
	require.NoError(t, b.Update(budget.Config{TopUp: gatetest.Refusing{Err: spent}}))
	_, err := b.Acquire(ctx, weir.Request{Cost: 2})
	assert.Equal(t, spent, err)
}

func TestTheTopUpHearsOfAStream(t *testing.T) {
	topUp, err := breaker.New(breaker.Config{MinCalls: 2, FailureShare: 0.6})
	require.NoError(t, err)
	b, ctx := newBudget(t, budget.Config{TopUp: topUp}), budget.With(t.Context(), 0)
	acquire := func() weir.Permit {
		permit, err := b.Acquire(ctx, weir.Request{})
		require.NoError(t, err)
		return permit
	}
	acquire().Event()
	acquire().Event()
	acquire().Done(weir.Failure)
	acquire().Done(weir.Failure)
	assert.Equal(t, breaker.Closed, topUp.State())
}
