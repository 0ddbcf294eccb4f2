package weir

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKeyTableAgreesWithAMapAsItGrowsAndShrinks(t *testing.T) {
	for _, repeatable := range []bool{false, true} {
		random, table, want := rand.New(rand.NewPCG(1, 2)), newKeyTable(repeatable), map[string]*keyedEntry{}
		for _, adds := range []int{90, 2, 70, 0} { // percent of the steps
			for range 5000 {
				key := strconv.Itoa(random.IntN(1000))
				require.Same(t, want[key], table.find(key))
				if random.IntN(100) >= adds {
					table.deleteFunc(random.IntN(len(table.buckets)), func(e *keyedEntry) bool {
						drop := random.IntN(2) == 0
						if drop {
							delete(want, e.key)
						}
						return drop
					})
				} else if want[key] == nil {
					want[key] = &keyedEntry{key: key}
					table.add(want[key])
				}
			}
			require.Len(t, table.entries(), len(want))
			require.LessOrEqual(t, len(table.buckets), 2*len(want)+1)
		}
	}
}
