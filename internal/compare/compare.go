// Package compare answers one question, for every part of weir that must: are
// calls slow because they queue, or are they only slower?
//
// It goes by two sets of calls, one admitted beside many others and one beside
// few. In a queue, latency grows in step with the number in flight. Anything else
// that slows calls down slows both sets alike.
package compare

const (
	// Sigmas standard errors are more than chance gives, even to someone who keeps looking.
	Sigmas = 2.5
	// queueShare is how much of a rise in log load a queue must pass on to log
	// latency. A full queue passes on all of it.
	queueShare = 0.4
)

// A Rise is how much worse one set of calls fared than another.
type Rise struct {
	// Log is the typical difference in their log latencies, and Error its standard error.
	Log, Error float64
}

// Above reports whether the rise is clearly more than x.
func (r Rise) Above(x float64) bool { return r.Log-Sigmas*r.Error > x }

// Below reports whether the rise is clearly less than x.
func (r Rise) Below(x float64) bool { return r.Log+Sigmas*r.Error < x }

// A Verdict says what concurrency does to calls.
type Verdict uint8

// The verdicts.
const (
	Unsure  Verdict = iota // more calls are needed to tell
	Queue                  // it slows them down
	NoQueue                // it does not
)

// Judge explains a rise in latency that came with a rise of load in the log of
// the number in flight.
func Judge(r Rise, load float64) Verdict {
	switch {
	case r.Log >= queueShare*load && r.Above(0):
		return Queue
	case r.Log < queueShare*load && r.Below(load):
		return NoQueue
	}
	return Unsure
}
