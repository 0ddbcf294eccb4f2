package admin

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
	"github.com/weir/weir/internal/tunable"
)

// parts yields those of an entry's [weir.Parts] that report, or else the entry.
func parts(entry weir.Reporter) iter.Seq[weir.Reporter] {
	return func(yield func(weir.Reporter) bool) {
		found := false
		if gate, ok := entry.(weir.Gate); ok {
			for part := range weir.Parts(gate) {
				if reporter, ok := part.(weir.Reporter); ok {
					if found = true; !yield(reporter) {
						return
					}
				}
			}
		}
		if !found {
			yield(entry)
		}
	}
}

// keyed is a [weir.Keyed] or a [Keyed].
type keyed interface {
	All() iter.Seq2[string, weir.Gate]
}

// Keys yields each key within a registry's entry, with its gate. If the entry
// chains several keyed gates, a key's gate is the chain of its gates in each.
func Keys(entry weir.Reporter) iter.Seq2[string, weir.Reporter] {
	return func(yield func(string, weir.Reporter) bool) {
		gate, ok := entry.(weir.Gate)
		if !ok {
			return
		}
		for key, gate := range keysOf(slices.Collect(weir.Find[keyed](gate))) {
			if reporter, ok := reporterOf(gate).(weir.Reporter); ok && !yield(key, reporter) {
				return
			}
		}
	}
}

func keysOf(tables []keyed) iter.Seq2[string, weir.Gate] {
	if len(tables) == 1 {
		return tables[0].All()
	}
	chains := map[string]weir.Gate{}
	for _, table := range tables {
		for key, gate := range table.All() {
			if gate = reporterOf(gate); chains[key] != nil {
				gate = weir.Chain(chains[key], gate)
			}
			chains[key] = gate
		}
	}
	return maps.All(chains)
}

// reporterOf looks through any wrappers that have no Stats.
func reporterOf(gate weir.Gate) weir.Gate {
	for reporter := range weir.Find[interface {
		weir.Gate
		weir.Reporter
	}](gate) {
		return reporter
	}
	return gate
}

// tunables returns the entry's own settings or, if it has none, those of the gates in it.
func tunables(entry weir.Reporter) (all []tunable.Settings) {
	add := func(subject any) bool {
		live, ok := tunable.Of(subject)
		if ok {
			all = append(all, live)
		}
		return ok
	}
	gate, isGate := entry.(weir.Gate)
	if listed, ok := entry.(*Gate); add(entry) || !isGate || ok && add(listed.added) {
		return all
	}
	for part := range weir.Parts(gate) {
		add(part)
	}
	for table := range weir.Find[keyed](gate) {
		add(table)
	}
	return all
}

// settingsOf returns the entry's settings, as a list if it has several gates' and
// as nil if it has none that JSON can hold.
func settingsOf(entry weir.Reporter) (settings json.RawMessage) {
	var configs []any
	for _, live := range tunables(entry) {
		configs = append(configs, live.Config())
	}
	if len(configs) == 1 {
		settings, _ = spelling.JSON(configs[0])
	} else if len(configs) > 1 {
		settings, _ = spelling.JSON(configs)
	}
	return settings
}
