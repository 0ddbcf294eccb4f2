// Package ticket carries a call to its end. [Cause] says what ended it, and a pool
// lets a gate issue permits that allocate nothing and end once:
//
//	return weir.NewPermit(g.tickets.Issue(state)), nil
package ticket

import (
	"sync"
	"sync/atomic"
)

// An Ender is the state of one admitted call. O is weir.Outcome, which this
// package cannot name because package weir imports it.
type Ender[O any] interface{ End(O) }

// A Streamer is a state that also hears of a stream's events, as one that holds
// another gate's permit must. Its methods may run at the same time as End.
type Streamer interface {
	Event()
	Resume()
}

// A Pool reuses tickets. The zero Pool is ready, and is meant to be a package
// variable shared by all gates of a type.
type Pool[T Ender[O], O any] struct{ free sync.Pool }

// A Ticket carries a call's state from Acquire to Done.
type Ticket[T Ender[O], O any] struct {
	// use is the generation, which is a multiple of nextUse, plus the number of
	// calls to Event and Resume that are reading state.
	use   atomic.Uint64
	state T
	pool  *Pool[T, O]
}

// nextUse leaves room for a million readers at once.
const nextUse = 1 << 20

// Issue returns a ticket that holds state, and the number of this use of it.
func (p *Pool[T, O]) Issue(state T) (*Ticket[T, O], uint64) {
	t, _ := p.free.Get().(*Ticket[T, O])
	if t == nil {
		t = &Ticket[T, O]{pool: p}
	}
	t.state = state
	return t, t.use.Load()
}

// Release calls End on the ticket's state, unless that use has already ended.
func (t *Ticket[T, O]) Release(generation uint64, o O) {
	if !t.use.CompareAndSwap(generation, generation+nextUse) {
		if t.add(generation, nextUse) {
			t.state.End(o) // the state has a reader, so the ticket is not reused
		}
		return
	}
	var none T
	state := t.state
	t.state = none
	t.pool.free.Put(t)
	state.End(o)
}

// Event calls Event on a state that is a [Streamer], unless that use has ended.
func (t *Ticket[T, O]) Event(generation uint64) { t.tell(generation, Streamer.Event) }

// Resume is like Event.
func (t *Ticket[T, O]) Resume(generation uint64) { t.tell(generation, Streamer.Resume) }

func (t *Ticket[T, O]) tell(generation uint64, news func(Streamer)) {
	if s, ok := any(&t.state).(Streamer); ok && t.add(generation, 1) {
		news(s)
		t.use.Add(^uint64(0))
	}
}

// add adds n to t.use, unless the generation has ended.
func (t *Ticket[T, O]) add(generation, n uint64) bool {
	for use := t.use.Load(); use-generation < nextUse; use = t.use.Load() {
		if t.use.CompareAndSwap(use, use+n) {
			return true
		}
	}
	return false
}
