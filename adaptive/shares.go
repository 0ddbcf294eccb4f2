package adaptive

import (
	"hash/maphash"

	"github.com/weir/weir"
)

// Priorities and tenants work by headroom. The calls that should be shed first
// are held to the limit, and the others may go above it by up to the headroom,
// according to their favour. Each call that does so keeps out one of the first
// kind, so the total soon returns to the limit. Nothing is reserved, and a share
// that goes unused is anybody's. Under MaxLimit, the headroom is cut out of the
// limit instead, and only while calls are being refused.
const (
	// leastHeadroom lets favoured calls that take 60% of a small backend's
	// capacity bunch up with less than one in a thousand refused.
	leastHeadroom = 16
	// fullFavour is the share of admissions of lower priority at which a call
	// has all the headroom: with fewer, there is little left to take from them.
	fullFavour = 0.05
	// Counts of admissions are halved after so many more, which bounds the
	// tenants remembered to about as many.
	priorityMemory, tenantMemory = 256, 1024
	// forgetAfter ordinary calls in a row, the limiter stops keeping shares.
	forgetAfter = 8 * tenantMemory
)

// shares tracks who has lately been admitted.
type shares struct {
	ordinary int // calls in a row that named neither tenant nor priority
	count    int // admissions

	byRank [weir.NumPriorities]float64

	seed  maphash.Seed
	usage map[uint64]usage // by the hash of a tenant, whose name may be long
	// Over all tenants, the sums of calls and of calls times load. Their ratio is
	// the load of the tenant that a typical admission belongs to.
	calls, loads uint64
	// These are one more than count when a call was last turned away, and when one
	// last had most of the favour, or zero.
	refusedAt, favouredAt int
}

// usage is a tenant's recent admissions. Its load is calls times cost, in whole
// numbers so that sums do not depend on the order of a map.
type usage struct{ calls, cost uint64 }

func cost(weights map[string]float64, tenant string) uint64 {
	const usual = 100_000 // leaves precision for the greatest weight
	if weight, ok := weights[tenant]; ok {
		return uint64(usual / weight)
	}
	return usual
}

func (s *shares) admitted(r *weir.Request, weights map[string]float64) {
	s.byRank[r.Priority.Rank()]++
	if r.Tenant != "" || len(s.usage) > 0 {
		key := maphash.String(s.seed, r.Tenant)
		u := s.usage[key]
		s.loads -= u.calls * u.calls * u.cost
		u = usage{u.calls + 1, cost(weights, r.Tenant)}
		s.usage[key], s.calls, s.loads = u, s.calls+1, s.loads+u.calls*u.calls*u.cost
	}

	s.count++
	if s.count%priorityMemory == 0 {
		for rank := range s.byRank {
			s.byRank[rank] /= 2
		}
	}
	if s.count%tenantMemory == 0 {
		s.halveUsage()
	}
}

func (s *shares) halveUsage() {
	s.calls, s.loads = 0, 0
	for key, u := range s.usage {
		if u.calls /= 2; u.calls == 0 {
			delete(s.usage, key)
			continue
		}
		s.usage[key], s.calls, s.loads = u, s.calls+u.calls, s.loads+u.calls*u.calls*u.cost
	}
}

// favour is the share of the headroom that r may use, from 0 to 1.
func (s *shares) favour(r *weir.Request, weights map[string]float64) float64 {
	var lower, higher, all float64
	for rank, n := range s.byRank {
		all += n
		if rank < r.Priority.Rank() {
			lower += n
		} else if rank > r.Priority.Rank() {
			higher += n
		}
	}
	favour := min(lower/max(all*fullFavour, 1), 1)
	if favour < 1 && len(s.usage) > 0 {
		// A tenant with half the typical load, or less, has all the headroom.
		load := float64((s.usage[maphash.String(s.seed, r.Tenant)].calls + 1) * cost(weights, r.Tenant))
		favour += (1 - favour) * clamp(2*(1-load*float64(s.calls)/float64(s.loads)), 0, 1)
	}
	if higher >= 1 {
		return favour / 3 // the rest is for the higher priority
	}
	return favour
}

// roomFor notes r's arrival, and returns the number in flight below which it is admitted.
func (l *Limiter) roomFor(r *weir.Request) int {
	if l.shares == nil {
		l.shares = &shares{seed: maphash.MakeSeed(), usage: map[uint64]usage{}}
		l.shut.Store(0)
	}
	s := l.shares
	if s.ordinary++; !ordinary(r) {
		s.ordinary = 0
	} else if s.ordinary > forgetAfter {
		l.shares = nil
	}
	if l.flight.Len() == 0 {
		s.refusedAt = 0
	}
	if room := l.usable(); !s.contended() && l.flight.active() < room {
		return room // favour could only add to it
	}
	room := l.roomOf(r)
	if l.flight.active() >= room {
		s.refusedAt = s.count + 1
	}
	return room
}

func (l *Limiter) roomOf(r *weir.Request) int {
	s, room := l.shares, l.usable()
	if s == nil {
		return room
	}
	// While a cut takes effect, the headroom is above the calls that it left in flight.
	l.backlog = min(l.backlog, l.flight.active())
	most := int(l.control.high) - l.flight.stuck
	low, high := room, min(max(room, l.backlog)+max(room, leastHeadroom), most)
	favour := s.favour(r, l.config.TenantWeights)
	if favour > 0.5 {
		s.favouredAt = s.count + 1
	}
	if s.contended() {
		low = min(low, most-most/3)
	}
	return low + int(favour*float64(high-low)+0.5)
}

// contended reports whether calls have lately been refused while others deserved favour.
func (s *shares) contended() bool {
	since := min(s.refusedAt, s.favouredAt)
	return since > 0 && s.count-since < priorityMemory
}
