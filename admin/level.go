package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/config/spelling"
)

// LevelHeader carries the water level in [Registry.LevelHandler]'s answers.
const LevelHeader = "Weir-Level"

// LevelHandler tells a load balancer the node's water level: "safe", "busy" or
// "shedding", as the body and in [LevelHeader].
//
// The level is the highest among gates that enforce a concurrency limit. A rate
// limit refuses a caller on any node, so it is left out. With ?gate=NAME, which
// may be repeated, the level is the highest among those named, of whatever kind.
// A gate in a dry run or off always counts as safe.
//
// The status is 200 at every level, because when all nodes are overloaded a
// balancer that drops failing nodes would have none left. A balancer that is
// known to fail open can ask for 503 with ?fail_at=shedding or ?fail_at=busy.
func (r *Registry) LevelHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		query := req.URL.Query()
		failAt, err := failingLevel(query)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		level, err := r.level(query["gate"])
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set(LevelHeader, level.String())
		if level >= failAt {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, level)
	})
}

func failingLevel(query url.Values) (weir.Level, error) {
	if !query.Has("fail_at") {
		return weir.Shedding + 1, nil
	}
	i, err := spelling.OneOf(query.Get("fail_at"), weir.Busy.String(), weir.Shedding.String())
	if err != nil {
		return 0, fmt.Errorf("fail_at: unknown level %w", err)
	}
	return weir.Busy + weir.Level(i), nil
}

func (r *Registry) level(names []string) (weir.Level, error) {
	level := weir.Safe
	if len(names) == 0 {
		for _, entry := range r.All() {
			level = max(level, levelOf(entry, limitsConcurrency))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		entry, err := r.find(name)
		if err != nil {
			return level, err
		}
		level = max(level, levelOf(entry, func(weir.Reporter) bool { return true }))
	}
	return level, nil
}

// levelOf is the highest level among the entry's parts that count.
func levelOf(entry weir.Reporter, counts func(weir.Reporter) bool) weir.Level {
	level := weir.Safe
	for part := range parts(entry) {
		if counts(part) {
			level = max(level, part.Stats().Level)
		}
	}
	if gate, ok := entry.(weir.Gate); ok && level > weir.Safe && !enforcing(gate) {
		return weir.Safe
	}
	return level
}

// enforcing reports whether every mode within gate is Enforce.
func enforcing(gate weir.Gate) bool {
	for g := range weir.Find[*Gate](gate) {
		if g.Mode() != Enforce || !enforcing(g.added) {
			return false
		}
	}
	return true
}

// limitsConcurrency judges a keyed gate by one key, since a rate limit may have a million.
func limitsConcurrency(part weir.Reporter) bool {
	for _, gate := range Keys(part) {
		return gate.Stats().Limit > 0
	}
	return part.Stats().Limit > 0
}
