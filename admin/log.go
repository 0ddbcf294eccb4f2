package admin

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/weir/weir"
)

const (
	// logEvery is less than any water level lasts, so none is missed.
	logEvery = time.Second
	// restRatio keeps the logger to 1% of a core when gates have very many keys.
	restRatio = 100
)

// Log records changes of state until ctx is done: each decision about a route,
// with its explanation, and changes of a gate's water level, mode and settings, and
// of whether its target can be reached. It looks about once a second, so it adds
// nothing to a call, and no load can make it write more often.
// A nil logger is [slog.Default]. Run it in its own goroutine.
func (r *Registry) Log(ctx context.Context, logger *slog.Logger) {
	if logger == nil {
		logger = slog.Default()
	}
	var last map[string]sighting
	for {
		start, next := time.Now(), map[string]sighting{}
		for name, entry := range r.All() {
			now := sight(entry)
			before, known := last[name]
			if !known { // report only what is out of the ordinary
				before.config, before.mode = now.config, now.mode
				if now.mode != Enforce {
					logger.InfoContext(ctx, "not enforcing", "gate", name, "mode", now.mode)
				}
			}
			now.logChanges(ctx, logger.With("gate", name), before)
			next[name] = now
		}
		last = next
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(logEvery, restRatio*time.Since(start))):
		}
	}
}

type sighting struct {
	weir.Stats
	mode   Mode
	config string
}

func sight(entry weir.Reporter) sighting {
	s := sighting{Stats: entry.Stats(), config: string(settingsOf(entry))}
	if g, ok := entry.(*Gate); ok {
		s.mode = g.Mode()
	}
	return s
}

func (s *sighting) logChanges(ctx context.Context, logger *slog.Logger, before sighting) {
	if s.mode != before.mode {
		logger.InfoContext(ctx, "mode changed", "from", before.mode, "to", s.mode)
	}
	if s.config != before.config {
		logger.InfoContext(ctx, "settings changed", "from", before.config, "to", s.config)
	}
	for _, d := range s.Decisions {
		if !slices.ContainsFunc(before.Decisions, func(old weir.Decision) bool {
			return old.At.Equal(d.At) && old.Key == d.Key && old.Route == d.Route && old.State == d.State
		}) { // the key is left out, since it may be a secret
			logger.Log(ctx, s.severity(d.State != weir.Healthy), "route "+d.State.String(), "route", d.Route, "mode", s.mode, "explanation", d.Explanation)
		}
	}
	if s.Level != before.Level {
		attrs := []slog.Attr{slog.Any("from", before.Level), slog.Any("to", s.Level), slog.Any("mode", s.mode), slog.Uint64("rejected", s.Rejected)}
		logger.LogAttrs(ctx, s.severity(s.Level == weir.Shedding), "level changed", append(attrs, s.evidence()...)...)
	}
	switch {
	case s.TargetUnreachable && !before.TargetUnreachable:
		logger.WarnContext(ctx, "target unreachable", "p90", s.P90, "target_p90", s.TargetP90, "p99", s.P99, "target_p99", s.TargetP99)
	case before.TargetUnreachable && !s.TargetUnreachable:
		logger.InfoContext(ctx, "target reachable again")
	}
}

func (s *sighting) severity(bad bool) slog.Level {
	if bad && s.mode == Enforce {
		return slog.LevelWarn
	}
	return slog.LevelInfo
}

// evidence is the gate's explanation or, if it has none, the figures that it knows.
func (s *sighting) evidence() []slog.Attr {
	if s.Explanation != "" {
		return []slog.Attr{slog.String("explanation", s.Explanation)}
	}
	if s.Limit == 0 {
		return nil
	}
	attrs := []slog.Attr{slog.Int("limit", s.Limit), slog.Any("cause", s.Cause), slog.Int("in_flight", s.InFlight)}
	if s.P99 > 0 {
		attrs = append(attrs, slog.Duration("p99", s.P99))
	}
	if s.Baseline > 0 {
		attrs = append(attrs, slog.Duration("baseline", s.Baseline))
	}
	return attrs
}
