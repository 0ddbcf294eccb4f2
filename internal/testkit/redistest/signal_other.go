//go:build !unix

package redistest

import "os"

// A process cannot be suspended here, and sending these fails.
var freezeSignal, thawSignal os.Signal
