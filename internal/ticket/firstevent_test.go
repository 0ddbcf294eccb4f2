package ticket_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
)

// A diary is not safe for concurrent use, so the race detector checks the pool too.
type diary struct {
	entries *[]string
	end     string
}

func (d diary) FirstEvent() diary {
	*d.entries = append(*d.entries, "event")
	return diary{d.entries, "end of stream"}
}

func (d diary) End(weir.Outcome) { *d.entries = append(*d.entries, d.end) }

func TestACallHearsOfOneEventAndThenOneEnd(t *testing.T) {
	var pool ticket.FirstEventPool[diary, weir.Outcome]
	var spent weir.Permit
	for range 2000 {
		var entries []string
		permit := weir.NewPermit(pool.Issue(diary{&entries, "end"}))
		spent.Event()
		spent.Done(weir.Success)
		require.Empty(t, entries)

		var users sync.WaitGroup
		for range 2 {
			users.Go(func() { permit.Done(weir.Success) })
			users.Go(permit.Event)
		}
		users.Wait()
		require.Contains(t, [][]string{{"end"}, {"event", "end of stream"}}, entries)
		spent = permit
	}
}
