package weir_test

import (
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/adaptive"
	"github.com/weir/weir/ratelimit"
)

func keyed(t *testing.T, maxKeys int, newGate func(string) (weir.Gate, error)) *weir.Keyed {
	t.Helper()
	k, err := weir.NewKeyed(weir.KeyedConfig{New: newGate, MaxKeys: maxKeys})
	require.NoError(t, err)
	return k
}

func oneAtATime(string) (weir.Gate, error) {
	return adaptive.New(adaptive.Config{Algorithm: adaptive.Fixed(1)})
}

func requireRefused(t *testing.T, g weir.Gate, key string, want weir.Reason) {
	t.Helper()
	_, err := g.Acquire(t.Context(), weir.Request{Key: key})
	rejection, ok := errors.AsType[*weir.Rejection](err)
	require.True(t, ok, "got %v", err)
	require.Equal(t, want, rejection.Reason())
}

func TestEachKeyHasItsOwnGate(t *testing.T) {
	k := keyed(t, 0, oneAtATime)
	acquire(t, k, "a")
	requireRefused(t, k, "a", weir.AtLimit)
	acquire(t, k, "b")
}

func TestEndlessKeysStayBoundedAndTotalsNeverFall(t *testing.T) {
	k := keyed(t, 50, oneAtATime)
	for i := range 5000 {
		acquire(t, k, strconv.Itoa(i)).Done(weir.Success)
	}
	assert.LessOrEqual(t, len(maps.Collect(k.All())), 50)
	assert.EqualValues(t, 5000, k.Stats().Admitted)
}

func TestByDefaultIdleGatesAreFewerThanBusyOnesMayBe(t *testing.T) {
	k := keyed(t, 0, func(string) (weir.Gate, error) { return weir.Chain(), nil })
	for i := range 50_000 {
		acquire(t, k, strconv.Itoa(i)).Done(weir.Success)
	}
	assert.Less(t, len(maps.Collect(k.All())), 12_000)
	for i := range 50_000 {
		acquire(t, k, strconv.Itoa(i))
	}
}

func TestAGateWithAPermitOutIsNeverDropped(t *testing.T) {
	k := keyed(t, 2, oneAtATime)
	acquire(t, k, "a")
	b := acquire(t, k, "b")
	requireRefused(t, k, "c", weir.KeyLimit)
	b.Done(weir.Success)
	acquire(t, k, "c")
	requireRefused(t, k, "a", weir.AtLimit)
}

func TestOtherKeysCannotRefillAnEmptyBucket(t *testing.T) {
	k := keyed(t, 4, func(string) (weir.Gate, error) {
		return ratelimit.NewTokenBucket(ratelimit.TokenBucketConfig{Rate: 0.001, Burst: 1})
	})
	acquire(t, k, "spent").Done(weir.Success)
	for i := range 100 {
		acquire(t, k, strconv.Itoa(i)).Done(weir.Unused)
	}
	requireRefused(t, k, "spent", weir.OverRate)
}

func TestUnusedKeysGoAwayWhileAnotherIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := keyed(t, 0, oneAtATime)
		for i := range 100 {
			acquire(t, k, strconv.Itoa(i)).Done(weir.Success)
		}
		for range 10_000 {
			time.Sleep(100 * time.Millisecond)
			acquire(t, k, "busy").Done(weir.Success)
		}
		assert.Len(t, maps.Collect(k.All()), 1)
	})
}

func TestConcurrentEvictionNeverGivesAKeyTwoGates(t *testing.T) {
	k := keyed(t, 3, oneAtATime)
	var holders [8]sync.Mutex
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			for i := range 2000 {
				key := (i*7 + caller) % len(holders)
				if permit, err := k.Acquire(t.Context(), weir.Request{Key: strconv.Itoa(key)}); err == nil {
					if assert.True(t, holders[key].TryLock(), "two calls hold a limit of one") {
						holders[key].Unlock()
					}
					permit.Done(weir.Success)
				}
			}
		})
	}
	callers.Wait()
	stats := k.Stats()
	assert.EqualValues(t, 8*2000, stats.Admitted+stats.Rejected)
	assert.Zero(t, stats.InFlight)
}

func TestBadKeysAndSettingsAreNamed(t *testing.T) {
	requireRefused(t, keyed(t, 0, oneAtATime), strings.Repeat("k", 1025), weir.KeyLimit)

	broken := keyed(t, 0, func(string) (weir.Gate, error) { return nil, errors.New("no such plan") })
	_, err := broken.Acquire(t.Context(), weir.Request{Key: "acme"})
	require.EqualError(t, err, `weir: making the gate for key "acme": no such plan`)

	_, err = weir.NewKeyed(weir.KeyedConfig{})
	require.ErrorContains(t, err, "New")
	_, err = weir.NewKeyed(weir.KeyedConfig{New: oneAtATime, MaxKeys: -1})
	require.ErrorContains(t, err, "MaxKeys")
}
