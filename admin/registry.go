// Package admin operates gates in a running program.
//
// A [Registry] holds gates by name. Each can be switched between enforcing, a
// dry run and off. The registry serves their state as JSON, takes updates to
// their settings, gives load balancers the water level and logs changes of
// state. Package promlimit exports a registry to Prometheus.
//
// A registry asks little of what it holds. Stats, from [weir.Reporter], gets it
// listed, logged and exported. The pair of methods
//
//	Config() C
//	Update(C) error
//
// for any struct C gets its settings shown and updated, under the names of C's
// fields in snake case. A keyed gate needs [NewKeyed] for that. The registry finds
// both within a [weir.Chain] or a [weir.Wrapper].
package admin

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/weir/weir"
)

// maxEntries bounds the number of metric series, whatever names are made from.
const maxEntries = 1000

// A name goes into URLs, labels and logs as it is.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$`)

// A Registry holds up to 1,000 gates and other reporters by name. A name has up
// to 128 ASCII letters, digits and any of "_.:-", and starts with a letter or
// digit. The zero Registry is empty and ready. It is safe for concurrent use.
type Registry struct {
	mu      sync.Mutex
	entries map[string]weir.Reporter

	// updating is held from reading settings to writing them back.
	updating sync.Mutex
}

// Add lists a gate under name. Send calls through the gate that it returns,
// which starts out enforcing: calls that go straight to gate ignore the mode.
func (r *Registry) Add(name string, gate weir.Gate) (*Gate, error) {
	if gate == nil {
		return nil, errors.New("admin: the gate is nil")
	}
	g := newGate(gate)
	if err := r.Watch(name, g); err != nil {
		return nil, err
	}
	return g, nil
}

// Watch lists something that has no modes, such as a cache, under name.
func (r *Registry) Watch(name string, reporter weir.Reporter) error {
	if !validName.MatchString(name) {
		return fmt.Errorf(`admin: the name %.40q must be 1 to 128 letters, digits and "_.:-", starting with a letter or digit`, name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case reporter == nil:
		return errors.New("admin: the reporter is nil")
	case r.entries[name] != nil:
		return fmt.Errorf("admin: the name %q is taken", name)
	case len(r.entries) == maxEntries:
		return fmt.Errorf("admin: a registry holds at most %d gates: put those made from input in a Keyed", maxEntries)
	case r.entries == nil:
		r.entries = map[string]weir.Reporter{}
	}
	r.entries[name] = reporter
	return nil
}

// Remove drops name from the list. The gate itself goes on working.
func (r *Registry) Remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, name)
}

// All yields what is listed at the time of the call, in order of name. What
// came through Add is a [*Gate].
func (r *Registry) All() iter.Seq2[string, weir.Reporter] {
	r.mu.Lock()
	entries := maps.Clone(r.entries)
	r.mu.Unlock()
	return func(yield func(string, weir.Reporter) bool) {
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if !yield(name, entries[name]) {
				return
			}
		}
	}
}

func (r *Registry) find(name string) (weir.Reporter, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.entries[name]; entry != nil {
		return entry, nil
	}
	return nil, fmt.Errorf("no gate is named %.128q", name)
}
