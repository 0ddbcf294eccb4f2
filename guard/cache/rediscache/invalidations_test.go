package rediscache

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInvalidationsAreBoundedAndNeverSeemEarlier(t *testing.T) {
	var v invalidations
	const keys = 3*rememberedKeys + 1
	for i := range keys {
		v.add(strconv.Itoa(i), int64(i))
		if i == 2*rememberedKeys-1 {
			require.Zero(t, v.latest("another"))
		}
	}
	require.LessOrEqual(t, len(v.older.at)+len(v.newer.at), 2*rememberedKeys)
	for i := 0; i < keys; i += 1000 {
		require.EqualValues(t, max(i, 2*rememberedKeys-1), v.latest(strconv.Itoa(i)))
	}
}
