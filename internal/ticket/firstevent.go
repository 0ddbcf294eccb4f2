package ticket

import (
	"sync"
	"sync/atomic"
)

// A Call is the state of one admitted call. Its methods never run at the same time.
type Call[T, O any] interface {
	// FirstEvent runs at most once, and returns the state from then on.
	FirstEvent() T
	End(O)
}

// A FirstEventPool is a [Pool] for gates that judge a stream by its first event,
// which may change the call's state. The zero value is ready.
type FirstEventPool[T Call[T, O], O any] struct{ free sync.Pool }

// A FirstEventTicket is the [Ticket] of a [FirstEventPool].
type FirstEventTicket[T Call[T, O], O any] struct {
	use  atomic.Uint64 // the generation, which is even, plus one after the first event
	mu   sync.Mutex    // held while that event changes call
	call T
	pool *FirstEventPool[T, O]
}

// Issue returns a ticket that holds call, and the number of this use of it.
func (p *FirstEventPool[T, O]) Issue(call T) (*FirstEventTicket[T, O], uint64) {
	s, _ := p.free.Get().(*FirstEventTicket[T, O])
	if s == nil {
		s = &FirstEventTicket[T, O]{pool: p}
	}
	s.call = call
	return s, s.use.Load()
}

// Event calls FirstEvent, unless that use has had an event or has ended.
func (s *FirstEventTicket[T, O]) Event(generation uint64) {
	if s.use.Load() != generation {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.use.CompareAndSwap(generation, generation+1) {
		s.call = s.call.FirstEvent()
	}
}

// Resume does nothing.
func (*FirstEventTicket[T, O]) Resume(uint64) {}

// Release calls End, unless that use has already ended.
func (s *FirstEventTicket[T, O]) Release(generation uint64, o O) {
	if !s.use.CompareAndSwap(generation, generation+2) && !s.endStream(generation) {
		return
	}
	var none T
	call := s.call
	s.call = none
	s.pool.free.Put(s)
	call.End(o)
}

func (s *FirstEventTicket[T, O]) endStream(generation uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.use.CompareAndSwap(generation+1, generation+2)
}
