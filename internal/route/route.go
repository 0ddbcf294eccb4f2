// Package route names the kind of an HTTP call where no router says what it is,
// as in "GET /orders/{id}".
//
// A name goes into logs and labels, and a path may hold anything. Nothing in the
// traffic tells a popular user's name from a word of the API, so only everyday
// words are spelled out. Identifiers become {id}. Any other word that keeps
// coming back gets a route of its own, with a checksum in its place, as in
// "GET /{word-3f2a}/{id}", which is the same on every machine.
package route

import (
	"hash/maphash"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
)

// Other is the name of the calls that have none of their own yet.
const Other = "(other)"

const (
	// maxRoutes is about as many as a limiter tells apart.
	maxRoutes = 256
	// The first namedOnSight routes that are all everyday words need no answer to
	// be named. That covers most services, and leaves room if a scanner comes first.
	namedOnSight = 64
	// Any other is named after answersNeeded answers, which few random paths get.
	answersNeeded = 3
	// maxSiblings bounds the routes that differ only in their checksums. More
	// than that are a service's data, and not its API.
	maxSiblings = 64
	// A route that has had settledCalls calls keeps its name for good.
	settledCalls = 16
	// maxCandidates bounds the paths whose answers are being counted.
	maxCandidates = 2048
)

// A Namer names calls. Its memory is bounded, and naming a call on a known route
// takes no lock or allocation. The zero value is ready, and safe for concurrent use.
type Namer struct {
	routes atomic.Pointer[map[string]*entry] // by shape; replaced, never changed

	mu         sync.Mutex
	seed       maphash.Seed
	candidates map[uint64]uint8 // answers, by the hash of a shape
	added      uint64
}

type entry struct {
	name   string
	family string // the name with {id} for each checksum
	serial uint64
	calls  atomic.Int32 // up to settledCalls
}

// Name returns the route of a call, given the Path of its URL. Unless the name is
// final it is a broader one, or [Other], and the caller should tell [Namer.Learn]
// how the call was answered.
func (n *Namer) Name(method, path string) (name string, final bool) {
	var buf [maxShape]byte
	if name, ok := n.find(appendShape(buf[:0], method, path, foldIDs)); ok {
		return name, true
	}
	own := appendShape(buf[:0], method, path, foldMembers)
	if name, ok := n.find(own); ok {
		return name, true
	}
	var familyBuf [maxShape]byte
	family := appendShape(familyBuf[:0], method, path, foldUnknown)
	plain := string(own) == string(family)
	if name, ok := n.find(family); ok {
		return name, plain
	}
	if plain && len(n.table()) < namedOnSight {
		n.mu.Lock()
		defer n.mu.Unlock()
		name := string(own)
		n.add(name, name, name)
		return name, true
	}
	return Other, false
}

// Learn notes the status with which a call was answered, or zero if it timed out or
// failed without one. Answers that a wrong path would get do not count.
func (n *Namer) Learn(method, path string, status int) {
	if status/100 == 4 && status != http.StatusTooManyRequests || status == http.StatusNotImplemented {
		return
	}
	var ownBuf, familyBuf [maxShape]byte
	own := appendShape(ownBuf[:0], method, path, foldMembers)
	family := appendShape(familyBuf[:0], method, path, foldUnknown)

	n.mu.Lock()
	defer n.mu.Unlock()
	if n.recurs(own) {
		n.add(string(own), string(appendShape(nil, method, path, maskUnknown)), string(family))
	} else if string(own) != string(family) && n.recurs(family) {
		name := string(family)
		n.add(name, name, name)
	}
}

func (n *Namer) table() map[string]*entry {
	if routes := n.routes.Load(); routes != nil {
		return *routes
	}
	return nil
}

func (n *Namer) find(shape []byte) (name string, ok bool) {
	e := n.table()[string(shape)]
	if e == nil {
		return "", false
	}
	if e.calls.Load() < settledCalls {
		e.calls.Add(1)
	}
	return e.name, true
}

// recurs counts an answer, and reports whether the shape has now earned a name.
func (n *Namer) recurs(shape []byte) bool {
	if n.table()[string(shape)] != nil {
		return false
	}
	if n.candidates == nil {
		n.seed, n.candidates = maphash.MakeSeed(), map[uint64]uint8{}
	} else if len(n.candidates) >= maxCandidates {
		clear(n.candidates)
	}
	key := maphash.Bytes(n.seed, shape)
	if n.candidates[key]++; n.candidates[key] < answersNeeded {
		return false
	}
	delete(n.candidates, key)
	return true
}

// add names a shape, if there is room or a route that has not settled can make some.
func (n *Namer) add(shape, name, family string) {
	routes := n.table()
	if routes[shape] != nil {
		return
	}
	sibling := func(e *entry) bool { return e.family == family && e.name != family }
	siblings := 0
	for _, e := range routes {
		if sibling(e) {
			siblings++
		}
	}
	crowded := name != family && siblings >= maxSiblings
	var evicted string
	if crowded || len(routes) >= maxRoutes {
		evicted = leastUsed(routes, func(e *entry) bool { return !crowded || sibling(e) })
		if evicted == "" {
			return
		}
	}
	next := make(map[string]*entry, len(routes)+1)
	maps.Copy(next, routes)
	delete(next, evicted)
	n.added++
	next[shape] = &entry{name: name, family: family, serial: n.added}
	n.routes.Store(&next)
}

// leastUsed returns the shape of the eligible route with the fewest calls, and the
// oldest of those, or "" if all have settled.
func leastUsed(routes map[string]*entry, eligible func(*entry) bool) (least string) {
	fewest, oldest := int32(settledCalls), uint64(0)
	for shape, e := range routes {
		if calls := e.calls.Load(); eligible(e) && (calls < fewest || calls == fewest && e.serial < oldest) {
			least, fewest, oldest = shape, calls, e.serial
		}
	}
	return least
}
