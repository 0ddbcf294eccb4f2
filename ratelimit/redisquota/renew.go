package redisquota

import (
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisroute"
)

// renew is the courier's job. It asks Redis until no call is waiting, or until
// other keys need the courier.
func (l *lease) renew() {
	q := l.quota
	l.mu.Lock()
	defer l.mu.Unlock()
	s := q.settings.Load()
	if l.advance(s, q.now()); l.alone && l.shard.isAway() && l.at-l.sentAt > s.timeout {
		l.cutOff, l.flying = true, false // it stood in line behind requests that hung
		l.batch = l.batch[:0]
		l.answerWaiters(s, "")
		l.recheckLater()
		return
	}
	for l.ask(); len(l.waiting) > 0 || l.owes && !l.alone; l.ask() {
		if l.shard.couriers.requeue(l.fly) {
			l.sentAt = l.at
			return
		}
	}
	l.flying = false
}

// ask makes one request. It unlocks the lease meanwhile.
func (l *lease) ask() {
	q := l.quota
	s := q.settings.Load()
	l.sentAt = q.now()
	l.advance(s, l.sentAt)
	r := l.request(s)
	l.batch = l.board(l.batch)
	wire := r.encode(q.seq.Add(1), l.batch)

	l.mu.Unlock()
	text, err := q.eval(q.ctx, quotaScript, l.key, q.node, wire).Text()
	unanswered := redisroute.Unanswered(err)
	var answer reply
	if err == nil {
		answer, err = decodeReply(text, len(l.batch))
	}
	l.mu.Lock()

	l.advance(s, q.now())
	late := l.at-l.sentAt > s.timeout
	l.shard.setAway(late || unanswered)
	if l.cutOff = err != nil; l.cutOff {
		q.note(failed(err))
		l.goAlone(s, nil)
	} else {
		l.accept(s, answer, late)
	}
	l.answerWaiters(s, answer.verdicts)
	if late || err != nil && !errors.Is(err, redis.ErrClosed) {
		l.recheckLater()
	}
}

// recheckLater has one lease of the shard ask again even if no call comes, so that
// a failure does not stay on record after Redis is back.
func (l *lease) recheckLater() {
	q, shard := l.quota, l.shard
	if shard.rechecking.Swap(true) {
		return
	}
	time.AfterFunc(recheckPause, func() {
		shard.rechecking.Store(false)
		if q.ctx.Err() != nil || q.link.Err() == nil && !shard.isAway() {
			return
		}
		s := q.settings.Load()
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.advance(s, q.now()); !l.launch(s) {
			l.recheckLater()
		}
	})
}

func (l *lease) request(s *settings) request {
	d := &l.demand
	d.fold(l.at, l.last.interval)
	r := request{rate: s.Rate, burst: s.burst, demand: d.rate(), cost: d.cost(), spare: l.spare, most: 1}
	r.seenAt, r.seenLeft, r.audit = l.last.at, l.last.left, l.quota.auditDue(s, l.at, l.last.at == 0)
	r.gap = r.cost / r.demand
	if !d.busy() {
		r.most = max(quietClaim*r.demand/s.Rate, s.fallback)
	} else if !s.Exact || l.alone {
		l.ahead = min(max(aheadSeconds*max(r.demand, d.surge), heldCalls*r.cost), s.burst)
		r.want = max(l.ahead-l.tokens, minRate)
		if l.alone {
			r.want = minRate // its share is all that it may use
		}
	}
	if l.tokens < 0 {
		r.spare, l.tokens = r.spare+l.tokens, 0
	}
	if l.claimed && (l.cutOff || l.at < l.expiry()) {
		r.had = l.last.claim
	}
	l.spare, l.owes = 0, false
	return r
}

// accept takes in a reply. A node stays alone until one comes in time.
func (l *lease) accept(s *settings, answer reply, late bool) {
	if !late {
		l.quota.note(nil)
	}
	if answer.evicting {
		l.quota.noteEvicting(s, l.at)
	}
	if answer.truce {
		l.last.interval, l.last.life, l.grantedAt = answer.interval, answer.life, l.sentAt
		l.goAlone(s, nil)
		return
	}
	answer.leased = answer.leased && !s.Exact
	if !answer.leased {
		answer.drip = 0
		if l.alone && !late {
			l.tokens = min(l.tokens, 0) // Redis was never charged for them
		}
	}
	if answer.left < 0 { // a call on credit found nothing to pay with
		answer.pause = answer.interval
	}
	l.last, l.grantedAt, l.claimed, l.alone = answer, l.sentAt, true, late
	l.tokens += answer.extra
	l.spill(s)
}

// answerWaiters answers the batch, and those behind it that need no other request.
func (l *lease) answerWaiters(s *settings, verdicts string) {
	for i, w := range l.batch {
		granted := i < len(verdicts) && verdicts[i] == 'y'
		switch {
		case w.state != gone && granted:
			w.answer(nil)
		case w.state != gone:
			w.answer(l.take(s, float64(w.cost)))
		case granted && w.err != nil:
			l.refund(s, float64(w.cost))
		}
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(w *waiter) bool {
		cost := float64(w.cost)
		if !l.alone && l.tokens < cost && !l.short(s) {
			return false
		}
		w.answer(l.take(s, cost))
		return true
	})
}
