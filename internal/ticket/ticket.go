// Package ticket lets a gate issue permits that allocate nothing and end once.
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

// A Pool reuses tickets. The zero Pool is ready, and is meant to be a package
// variable shared by all gates of a type.
type Pool[T Ender[O], O any] struct{ free sync.Pool }

// A Ticket carries a call's state from Acquire to Done.
type Ticket[T Ender[O], O any] struct {
	generation atomic.Uint64
	state      T
	pool       *Pool[T, O]
}

// Issue returns a ticket that holds state, and the number of this use of it.
func (p *Pool[T, O]) Issue(state T) (*Ticket[T, O], uint64) {
	t, _ := p.free.Get().(*Ticket[T, O])
	if t == nil {
		t = &Ticket[T, O]{pool: p}
	}
	t.state = state
	return t, t.generation.Load()
}

// Release calls End on the ticket's state, unless that use has already ended.
func (t *Ticket[T, O]) Release(generation uint64, o O) {
	if !t.generation.CompareAndSwap(generation, generation+1) {
		return
	}
	var none T
	state := t.state
	t.state = none
	t.pool.free.Put(t)
	state.End(o)
}
