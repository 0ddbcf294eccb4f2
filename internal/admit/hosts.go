package admit

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/backoff"
	"github.com/weir/weir/internal/pacer"
)

const (
	// maxHosts bounds what a client remembers. While that many hosts are busy or
	// refusing, calls to further ones are neither paced nor throttled.
	maxHosts = 4096
	// maxThrottles bounds a host's routes that back off separately. Any more count as one.
	maxThrottles = 256
	// sweepLength is how many hosts a new one looks at for a place to take.
	sweepLength = 8
	// settingsLast is how long a gate's MaxWait is remembered, as it is costly to find.
	settingsLast = time.Second
)

// hosts holds the hosts that have refused a call or stated a quota. Calls to any
// other cost one atomic load, or one look-up.
type hosts struct {
	count  atomic.Int32
	mu     sync.RWMutex
	byName map[string]*host
}

func (t *hosts) find(name string) *host {
	if t.count.Load() == 0 {
		return nil
	}
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byName[name]
}

// add returns the host with that name, or nil if there is no room for it.
func (t *hosts) add(name string) *host {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.byName[name]; h != nil {
		return h
	}
	looked := 0
	for other, h := range t.byName { // from a random place
		if h.pacer.Idle() {
			delete(t.byName, other)
		}
		if looked++; looked == sweepLength {
			break
		}
	}
	if len(t.byName) >= maxHosts {
		return nil
	}
	if t.byName == nil {
		t.byName = map[string]*host{}
	}
	h := &host{pacer: pacer.NewHost()}
	t.byName[strings.Clone(name)] = h
	t.count.Store(int32(len(t.byName)))
	return h
}

// A host is what a client knows of one server's refusals.
type host struct {
	pacer *pacer.Host

	mu        sync.Mutex
	throttles map[string]*throttle // by route, from its first 503
	maxWait   time.Duration
	askedAt   time.Time // for maxWait
}

type throttle struct {
	*backoff.Throttle
	retryAt atomic.Int64 // in Unix nanoseconds, as the server last asked
}

// throttle returns the route's throttle. If it has none, that is a new one or nil.
func (h *host) throttle(route string, create bool) *throttle {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.throttles[route]
	if t == nil && len(h.throttles) >= maxThrottles {
		route = ""
		t = h.throttles[route]
	}
	if t == nil && create {
		if h.throttles == nil {
			h.throttles = map[string]*throttle{}
		}
		t = &throttle{Throttle: backoff.New(backoff.Config{})}
		h.throttles[route] = t
	}
	return t
}

// maxWaitIn is how long a call with the given key might wait in gate.
func (h *host) maxWaitIn(gate weir.Gate, key string) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.askedAt) >= settingsLast {
		h.maxWait, h.askedAt = maxWait(gate, key), time.Now()
	}
	return h.maxWait
}
