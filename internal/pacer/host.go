package pacer

import (
	"math"
	"sync"
	"time"
)

const (
	// maxEndpoints bounds those told apart. Any more count as one.
	maxEndpoints = 256
	// An endpoint has a quota of its own once the odds are e^-apartOdds against the
	// host's refusals having all missed it by chance.
	apartOdds = 9
	// forgetAfter is how long a quota must go unused for its rate to be dropped. It
	// outlasts any wait in line.
	forgetAfter = MaxStall + 15*time.Second
)

// A Host paces the calls to one API. It is safe for concurrent use.
//
// An endpoint that has never been refused is not paced. Those that have share one
// pacer, as they would a quota for the whole host. One that the others' refusals
// then keep missing gets a pacer of its own.
type Host struct {
	epoch time.Time

	mu            sync.Mutex
	common        *pacer
	endpoints     map[string]*endpoint
	sent, refused float64 // of the endpoints that are not apart
	serial        uint64
	lastUsed      time.Duration
}

type endpoint struct {
	pacer *pacer // nil until it is refused, or its quota is stated
	apart bool
	// Since its last refusal it has sent this many calls. The others are the host's counts at that time.
	sent, hostSent, hostRefused float64
}

// NewHost returns a Host that paces nothing yet.
func NewHost() *Host {
	// Times count from the Unix epoch, so that machines agree on them, but by the
	// monotonic clock.
	now := time.Now()
	return &Host{epoch: now.Add(-time.Duration(now.UnixNano())), endpoints: map[string]*endpoint{}}
}

func (h *Host) now() time.Duration { return time.Since(h.epoch) }

func (h *Host) endpoint(route string) *endpoint {
	e := h.endpoints[route]
	if e == nil && len(h.endpoints) >= maxEndpoints {
		route = ""
		e = h.endpoints[route]
	}
	if e == nil {
		e = &endpoint{hostSent: h.sent, hostRefused: h.refused}
		h.endpoints[route] = e
	}
	return e
}

func (h *Host) countSent(e *endpoint) {
	if e.apart {
		return
	}
	h.sent++
	e.sent++
	missed, others := h.refused-e.hostRefused, h.sent-e.hostSent-e.sent
	if missed > 0 && missed*math.Log1p(e.sent/max(others, missed)) > apartOdds {
		e.apart, e.pacer = true, nil
	}
}

func (h *Host) countRefused(e *endpoint) {
	if !e.apart {
		h.refused++
		e.sent, e.hostSent, e.hostRefused = 0, h.sent, h.refused
	}
}

// enrol gives e a pacer, if it has none.
func (h *Host) enrol(e *endpoint) *pacer {
	if e.pacer == nil {
		if e.pacer = h.common; e.apart || h.common == nil {
			e.pacer = &pacer{journal: journal{first: 1}}
		}
		if !e.apart {
			h.common = e.pacer
		}
	}
	return e.pacer
}

// Idle reports whether what the Host has learned is out of date.
func (h *Host) Idle() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.now()-h.lastUsed > forgetAfter
}
