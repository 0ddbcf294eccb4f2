// Package weir keeps services alive under overload.
//
// Everything that admits or refuses a call is a [Gate]. A caller asks a gate
// for a [Permit], does its work, and hands the permit back with an [Outcome].
// A gate that refuses returns a [Rejection], which says why and for how long.
// [Chain] stacks gates and [Keyed] holds one for each route, host or user.
//
// This package holds only that vocabulary. Most programs want the concurrency
// limiter in package adaptive, behind the middleware in package httplimit or
// grpclimit.
package weir

import "context"

// A Gate admits or refuses calls. Gates are safe for concurrent use.
type Gate interface {
	// Acquire returns a permit for one call, or an error and the zero Permit.
	// The error matches [ErrRejected] if the gate refused, and is the context's
	// if the caller gave up. Acquire blocks only if the gate is set to wait.
	Acquire(ctx context.Context, r Request) (Permit, error)
}

// Request describes a call to a gate. The zero value is an ordinary call.
type Request struct {
	// Key picks a gate within a [Keyed]: a route, a host, a user.
	Key string
	// Route names the kind of call, such as "GET /orders/{id}". A limiter learns
	// each route's latency, and sheds only the routes that cause an overload. It
	// appears in logs and metrics. Middleware fills it in.
	Route string
	// Tenant names who the call is for, so that a limit can be shared fairly.
	Tenant string
	// Priority says which calls to shed last.
	Priority Priority
	// NoWait makes a gate answer at once where it would otherwise wait.
	NoWait bool
	// CPU says how the process's cores are coping. Server middleware sets it.
	CPU CPU
	// Nested marks a call made for a request that a limiter further up has
	// admitted. Work is already spent on it, so a limiter lets that one shed first.
	Nested bool
	// Origin identifies the user's request for which the call is made, or is zero.
	// A full limiter gives calls with one Origin the same answer.
	Origin uint64
	// Cost is what the call takes from a rate, quota or stock. Less than 1
	// counts as 1. A concurrency limit gives every call one slot.
	Cost int
	// Patience, if set, is done once the call should wait no longer. A gate then
	// refuses it as if its wait had run out. Package admin sets it, so that a gate
	// that stops enforcing lets go of the calls that wait.
	Patience context.Context
}

// CPU describes the queue of goroutines that wait for a core. A call's latency
// shows that queue only after the call has waited in it.
type CPU uint8

// The states of that queue.
const (
	CPUFree    CPU = iota // nothing is known against the cores
	CPUBusy               // goroutines were waiting when calls were last refused
	CPUSwamped            // a long queue has stood, and each call admitted lengthens it
)
