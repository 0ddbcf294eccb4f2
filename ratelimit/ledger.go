package ratelimit

import (
	"math"
	"sync"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/latency"
	"github.com/weir/weir/internal/list"
	"github.com/weir/weir/internal/water"
)

type counter int

const (
	endedAs     counter = 0                                     // one for each outcome but Success
	refusedAt           = endedAs + counter(weir.NumOutcomes-1) // one for each priority
	numCounters         = refusedAt + counter(weir.NumPriorities)
)

// A ledger holds a gate's figures in few bytes, under the gate's lock.
type ledger struct {
	annex *annex
	mark  water.Mark
	// offered and offeredBefore are the units asked for in this period and the last.
	offered, offeredBefore float32
	// counts carry into annex.carries when they wrap.
	counts [numCounters]uint16
}

// An annex holds what only a busy gate needs.
type annex struct {
	queue   list.List[waiter]
	queued  int64     // their cost
	spare   sync.Pool // of waiters whose calls have left
	waits   latency.Sketch
	carries [numCounters]uint64
	turns   uint64 // the carry of gate.turn
}

func (l *ledger) needAnnex() *annex {
	if l.annex == nil {
		l.annex = &annex{}
	}
	return l.annex
}

func (l *ledger) count(c counter) {
	if l.counts[c]++; l.counts[c] == 0 {
		l.needAnnex().carries[c] += math.MaxUint16 + 1
	}
}

func (l *ledger) total(c counter) uint64 {
	if l.annex == nil {
		return uint64(l.counts[c])
	}
	return uint64(l.counts[c]) + l.annex.carries[c]
}

// endPeriod starts the period that holds now.
func (l *ledger) endPeriod(p *plan, last, now time.Duration) {
	l.mark.Observe(last, l.utilisation(p), 0)
	l.offeredBefore, l.offered = l.offered, 0
	if now>>p.periodBits > last>>p.periodBits+1 {
		l.offeredBefore = 0
	}
}

func (l *ledger) utilisation(p *plan) float64 {
	if p.rate == 0 {
		return 0
	}
	return float64(max(l.offered, l.offeredBefore)) / (p.rate * (time.Duration(1) << p.periodBits).Seconds())
}

// report fills in s, given the counts of permits.
func (l *ledger) report(p *plan, now time.Duration, issued, ended uint64, s *weir.Stats) {
	s.Admitted = issued
	s.InFlight = int(s.Admitted - ended)
	s.Completed[weir.Success] = ended
	for o := weir.Failure; o <= weir.Unused; o++ {
		s.Completed[o] = l.total(endedAs + counter(o-weir.Failure))
		s.Completed[weir.Success] -= s.Completed[o]
	}
	for rank := range weir.NumPriorities {
		s.RejectedBy[p.reason][rank] = l.total(refusedAt + counter(rank))
		s.Rejected += s.RejectedBy[p.reason][rank]
	}
	if l.annex != nil {
		l.annex.waits.AddTo(&s.Wait)
	}
	s.Utilisation = l.utilisation(p)
	l.mark.Observe(now, s.Utilisation, 0)
	s.Level = l.mark.Level(now)
}
