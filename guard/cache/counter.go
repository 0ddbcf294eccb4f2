package cache

import (
	"sync/atomic"
	"unsafe"
)

// lines is prime, since stacks lie at multiples of a power of two.
const lines = 61

// A counter is spread over cache lines, so that cores seldom contend for one.
// otter's own finds its line through a sync.Pool, which adds a fifth to a hit.
type counter [lines]struct {
	n atomic.Uint64
	_ [56]byte
}

// add picks a line by where the goroutine's stack lies, which is free to find.
func (c *counter) add() {
	const smallestStack = 2048
	var onStack byte
	c[uintptr(unsafe.Pointer(&onStack))/smallestStack%lines].n.Add(1)
}

func (c *counter) total() (sum uint64) {
	for i := range c {
		sum += c[i].n.Load()
	}
	return sum
}
