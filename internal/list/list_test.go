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
		got := []int{}
		for it := l.Oldest(); it != nil; it = it.link.Newer() {
			got = append(got, it.id)
			require.Equal(t, it.link.Newer() == nil, it == l.Newest())
		}
		require.Equal(t, want, got)
		require.Equal(t, len(want), l.Len())
	}
}
