package cache

import (
	"context"
	"time"
)

// Shared is a tier that the caches of a fleet have in common. If it is also a
// weir.Reporter, its readings join the cache's.
type Shared[K comparable, V any] interface {
	// Fetch returns the key's record. If it has none that is younger than its
	// RefreshAge, it calls load, unless another node is already doing so. It
	// calls load if the tier cannot be reached, too. With load's error it
	// returns the older record, or the zero Record if there is none.
	Fetch(ctx context.Context, key K, load func() (Record[V], error)) (Record[V], error)
	// Invalidate drops the key's record, and bars loads in flight from storing one.
	Invalidate(key K) error
}

// A Record is the result of a load. It holds ages and no times, so that nodes
// need not agree on the time.
type Record[V any] struct {
	Value V
	// Absent means that the key does not exist.
	Absent bool
	// Age is the time since the load ended.
	Age time.Duration
	// From RefreshAge the record is due to be loaded again, from StaleAge it is
	// served only for want of better, and from DropAge it is not served.
	RefreshAge, StaleAge, DropAge time.Duration
	// Invalidated marks a value whose key was invalidated while it was loading.
	// It goes to the callers that were waiting, and is not stored.
	Invalidated bool
}
