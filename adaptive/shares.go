package adaptive

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/weir/weir"
)

// Priorities and tenants work by headroom. The calls that should be shed first
// are held to the limit, and the others may go above it by up to the headroom,
// according to their favour. Each call that does so keeps out one of the first
// kind, so the total soon returns to the limit. Nothing is reserved, and a share
// that goes unused is anybody's. Under MaxLimit, the headroom is cut out of the
// limit instead, and only while calls are being refused.
const (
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
	// Over all tenants, the sums of work and of work times load. Their ratio is
	// the load of the tenant that a typical moment of work belongs to.
	work, loads float64
	// These are one more than count when a call was last turned away, and when one
	// last had most of the favour, or zero.
	refusedAt, favouredAt int
}

// usage is what a tenant has lately been given. Its load is its work over its weight.
type usage struct {
	calls, work, weight float64
	// took is how long its calls take, in seconds. Each is charged that as it is admitted.
	took float64
}

func weight(weights map[string]float64, tenant string) float64 { return cmp.Or(weights[tenant], 1) }

// admitted charges for a call, at the usual time if it is its tenant's first. It
// returns the key for ended, or zero if tenants play no part.
func (s *shares) admitted(r *weir.Request, usual time.Duration, weights map[string]float64) (key uint64) {
	s.byRank[r.Priority.Rank()]++
	if r.Tenant != "" || len(s.usage) > 0 {
		key = maphash.String(s.seed, r.Tenant)
		u := s.usage[key]
		u.weight, u.took = weight(weights, r.Tenant), cmp.Or(u.took, max(usual, time.Microsecond).Seconds())
		s.work, s.loads = s.work+u.took, s.loads+u.took*(2*u.work+u.took)/u.weight
		u.calls, u.work = u.calls+1, u.work+u.took
		s.usage[key] = u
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
	return key
}

// ended learns how long a tenant's calls take.
func (s *shares) ended(key uint64, took time.Duration) {
	if u, ok := s.usage[key]; ok {
		u.took += (took.Seconds() - u.took) / recentMemory
		s.usage[key] = u
	}
}

func (s *shares) halveUsage() {
	s.work, s.loads = s.work/2, s.loads/4
	for key, u := range s.usage {
		if u.calls, u.work = u.calls/2, u.work/2; u.calls < 1 {
			delete(s.usage, key)
		} else {
			s.usage[key] = u
		}
	}
}

// favour is the share of the headroom that r may use, from 0 to 1. Fair is what it
// deserves among calls of its own priority, whoever its tenant is.
func (l *Limiter) favour(r *weir.Request, fair float64) float64 {
	s := l.shares
	if s == nil {
		return fair
	}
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
		u := s.usage[maphash.String(s.seed, r.Tenant)]
		load := (u.work + cmp.Or(u.took, s.work/(2*tenantMemory))) / weight(l.config.TenantWeights, r.Tenant)
		fair = max(fair, min(2*(1-load*s.work/s.loads), 1))
	}
	if favour += (1 - favour) * fair; higher >= 1 {
		favour /= 3 // the rest is for the higher priority
	}
	if favour > 0.5 {
		s.favouredAt = s.count + 1
	}
	return favour
}

// noteShares takes in r's arrival.
func (l *Limiter) noteShares(r *weir.Request) {
	if l.shares == nil {
		l.shares = &shares{seed: maphash.MakeSeed(), usage: map[uint64]usage{}}
		l.shut.Store(nil)
	}
	s := l.shares
	if s.ordinary++; !ordinary(r) {
		s.ordinary = 0
	} else if s.ordinary > forgetAfter {
		l.shares = nil
	}
	if l.inFlight == 0 {
		s.refusedAt = 0
	}
}

// contended reports whether calls have lately been refused while others deserved favour.
func (s *shares) contended() bool {
	since := min(s.refusedAt, s.favouredAt)
	return since > 0 && s.count-since < priorityMemory
}
