package weir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/ticket"
)

const (
	// By default there is room for many users' rates, which are small, but idle
	// gates, such as limiters for many hosts, are kept only among the first few.
	defaultMaxKeys, defaultKeep = 100_000, 10_000
	// maxKeyBytes is well above any host, route or user name.
	maxKeyBytes = 1024
	// keepIdle outlasts a lull, so that a limiter keeps what it has learned.
	keepIdle = 5 * time.Minute
	// Every sweepEvery'th call looks at about sweepLength keys for idle ones, as
	// does a new key that needs room. That bounds the time the lock is held.
	sweepEvery  = 256
	sweepLength = 64
)

// An Idler is a gate with state that outlives its permits, such as spent tokens.
type Idler interface {
	// Idle reports whether a new gate could take this one's place without
	// letting through calls that this one would refuse.
	Idle() bool
}

func idle(g Gate) bool {
	i, ok := as[Idler](g)
	return !ok || i.Idle()
}

// KeyedConfig configures a [Keyed].
type KeyedConfig struct {
	// New makes the gate for a key. It is required, and must not block.
	New func(key string) (Gate, error)
	// MaxKeys bounds the number of gates. By default that is 100,000, and idle
	// ones are dropped to stay near 10,000.
	MaxKeys int
	// Clock replaces the system clock.
	Clock Clock
}

// Keyed is a gate that holds one gate for each [Request] Key.
//
// It drops a gate only when that gate is idle: no permit is out and, if it is
// an [Idler], it says so. Idle gates go after five unused minutes, or sooner to
// make room. A new key for which no room is found is refused with [KeyLimit],
// as is a key of more than 1,024 bytes.
type Keyed struct {
	newGate func(string) (Gate, error)
	maxKeys int
	keep    int // from this many keys on, idle gates go at once
	now     func() time.Duration
	refused [NumPriorities]atomic.Uint64
	routes  routeNames

	mu      sync.RWMutex
	calls   atomic.Uint32
	table   keyTable
	hand    int   // the bucket last swept
	dropped Stats // the totals of gates that are gone
	// droppedRoutes are those of their routes.
	droppedRoutes routeSum
}

type keyedEntry struct {
	key  string
	gate Gate
	next *keyedEntry
	// held counts the calls that have the gate. It rises only under Keyed.mu.
	held atomic.Int32
	// quietSince is a second after which no call has begun, or zero if one has
	// begun since the last sweep.
	quietSince atomic.Uint32
}

type keyedCall struct {
	Permit
	entry *keyedEntry
}

var keyedTickets ticket.Pool[keyedCall, Outcome]

// NewKeyed returns a Keyed with no keys, or an error that names the bad field.
func NewKeyed(c KeyedConfig) (*Keyed, error) {
	if c.New == nil {
		return nil, errors.New("weir: KeyedConfig.New is required")
	}
	if c.MaxKeys < 0 {
		return nil, fmt.Errorf("weir: KeyedConfig.MaxKeys is %d, and must not be negative", c.MaxKeys)
	}
	start := time.Now()
	k := &Keyed{
		newGate: c.New,
		maxKeys: cmp.Or(c.MaxKeys, defaultMaxKeys),
		keep:    cmp.Or(c.MaxKeys, defaultKeep),
		now:     func() time.Duration { return time.Since(start) },
		table:   newKeyTable(c.Clock != nil),

		droppedRoutes: routeSum{},
	}
	if c.Clock != nil {
		k.now = c.Clock.Now
	}
	return k, nil
}

// Acquire asks the gate for r.Key, making it first if need be.
func (k *Keyed) Acquire(ctx context.Context, r Request) (Permit, error) {
	e := k.find(r.Key)
	if e == nil {
		var err error
		if e, err = k.insert(r); err != nil {
			return Permit{}, err
		}
	}
	admitted := false
	defer func() { // deferred, in case the gate panics
		if !admitted {
			e.held.Add(-1)
		}
	}()
	permit, err := e.gate.Acquire(ctx, r)
	if err != nil {
		return Permit{}, err
	}
	admitted = true
	return NewPermit(keyedTickets.Issue(keyedCall{permit, e})), nil
}

func (c keyedCall) End(o Outcome) {
	defer c.entry.held.Add(-1)
	c.Done(o)
}

