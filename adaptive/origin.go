package adaptive

import "time"

const siblings = 32

// origins remembers the answers lately given to the calls of users' requests, so
// that the rest of a request's calls get the same. A newer request may take an
// older one's place, whose calls are then answered one by one.
type origins [1024]origin

type origin struct {
	id uint64
	// refusedUntil is zero if a call was admitted.
	refusedUntil time.Duration
}

// origin returns the place for id.
func (l *Limiter) origin(id uint64) *origin {
	if l.origins == nil {
		l.origins = new(origins)
	}
	return &l.origins[id%uint64(len(l.origins))]
}
