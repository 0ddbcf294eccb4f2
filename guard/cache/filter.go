package cache

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/bits-and-blooms/bloom/v3"

	"github.com/weir/weir/internal/check"
)

// minFilterKeys, about 18 kB, gives a filter that starts nearly empty room to grow.
const minFilterKeys = 10_000

// FilterConfig configures a [Filter].
type FilterConfig[K comparable] struct {
	// List calls add for every key that exists. It is required.
	List func(ctx context.Context, add func(K)) error
	// FalsePositives is the share of unknown keys that may pass, while the keys
	// have no more than doubled since the last build: 1e-9 to 0.5. The default is 0.001.
	FalsePositives float64
}

// A Filter is a Bloom filter of the keys that exist. It never refuses a key that
// was listed or added. It is local to its process: a key made on another node is
// refused until it is added here or the filter is rebuilt. It is safe for
// concurrent use.
type Filter[K comparable] struct {
	config     FilterConfig[K]
	seed       maphash.Seed // random, so that nobody can work out keys that pass
	rebuilding sync.Mutex

	mu    sync.RWMutex
	bits  *bloom.BloomFilter
	added []digest // during a rebuild, which may have listed too early to see them; otherwise nil
}

type digest [8]byte

// NewFilter lists the keys and returns a filter of them.
func NewFilter[K comparable](ctx context.Context, c FilterConfig[K]) (*Filter[K], error) {
	if c.List == nil {
		return nil, errors.New("cache: List is required")
	}
	c.FalsePositives = cmp.Or(c.FalsePositives, 0.001)
	if err := check.First("cache", check.Range("FalsePositives", c.FalsePositives, 1e-9, 0.5)); err != nil {
		return nil, err
	}
	f := &Filter[K]{config: c, seed: maphash.MakeSeed()}
	if err := f.Rebuild(ctx); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Filter[K]) digest(key K) (d digest) {
	binary.LittleEndian.PutUint64(d[:], maphash.Comparable(f.seed, key))
	return d
}

// MayExist reports false only for a key that was neither listed nor added.
func (f *Filter[K]) MayExist(key K) bool {
	d := f.digest(key)
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.bits.Test(d[:])
}

// Add lets a key pass. Call it once the key exists, so that a later List has it.
// [Cache.Invalidate] does so, and also forgets that the key was not found.
func (f *Filter[K]) Add(key K) {
	d := f.digest(key)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bits.Add(d[:])
	if f.added != nil {
		f.added = append(f.added, d)
	}
}

// Rebuild lists the keys again, which drops deleted ones and resizes the filter.
// The old filter answers meanwhile, and stays if listing fails. Keys added
// meanwhile are kept.
func (f *Filter[K]) Rebuild(ctx context.Context) error {
	f.rebuilding.Lock()
	defer f.rebuilding.Unlock()
	f.mu.Lock()
	f.added = []digest{}
	f.mu.Unlock()
	var bits *bloom.BloomFilter
	defer func() { f.install(bits) }() // deferred, in case List panics

	var listed []digest
	if err := f.config.List(ctx, func(key K) { listed = append(listed, f.digest(key)) }); err != nil {
		return fmt.Errorf("cache: listing the filter's keys: %w", err)
	}
	bits = bloom.NewWithEstimates(uint(max(2*len(listed), minFilterKeys)), f.config.FalsePositives)
	addAll(bits, listed)
	return nil
}

// install ends a rebuild, which failed if bits is nil.
func (f *Filter[K]) install(bits *bloom.BloomFilter) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if bits != nil {
		addAll(bits, f.added)
		f.bits = bits
	}
	f.added = nil
}

func addAll(bits *bloom.BloomFilter, digests []digest) {
	for i := range digests {
		bits.Add(digests[i][:])
	}
}
