package proxy

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// A storm begins when refusals get stormLead ahead of admissions, which a burst
	// seldom does, and is looked for again after stormLasts.
	stormLead  = 100
	stormLasts = 2 * time.Second
	// A pause grows by pausePerCaller with each that is paused, which holds them to
	// 500 refusals a second, a few percent of a core. Jitter keeps it under a second.
	pausePerCaller              = 2 * time.Millisecond
	shortestPause, longestPause = 50 * time.Millisecond, 650 * time.Millisecond
	// maxPaused bounds the connections that pauses keep open.
	maxPaused = 4096
)

// A storm is a time when refusing calls takes the cores that forwarding needs.
// Callers that ignore Retry-After come back as fast as they are refused, so the
// only way to slow them is to answer late.
type storm struct {
	mu           sync.Mutex
	lead, paused int
	until        time.Time
}

func (s *storm) admitted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lead = max(s.lead-1, 0)
}

// refusing counts a refusal and, in a storm, returns only after a pause.
func (s *storm) refusing(ctx context.Context, coresBusy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.lead = min(s.lead+1, stormLead); s.lead == stormLead && coresBusy {
		s.lead, s.until = 0, now.Add(stormLasts)
	}
	if !now.Before(s.until) || s.paused == maxPaused {
		return
	}
	s.paused++
	pause := min(max(time.Duration(s.paused)*pausePerCaller, shortestPause), longestPause)
	s.mu.Unlock()
	select {
	case <-time.After(pause/2 + rand.N(pause)):
	case <-ctx.Done():
	}
	s.mu.Lock()
	s.paused--
}
