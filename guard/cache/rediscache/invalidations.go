package rediscache

import (
	"hash/maphash"
	"sync"
)

// rememberedKeys is the least number of keys whose invalidations a node keeps
// apart. Twice that many take about 5 MB.
const rememberedKeys = 100_000

var seed = maphash.MakeSeed()

// invalidations holds when this node invalidated each key, on Redis's clock, because
// a restart or a failover can bring a deleted record back.
type invalidations struct {
	mu           sync.Mutex
	newer, older generation
	forgotten    int64 // the latest time of any that no longer fits
}

type generation struct {
	at     map[uint64]int64 // by the key's hash: a collision only costs a load
	latest int64
}

func (v *invalidations) add(key string, at int64) {
	hash := maphash.String(seed, key)
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.newer.at == nil || len(v.newer.at) == rememberedKeys {
		v.forgotten, v.older, v.newer = max(v.forgotten, v.older.latest), v.newer, generation{at: map[uint64]int64{}}
	}
	v.newer.at[hash], v.newer.latest = max(v.newer.at[hash], at), max(v.newer.latest, at)
}

// latest returns a time no earlier than the key's last invalidation, or zero.
func (v *invalidations) latest(key string) int64 {
	hash := maphash.String(seed, key)
	v.mu.Lock()
	defer v.mu.Unlock()
	return max(v.forgotten, v.older.at[hash], v.newer.at[hash])
}
