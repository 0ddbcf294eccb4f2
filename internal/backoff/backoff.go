// Package backoff drops calls on the client while their backend keeps refusing.
//
// It follows the adaptive throttling of Google's "Site Reliability Engineering",
// chapter 21: with recent counts of the calls offered and accepted, the share
// that is sent is
//
//	min(1, max(headroom × accepted, 1) / offered)
//
// A call counts as accepted from when it is sent until it is refused. Refusals
// are quick, so recovery does not wait for slow successes.
//
// Dropping stops if a [Trial] shows that load is not what causes the refusals.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/tally"
	"github.com/weir/weir/internal/ticket"
	"github.com/weir/weir/internal/water"
)

const (
	// headroom leaves a margin under the promise that a backend receives at most
	// twice what it accepts.
	headroom = 1.8
	// memory is the time constant of the counts. A backend that accepts nothing
	// gets one probe in that time, and once it recovers the rate grows elevenfold
	// a second.
	memory = time.Second / 3
	// Dropping starts at minStrikes. A refusal is one strike and each call sent
	// takes a pardon off, so refusals add up only if there are too many for the headroom.
	// From then on the pardon is smaller, or dropping would end as soon as it worked.
	minStrikes                  = 12
	usualPardon, droppingPardon = 1 - 1/headroom, 0.25
	// strikeMemory spans the lulls of a quota that refills every few seconds.
	strikeMemory = 10 * time.Second
	// fadeEvery keeps exponentials off most calls.
	fadeEvery = memory / 64
)

// Config configures a [Throttle].
type Config struct {
	// Clock replaces the system clock.
	Clock weir.Clock
	// Seed makes the choice of calls repeatable. Zero picks one at random.
	Seed uint64
}

// A Throttle is the gate for one backend. It takes [weir.Overload] as a refusal
// by that backend, drops low priorities first, and never waits.
type Throttle struct {
	clock weir.Clock
	calls tally.Calls

	mu       sync.Mutex
	random   rand.PCG
	fadedAt  time.Duration
	offered  [weir.NumPriorities]float64
	accepted float64
	strikes  float64
	// credit is the calls owed to each priority. Carrying it over makes the share
	// exact, and so the time to recover certain, while the choice stays random.
	credit [weir.NumPriorities]float64
	fates  Fates
	trial  Trial
	excuse Excuse
	mark   water.Mark
}

type call struct {
	throttle *Throttle
	rank     int
}

var tickets ticket.Pool[call, weir.Outcome]

// New returns a Throttle that drops nothing yet.
func New(c Config) *Throttle {
	t := &Throttle{clock: clock.Or(c.Clock)}
	if c.Seed == 0 {
		c.Seed = rand.Uint64()
	}
	t.random.Seed(c.Seed, c.Seed)
	t.fadedAt = t.clock.Now()
	return t
}

// Acquire admits the call, or refuses it with [weir.Backoff].
func (t *Throttle) Acquire(_ context.Context, r weir.Request) (weir.Permit, error) {
	rank := r.Priority.Rank()
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.fade()
	t.offered[rank]++
	if share := t.share(rank); share < 1 {
		t.credit[rank] += share
		admitted, known := t.fates.Of(r.Origin, now)
		if !known {
			admitted = t.credit[rank] > float64(t.random.Uint64())/(1<<64)
			t.fates.Set(r.Origin, now, admitted)
		}
		if !admitted || t.credit[rank] < -MaxDebt {
			t.credit[rank] = min(t.credit[rank], MaxDebt)
			t.mark.Observe(now, 1, 1-share)
			t.calls.Rejected.Add(weir.Backoff, r.Priority)
			return weir.Permit{}, weir.Reject(weir.Backoff, 0)
		}
		t.credit[rank]--
	}
	t.calls.Admitted.Add(1)
	t.accepted++
	t.strikes = max(0, t.strikes-t.pardon())
	t.excuse.Count()
	return weir.NewPermit(tickets.Issue(call{t, rank})), nil
}

func (t *Throttle) pardon() float64 {
	if t.strikes >= minStrikes {
		return droppingPardon
	}
	return t.excuse.Allows(usualPardon)
}

// share is the part of a priority's calls to send, once higher ones have had theirs.
func (t *Throttle) share(rank int) float64 {
	if t.strikes < minStrikes {
		return 1
	}
	allowed := max(headroom*t.accepted, 1)
	for _, higher := range t.offered[rank+1:] {
		allowed -= higher
	}
	return max(0, allowed/t.offered[rank])
}

func (c call) End(o weir.Outcome) {
	t := c.throttle
	t.mu.Lock()
	defer t.mu.Unlock()
	t.calls.Completed[o].Add(1)
	if o != weir.Unused {
		if round, _ := t.trial.Observe(t.clock.Now(), o == weir.Overload); round.Futile && t.strikes >= minStrikes {
			t.excuse, t.strikes = round.Excuse(), 0
		}
	}
	switch o {
	case weir.Overload:
		t.fade()
		t.accepted--
		t.strikes++
	case weir.Unused:
		t.accepted--
		t.offered[c.rank] = max(0, t.offered[c.rank]-1)
		if t.strikes > 0 {
			t.strikes += t.pardon()
		}
	}
}

// fade ages the counts, and returns the time.
func (t *Throttle) fade() time.Duration {
	now := t.clock.Now()
	if age := now - t.fadedAt; age >= fadeEvery {
		t.fadedAt = now
		kept := math.Exp(-float64(age) / float64(memory))
		t.accepted *= kept
		for rank := range t.offered {
			t.offered[rank] *= kept
		}
		t.strikes *= math.Exp(-float64(age) / float64(strikeMemory))
	}
	return now
}

// Idle reports whether the backend is in good standing.
func (t *Throttle) Idle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fade()
	return t.strikes < minStrikes
}

// Stats gives the counts and the water level.
func (t *Throttle) Stats() weir.Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.calls.Stats()
	s.Level = t.mark.Level(t.clock.Now())
	return s
}
