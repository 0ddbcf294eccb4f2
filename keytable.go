package weir

import (
	"hash/fnv"
	"hash/maphash"
	"math/bits"
	"slices"
)

// A keyTable holds a Keyed's entries, by Litwin's linear hashing. It has no lock.
//
// A map, with a slice to sweep it by, would be plainer. But from 10,000 keys to a
// million that takes 45 to 65 bytes a key against this table's 17, and the map
// keeps 35 to 56 of them after a flood of keys has gone.
type keyTable struct {
	// There are about as many buckets as entries, and never none.
	buckets []*keyedEntry
	len     int
	hash    func(string) uint64
}

// newKeyTable returns an empty table. A repeatable one, for simulations, orders
// its keys alike in every run. Any other hides which keys collide.
func newKeyTable(repeatable bool) keyTable {
	seed := maphash.MakeSeed()
	t := keyTable{buckets: make([]*keyedEntry, 1), hash: func(key string) uint64 { return maphash.String(seed, key) }}
	if repeatable {
		t.hash = func(key string) uint64 {
			h := fnv.New64a()
			h.Write([]byte(key))
			return h.Sum64() ^ h.Sum64()>>32
		}
	}
	return t
}

func (t *keyTable) bucket(key string) **keyedEntry {
	n := uint64(len(t.buckets))
	mask := uint64(1)<<bits.Len64(n) - 1
	i := t.hash(key) & mask
	if i >= n {
		i &= mask >> 1 // its bucket has not been split yet
	}
	return &t.buckets[i]
}

func (t *keyTable) find(key string) *keyedEntry {
	e := *t.bucket(key)
	for e != nil && e.key != key {
		e = e.next
	}
	return e
}

// add puts in an entry whose key is new.
func (t *keyTable) add(e *keyedEntry) {
	t.place(e)
	if t.len++; t.len > len(t.buckets) {
		last := len(t.buckets)
		split := last &^ (1 << (bits.Len(uint(last)) - 1))
		chain := t.buckets[split]
		t.buckets = append(t.buckets, nil)
		t.buckets[split] = nil
		t.place(chain)
	}
}

// place moves each entry of a chain to its bucket.
func (t *keyTable) place(chain *keyedEntry) {
	for chain != nil {
		e, head := chain, t.bucket(chain.key)
		chain, e.next = e.next, *head
		*head = e
	}
}

// deleteFunc removes the entries of bucket i for which drop is true.
func (t *keyTable) deleteFunc(i int, drop func(*keyedEntry) bool) {
	for link := &t.buckets[i]; *link != nil; {
		if e := *link; drop(e) {
			*link, e.next = e.next, nil
			t.len--
		} else {
			link = &e.next
		}
	}
	for last := len(t.buckets) - 1; last > 2*t.len; last-- {
		chain := t.buckets[last]
		t.buckets[last] = nil
		t.buckets = t.buckets[:last]
		t.place(chain)
	}
	if cap(t.buckets) > 4*len(t.buckets) {
		t.buckets = slices.Clone(t.buckets)
	}
}

func (t *keyTable) entries() []*keyedEntry {
	all := make([]*keyedEntry, 0, t.len)
	for _, e := range t.buckets {
		for ; e != nil; e = e.next {
			all = append(all, e)
		}
	}
	return all
}
