package ratelimit

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
)

// The generation of a permit on a sheet packs its cost, its place and, in the top
// 32 bits, its time.
const (
	costBits  = 26
	costMask  = 1<<costBits - 1
	placeBits = 6
	sheetSize = 1 << placeBits
)

// issue returns the permit of a call that was charged cost at the given time.
func (g *gate[M, P]) issue(at time.Duration, cost int64) weir.Permit {
	if g.endedTurn.Load() == g.turn && cost <= math.MaxUint32 {
		if g.turn++; g.turn == 0 {
			g.needAnnex().turns += math.MaxUint32 + 1
		}
		g.turnAt = at
		return weir.NewPermit((*ownSlot[M, P])(g), uint64(cost)<<32|uint64(g.turn))
	}
	s := g.sheet
	if s == nil || s.issued%sheetSize == 0 || (at-s.at).Abs() > math.MaxInt32 || cost&^costMask != s.cost {
		s = g.newSheet(at, cost)
	}
	place := s.issued % sheetSize
	s.issued++
	return weir.NewPermit(s, uint64(at-s.at)<<(costBits+placeBits)|place<<costBits|uint64(cost-s.cost))
}

// The gate is itself the slot of one permit at a time, so that a quiet one needs
// no more memory. That permit's generation is its cost and its turn.
type ownSlot[M any, P meterOf[M]] gate[M, P]

func (s *ownSlot[M, P]) Release(generation uint64, o weir.Outcome) {
	g, turn := (*gate[M, P])(s), uint32(generation)
	if o == weir.Success {
		g.endedTurn.CompareAndSwap(turn-1, turn)
	} else if g.endedTurn.Load() == turn-1 {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.endedTurn.CompareAndSwap(turn-1, turn) {
			g.settle(o, g.turnAt, int64(generation>>32))
		}
	}
}

// A sheet is the slot of up to 64 permits that overlap, and keeps one bit for each.
// A pooled ticket for each would cost a crowd as much as all the rest of a call.
type sheet struct {
	ended  atomic.Uint64 // by place
	book   *book
	at     time.Duration // each permit has its own time and cost as an offset from these
	cost   int64
	issued uint64 // by this sheet and those before it, under the gate's lock
}

// A book is what a gate's sheets share.
type book struct {
	ended atomic.Uint64
	gate  interface {
		end(o weir.Outcome, takenAt time.Duration, cost int64)
	}
}

func (g *gate[M, P]) newSheet(at time.Duration, cost int64) *sheet {
	s := &sheet{at: at, cost: cost &^ costMask}
	if old := g.sheet; old != nil {
		s.book, s.issued = old.book, old.issued
	} else {
		s.book = &book{gate: g}
	}
	g.sheet = s
	return s
}

func (s *sheet) Release(generation uint64, o weir.Outcome) {
	switch bit := uint64(1) << (generation >> costBits % sheetSize); {
	case s.ended.Or(bit)&bit != 0:
	case o == weir.Success:
		s.book.ended.Add(1)
	default:
		s.book.gate.end(o, s.at+time.Duration(int64(generation)>>(costBits+placeBits)), s.cost+int64(generation&costMask))
	}
}

func (g *gate[M, P]) end(o weir.Outcome, takenAt time.Duration, cost int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sheet.book.ended.Add(1)
	g.settle(o, takenAt, cost)
}

// settle ends a call that did not succeed.
func (g *gate[M, P]) settle(o weir.Outcome, takenAt time.Duration, cost int64) {
	g.count(endedAs + counter(o-weir.Failure))
	if o == weir.Unused {
		g.refund(takenAt, cost)
	}
}

// permits counts those that the gate has issued, and those that have ended.
func (g *gate[M, P]) permits() (issued, ended uint64) {
	if issued = uint64(g.turn); g.annex != nil {
		issued += g.annex.turns
	}
	if ended = issued - uint64(g.turn-g.endedTurn.Load()); g.sheet != nil {
		issued, ended = issued+g.sheet.issued, ended+g.sheet.book.ended.Load()
	}
	return issued, ended
}
