package admit

import (
	"context"
	"math/rand/v2"
	"sync/atomic"

	"github.com/weir/weir"
)

var hasClients atomic.Bool

// HasClients reports whether the process has made a [Client]. Until it has,
// nothing would read a [Record], so servers keep none.
func HasClients() bool { return hasClients.Load() }

// A Record ties an admitted request to the calls made for it. They get its origin,
// and it learns whether any of them met overload.
//
// A Record is the handler's context. Make it a field of something that the server
// allocates anyway, and never reuse it. A nil Record has seen no calls.
type Record struct {
	context.Context
	origin     atomic.Uint64 // zero until a call needs one
	overloaded atomic.Bool
	ended      atomic.Bool
}

type recordKey struct{}

// Begin returns the context for the handler of a request with the given origin,
// which is zero at the entrance.
func (r *Record) Begin(ctx context.Context, origin uint64) context.Context {
	r.Context = ctx
	if origin != 0 {
		r.origin.Store(origin)
	}
	return r
}

// End notes that the request has given up its permit. Calls that still use its
// context stand alone, since no limiter further up can shed for them.
func (r *Record) End() {
	if r != nil {
		r.ended.Store(true)
	}
}

// Overloaded reports whether a call made for the request was refused or timed out.
func (r *Record) Overloaded() bool { return r != nil && r.overloaded.Load() }

// Outcome amends the default judgement of the request. If it did not succeed after
// one of its calls met overload, that is why, whatever its handler answered.
func (r *Record) Outcome(o weir.Outcome) weir.Outcome {
	if o != weir.Success && o != weir.Unused && r.Overloaded() {
		return weir.Overload
	}
	return o
}

// Value makes the Record findable from the contexts derived from it.
func (r *Record) Value(key any) any {
	if _, ok := key.(recordKey); ok {
		return r
	}
	return r.Context.Value(key)
}

// recordOf returns the record of the innermost request in ctx that is still running, or nil.
func recordOf(ctx context.Context) *Record {
	r, _ := ctx.Value(recordKey{}).(*Record)
	if r != nil && r.ended.Load() {
		return recordOf(r.Context)
	}
	return r
}

// sharedOrigin returns the origin of all the request's calls. Where one middleware
// wraps another, the two records have the same.
func (r *Record) sharedOrigin() uint64 {
	if r.origin.Load() == 0 {
		origin := max(rand.Uint64(), 1)
		if outer := recordOf(r.Context); outer != nil {
			origin = outer.sharedOrigin()
		}
		r.origin.CompareAndSwap(0, origin)
	}
	return r.origin.Load()
}

// noteOverload tells the request that ctx belongs to, if any, that a call met overload.
func noteOverload(ctx context.Context) {
	for r := recordOf(ctx); r != nil; r = recordOf(r.Context) {
		r.overloaded.Store(true)
	}
}
