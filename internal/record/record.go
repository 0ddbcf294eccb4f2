// Package record ties a request that a server has admitted to the calls made for
// it. They get its origin, and it learns whether any of them met overload.
package record

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
)

var wanted atomic.Bool

// Want notes that the process makes calls through a gate.
func Want() {
	if !wanted.Load() {
		wanted.Store(true)
	}
}

// Wanted reports whether [Want] has been called. Until then nothing would read a
// [Record], so servers need keep none.
func Wanted() bool { return wanted.Load() }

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

// Value makes the Record findable from the contexts derived from it.
func (r *Record) Value(key any) any {
	if _, ok := key.(recordKey); ok {
		return r
	}
	return r.Context.Value(key)
}

// of returns the record of the innermost request in ctx that is still running, or nil.
func of(ctx context.Context) *Record {
	r, _ := ctx.Value(recordKey{}).(*Record)
	if r != nil && r.ended.Load() {
		return of(r.Context)
	}
	return r
}

// Origin returns that of the request that ctx belongs to, or zero if there is none.
func Origin(ctx context.Context) uint64 {
	if r := of(ctx); r != nil {
		return r.sharedOrigin()
	}
	return 0
}

// sharedOrigin returns the origin of all the request's calls. Where one middleware
// wraps another, the two records have the same.
func (r *Record) sharedOrigin() uint64 {
	if r.origin.Load() == 0 {
		r.origin.CompareAndSwap(0, cmp.Or(Origin(r.Context), rand.Uint64(), 1))
	}
	return r.origin.Load()
}

// NoteOverload tells the request that ctx belongs to, if any, that a call met overload.
func NoteOverload(ctx context.Context) {
	for r := of(ctx); r != nil; r = of(r.Context) {
		r.overloaded.Store(true)
	}
}
