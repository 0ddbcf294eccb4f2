package cache_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/guard/cache"
)

func TestFilterKeepsAbsentKeysFromTheOrigin(t *testing.T) {
	listed, absent := 50_000, fewerUnderRace(1_000_000)
	filter, err := cache.NewFilter(t.Context(), cache.FilterConfig[int]{List: func(_ context.Context, add func(int)) error {
		for key := range listed {
			add(key)
		}
		return nil
	}})
	require.NoError(t, err)
	for key := listed; key < 2*listed; key++ {
		filter.Add(key)
	}

	run(t, config{Filter: filter}, func(f *fixture) {
		for key := 1; key <= absent; key++ {
			_ = f.err(-key)
		}
		t.Logf("%d of %d absent keys reached the origin", f.loaded(), absent)
		assert.Less(t, f.loaded(), absent/500)
		assert.Equal(t, absent-f.loaded(), f.reading("cache_filtered"))
		for key := range 2 * listed {
			if !filter.MayExist(key) {
				require.Fail(t, "refused a key that exists", "key %d", key)
			}
		}

		for key := 2 * listed; key < 2*listed+10; key++ {
			require.NoError(t, f.Invalidate(key))
			require.NoError(t, f.err(key), "Invalidate announces a new key")
		}
	})
}

func TestRebuildDropsDeletedKeysAndKeepsThoseAddedMeanwhile(t *testing.T) {
	var failure error
	list := func(add func(string)) { add("deleted") }
	filter, err := cache.NewFilter(t.Context(), cache.FilterConfig[string]{
		List: func(_ context.Context, add func(string)) error { list(add); return failure },
	})
	require.NoError(t, err)

	list, failure = func(func(string)) {}, errDown
	require.ErrorIs(t, filter.Rebuild(t.Context()), errDown)
	assert.True(t, filter.MayExist("deleted"), "a failed rebuild changes nothing")

	failure = nil
	list = func(add func(string)) {
		add("listed")
		filter.Add("meanwhile")
	}
	require.NoError(t, filter.Rebuild(t.Context()))
	assert.True(t, filter.MayExist("listed"))
	assert.True(t, filter.MayExist("meanwhile"))
	assert.False(t, filter.MayExist("deleted"))
}

func TestBadFilterSettingsAreNamed(t *testing.T) {
	_, err := cache.NewFilter(t.Context(), cache.FilterConfig[int]{})
	require.ErrorContains(t, err, "List")
	_, err = cache.NewFilter(t.Context(), cache.FilterConfig[int]{FalsePositives: 1, List: func(context.Context, func(int)) error { return nil }})
	require.ErrorContains(t, err, "FalsePositives")
}
