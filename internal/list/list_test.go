package list_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/list"
)

type item struct {
	id   int
	link list.Link[item]
}

func walk(from *item, next func(*list.Link[item]) *item) []int {
	ids := []int{}
	for ; from != nil; from = next(&from.link) {
		ids = append(ids, from.id)
	}
	return ids
}

func TestAListAgreesWithASlice(t *testing.T) {
	var l list.List[item]
	rng, items, want := rand.New(rand.NewPCG(1, 2)), make([]item, 5), []int{}
	for range 2000 {
		id := rng.IntN(len(items))
		if at, it := slices.Index(want, id), &items[id]; at < 0 {
			it.id, want = id, append(want, id)
			l.Push(it, &it.link)
		} else {
			want = slices.Delete(want, at, at+1)
			l.Remove(&it.link)
		}
		backwards := walk(l.Newest(), (*list.Link[item]).Older)
		slices.Reverse(backwards)
		require.Equal(t, want, backwards)
		require.Equal(t, want, walk(l.Oldest(), (*list.Link[item]).Newer))
		require.Equal(t, len(want), l.Len())
	}
}
