package report

import (
	"iter"
	"sync"

	"github.com/weir/weir/sim"
)

// Runs are handed batchSize calls at a time, and may drift apart by maxLead
// batches. That makes the hand-over negligible in both time and memory.
const batchSize, maxLead = 8192, 4

// A broadcast gives one pass over recorded calls to several runs.
type broadcast struct {
	feeds   []chan []sim.Call
	stopped chan struct{}
	// stop is called as each run ends. If calls are left, that run has failed.
	stop func()
}

func newBroadcast(runs int) *broadcast {
	b := &broadcast{stopped: make(chan struct{})}
	b.stop = sync.OnceFunc(func() { close(b.stopped) })
	for range runs {
		b.feeds = append(b.feeds, make(chan []sim.Call, maxLead))
	}
	return b
}

func (b *broadcast) send(calls iter.Seq[sim.Call]) {
	// A run holds one batch and its feed maxLead, so one more is free to be filled.
	var ring [maxLead + 2][]sim.Call
	i := 0
	for call := range calls {
		if ring[i] = append(ring[i], call); len(ring[i]) == batchSize {
			if !b.hand(ring[i]) {
				break
			}
			i = (i + 1) % len(ring)
			ring[i] = ring[i][:0]
		}
	}
	b.hand(ring[i])
	for _, feed := range b.feeds {
		close(feed)
	}
}

func (b *broadcast) hand(batch []sim.Call) bool {
	for _, feed := range b.feeds {
		select {
		case feed <- batch:
		case <-b.stopped:
			return false
		}
	}
	return true
}

func (b *broadcast) receive(run int) iter.Seq[sim.Call] {
	return func(yield func(sim.Call) bool) {
		for batch := range b.feeds[run] {
			for _, call := range batch {
				if !yield(call) {
					return
				}
			}
		}
	}
}
