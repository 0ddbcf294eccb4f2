package tune

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/internal/display"
	"github.com/weir/weir/sim"
)

const (
	// maxRecorded calls take about 130 MB, and some minutes to search.
	maxRecorded = 2_000_000
	// A copy shuffles calls within runs of shuffled, too short to move a change of mix.
	shuffled = 32
)

// Collect reads calls for [Config.Calls]. A search plays them many times, so it
// must hold them, and takes at most two million.
func Collect(calls iter.Seq[sim.Call]) ([]sim.Call, error) {
	var all []sim.Call
	for call := range calls {
		if len(all) == maxRecorded {
			return nil, fmt.Errorf("tune: the recording is over the limit of %s calls: keep its busiest part", display.Count(maxRecorded))
		}
		all = append(all, call)
	}
	return all, nil
}

func (s *search) options(seed uint64) sim.Options {
	o := sim.Options{Seed: seed}
	if s.checking && s.Calls != nil {
		o.Calls = slices.Values(s.Calls)
	} else if s.Calls != nil {
		o.Calls = shuffle(s.Calls, seed)
	}
	return o
}

// shuffle keeps the times of arrival, and changes which of the calls near each
// arrives then. The load is the same, but no settings can win by the luck of its order.
func shuffle(calls []sim.Call, seed uint64) iter.Seq[sim.Call] {
	return func(yield func(sim.Call) bool) {
		rng := rand.New(rand.NewPCG(seed, 0))
		for run := range slices.Chunk(calls, shuffled) {
			for i, j := range rng.Perm(len(run)) {
				call := run[j]
				if call.At = run[i].At; !yield(call) {
					return
				}
			}
		}
	}
}
