package sim

import (
	"fmt"
	"slices"

	"github.com/weir/weir"
)

// fewGates is as many as a tier makes at the start, and reads for every point of a
// series. Beyond that it makes a gate for its first call, and reads them only after
// a call for each, so that a run's cost follows its calls and not its fleet or keys.
const fewGates = 100

type tier struct {
	Tier
	newGate NewGate
	gates   []weir.Gate // nil until made

	offered, refused, inFlight int
	decisions                  []weir.Decision
	reading                    reading
}

// A reading is what a series shows of a tier's gates.
type reading struct {
	limit       int
	routeLimits map[string]int
	cause       weir.Cause
	changes     map[weir.Cause]uint64
	staleAt     int // calls offered
}

// makeGate makes one gate of a fleet. If it cannot, the run ends.
func (e *engine) makeGate(t *tier, i int) {
	var err error
	if t.gates[i], err = t.newGate(e); err != nil {
		t.gates[i], e.err, e.over = weir.Chain(), fmt.Errorf("sim: making a gate: %w", err), true
	}
}

// read renews the tier's reading, if it is due.
func (t *tier) read() {
	if t.offered < t.reading.staleAt {
		return
	}
	all := t.stats()
	r, gates := reading{routeLimits: map[string]int{}}, len(all)
	for i, stats := range all {
		if r.limit += stats.Limit; i == 0 {
			r.cause, r.changes = stats.Cause, stats.Changes
		}
		for _, route := range stats.Routes {
			r.routeLimits[route.Route] += route.Limit
		}
	}
	for _, g := range t.gates {
		for keyed := range weir.Find[*weir.Keyed](g) {
			for range keyed.All() {
				gates++
			}
		}
	}
	if gates > fewGates {
		r.staleAt = t.offered + gates
	}
	t.reading = r
}

// stats returns the Stats of those of the tier's gates that report them, and keeps
// the new decisions of the first.
func (t *tier) stats() (all []weir.Stats) {
	for _, g := range t.gates {
		if r, ok := g.(weir.Reporter); ok {
			all = append(all, r.Stats())
		}
	}
	if len(all) > 0 {
		fresh := all[0].Decisions
		if len(t.decisions) > 0 {
			fresh = fresh[slices.Index(fresh, t.decisions[len(t.decisions)-1])+1:]
		}
		t.decisions = append(t.decisions, fresh...)
	}
	return all
}
