package pacer

import "time"

const (
	// maxPending bounds the journal. Past it the oldest call counts as accepted.
	maxPending = 8192
	// A call counts as accepted once it has gone unrefused for lagMargin times as
	// long as recent refusals took, plus leastLag.
	lagMargin, leastLag = 1.5, time.Millisecond
	// lagKept is how much of a slow refusal is remembered at each later one.
	lagKept = 0.8
)

// A call is one that has been sent.
type call struct {
	sent     time.Duration
	rate     float64 // in force at the time, or zero
	answered bool
	refused  bool
}

// A journal hands on calls in the order of sending, once it is known whether they
// were refused. Refusals are quick, so it need not wait for slow successes.
type journal struct {
	pending []call
	first   uint64        // the number of pending[0]
	slowest time.Duration // of the recent refusals
}

// add returns the call's number.
func (j *journal) add(c call) uint64 {
	j.pending = append(j.pending, c)
	return j.first + uint64(len(j.pending)) - 1
}

// find returns a call that has not been handed on, or nil.
func (j *journal) find(number uint64) *call {
	if i := number - j.first; i < uint64(len(j.pending)) {
		return &j.pending[i]
	}
	return nil
}

func (j *journal) timeRefusal(took time.Duration) {
	j.slowest = max(took, time.Duration(lagKept*float64(j.slowest)))
}

// due is when the oldest call will count as accepted. There must be one.
func (j *journal) due() time.Duration {
	return j.pending[0].sent + time.Duration(lagMargin*float64(j.slowest)) + leastLag
}

// next removes and returns the oldest call, if its answer is known.
func (j *journal) next(now time.Duration) (c call, ok bool) {
	if len(j.pending) == 0 || !j.pending[0].answered && now < j.due() && len(j.pending) < maxPending {
		return call{}, false
	}
	c, j.pending = j.pending[0], j.pending[1:]
	j.first++
	return c, true
}
