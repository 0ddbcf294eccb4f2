package backoff

import "time"

const (
	// fatePlaces is room for the requests in progress. One that loses its place is
	// only judged afresh.
	fatePlaces = 512
	// An admission stands for the calls that a request makes in turn. A refusal
	// stands for those that it makes at once, but not for its retries.
	admissionStands, refusalStands = 2 * time.Second, 5 * time.Millisecond
	// MaxDebt is how many calls may go beyond the share or rate for the sake of
	// requests that are under way.
	MaxDebt = 64
)

// Fates remembers the answers given to recent origins, so that a request gets
// all of its calls or none. The zero value is ready, and origin zero has no fate.
type Fates struct{ places *[fatePlaces]fate }

type fate struct {
	origin   uint64
	until    time.Duration
	admitted bool
}

// Of returns the answer that stands for origin, if one does.
func (f *Fates) Of(origin uint64, now time.Duration) (admitted, known bool) {
	if f.places == nil || origin == 0 {
		return false, false
	}
	place := f.places[origin%fatePlaces]
	known = place.origin == origin && now < place.until
	return known && place.admitted, known
}

// Set notes the answer given to origin, unless one stands.
func (f *Fates) Set(origin uint64, now time.Duration, admitted bool) {
	if _, known := f.Of(origin, now); known || origin == 0 {
		return
	}
	if f.places == nil {
		f.places = new([fatePlaces]fate)
	}
	place := &f.places[origin%fatePlaces]
	if admitted {
		*place = fate{origin, now + admissionStands, true}
	} else if !place.admitted || now >= place.until { // work is at stake on an admitted one
		*place = fate{origin, now + refusalStands, false}
	}
}
