// Package firstevent issues permits for gates that judge a stream by its first
// event. Like those of package ticket they allocate nothing and end once. Unlike
// them, they let that event change the call's state.
package firstevent

import (
	"sync"
	"sync/atomic"

	"github.com/weir/weir"
)

// A Call is the state of one admitted call. Its methods never run at the same time.
type Call[T any] interface {
	// FirstEvent runs at most once, and returns the state from then on.
	FirstEvent() T
	End(weir.Outcome)
}

// A Pool reuses slots. The zero Pool is ready.
type Pool[T Call[T]] struct{ free sync.Pool }

type slot[T Call[T]] struct {
	use  atomic.Uint64 // the generation, which is even, plus one after the first event
	mu   sync.Mutex    // held while that event changes call
	call T
	pool *Pool[T]
}

// Issue returns a permit for call.
func (p *Pool[T]) Issue(call T) weir.Permit {
	s, _ := p.free.Get().(*slot[T])
	if s == nil {
		s = &slot[T]{pool: p}
	}
	s.call = call
	return weir.NewPermit(s, s.use.Load())
}

func (s *slot[T]) Event(generation uint64) {
	if s.use.Load() != generation {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.use.CompareAndSwap(generation, generation+1) {
		s.call = s.call.FirstEvent()
	}
}

func (*slot[T]) Resume(uint64) {}

func (s *slot[T]) Release(generation uint64, o weir.Outcome) {
	if !s.use.CompareAndSwap(generation, generation+2) && !s.endStream(generation) {
		return
	}
	var none T
	call := s.call
	s.call = none
	s.pool.free.Put(s)
	call.End(o)
}

func (s *slot[T]) endStream(generation uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.use.CompareAndSwap(generation+1, generation+2)
}
