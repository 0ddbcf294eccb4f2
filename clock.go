package weir

import (
	"context"
	"time"
)

// A Clock is a gate's source of time. Gates use the system's monotonic clock
// unless given another, and follow testing/synctest unaided; the simulator
// supplies its own to run them in virtual time.
type Clock interface {
	// Now is the time since the Unix epoch.
	Now() time.Duration
	// NewSleeper returns a Sleeper for one wait.
	NewSleeper() Sleeper
}

// A Sleeper blocks one caller, once.
type Sleeper interface {
	// Sleep returns when d has passed, ctx is done or Wake has been called,
	// even if that was before Sleep.
	Sleep(ctx context.Context, d time.Duration)
	// Wake ends the sleep. It never blocks, so it may be called under a lock.
	Wake()
}
