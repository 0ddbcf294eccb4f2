package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir/weir"
)

const (
	// logEvery is less than any water level lasts, so none is missed.
	logEvery = time.Second
	// restRatio keeps the logger to 1% of a core when gates have very many keys.
	restRatio = 100
)

// Log records changes of state until ctx is done: of a gate's water level, mode
// and settings, and of whether its target can be reached. It looks about once a
// second, so it adds nothing to a call, and no load can make it write more often.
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
	if s.Level != before.Level {
		severity := slog.LevelInfo
		if s.Level == weir.Shedding && s.mode == Enforce {
			severity = slog.LevelWarn
		}
		attrs := []any{"from", before.Level, "to", s.Level, "mode", s.mode, "rejected", s.Rejected}
		if s.Limit > 0 {
			attrs = append(attrs, "limit", s.Limit, "cause", s.Cause, "in_flight", s.InFlight, "p99", s.P99, "baseline", s.Baseline)
		}
		logger.Log(ctx, severity, "level changed", attrs...)
	}
	switch {
	case s.TargetUnreachable && !before.TargetUnreachable:
		logger.WarnContext(ctx, "target unreachable", "p90", s.P90, "target_p90", s.TargetP90, "p99", s.P99, "target_p99", s.TargetP99)
	case before.TargetUnreachable && !s.TargetUnreachable:
		logger.InfoContext(ctx, "target reachable again")
	}
}