// find starts a call on the key's entry, if it has one.
func (k *Keyed) find(key string) *keyedEntry {
	k.mu.RLock()
	e := k.table.find(key)
	if e != nil {
		e.held.Add(1)
		if e.quietSince.Load() != 0 {
			e.quietSince.Store(0)
		}
	}
	k.mu.RUnlock()
	if k.calls.Add(1)%sweepEvery == 0 && k.mu.TryLock() {
		defer k.mu.Unlock()
		k.sweep(sweepLength)
	}
	return e
}

// insert starts a call on a new entry.
func (k *Keyed) insert(r Request) (*keyedEntry, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.table.find(r.Key)
	if e == nil {
		if len(r.Key) > maxKeyBytes || !k.makeRoom() {
			k.refused[r.Priority.Rank()].Add(1)
			return nil, Reject(KeyLimit, 0)
		}
		key := strings.Clone(r.Key) // r.Key may be a slice of something large
		gate, err := k.newGate(key)
		if err != nil {
			return nil, fmt.Errorf("weir: making the gate for key %q: %w", key, err)
		}
		e = &keyedEntry{key: key, gate: gate}
		e.quietSince.Store(k.second())
		k.table.add(e)
	}
	e.held.Add(1)
	return e, nil
}

func (k *Keyed) makeRoom() bool {
	k.sweep(2) // more than one, so that old keys go faster than new ones come
	for tries := 0; k.table.len == k.maxKeys && tries < sweepLength; tries++ {
		k.sweep(2)
	}
	return k.table.len < k.maxKeys
}

// second is the time in seconds, and never zero.
func (k *Keyed) second() uint32 { return uint32(k.now()/time.Second) + 1 }

// sweep looks at the next n buckets, and drops the entries that are idle and
// have not been used since the last look.
func (k *Keyed) sweep(n int) {
	now := k.second()
	for range min(n, len(k.table.buckets)) {
		k.hand = (k.hand + 1) % len(k.table.buckets)
		k.table.deleteFunc(k.hand, func(e *keyedEntry) bool {
			if e.quietSince.CompareAndSwap(0, now) {
				return false
			}
			quiet := time.Duration(int32(now-e.quietSince.Load())) * time.Second
			if k.table.len < k.keep && quiet < keepIdle || e.held.Load() != 0 || !idle(e.gate) {
				return false
			}
			stats := statsOf(e.gate)
			k.dropped.merge(stats.totals())
			for _, r := range stats.Routes {
				k.droppedRoutes.add(k.routes.of(r.Route), RouteStats{Admitted: r.Admitted, Rejected: r.Rejected})
			}
			return true
		})
	}
}

// All yields the keys and gates held at the time of the call.
func (k *Keyed) All() iter.Seq2[string, Gate] {
	k.mu.RLock()
	entries := k.table.entries()
	k.mu.RUnlock()
	return func(yield func(string, Gate) bool) {
		for _, e := range entries {
			if !yield(e.key, e.gate) {
				return
			}
		}
	}
}

// Idle reports whether every gate is idle.
func (k *Keyed) Idle() bool {
	for _, gate := range k.All() {
		if !idle(gate) {
			return false
		}
	}
	return true
}

// Stats adds up the amounts of all gates, dropped ones included, and gives the
// worst of their latencies and levels. Routes of one name are added up likewise,
// and those past the first 256 as "(other)". Its cost grows with the number of keys.
func (k *Keyed) Stats() Stats {
	var sum Stats
	k.mu.RLock()
	entries := k.table.entries()
	sum.merge(&k.dropped)
	routes := maps.Clone(k.droppedRoutes)
	k.mu.RUnlock()

	for _, e := range entries {
		stats := statsOf(e.gate)
		stats.Decisions = slices.Clone(stats.Decisions)
		for i := range stats.Decisions {
			stats.Decisions[i].Key = e.key
		}
		sum.merge(&stats)
		for _, r := range stats.Routes {
			routes.add(k.routes.of(r.Route), r)
		}
	}
	sum.Routes = routes.sorted()
	own := Stats{Readings: []Reading{{Name: "keys", Help: "Keys that have a gate.", Value: float64(len(entries))}}}
	for rank := range k.refused {
		own.RejectedBy[KeyLimit][rank] = k.refused[rank].Load()
		own.Rejected += own.RejectedBy[KeyLimit][rank]
	}
	sum.merge(&own)
	return sum
}
