package redisquota

import "slices"

// renew is the courier's job. It asks Redis until no call is waiting.
func (l *lease) renew() {
	q := l.quota
	l.mu.Lock()
	defer l.mu.Unlock()
	for again := true; again; again = len(l.waiting) > 0 || l.owes && !l.alone {
		s := q.settings.Load()
		l.sentAt = q.now()
		l.advance(s, l.sentAt)
		r := l.request(s)
		l.batch = l.board(l.batch)
		l.wire = r.encode(l.wire[:0], q.seq.Add(1), l.batch)

		l.mu.Unlock()
		q.requests.Add(1)
		text, err := quotaScript.Run(q.ctx, q.client, []string{l.key}, q.node, l.wire).Text()
		var answer reply
		if err == nil {
			answer, err = decodeReply(text, len(l.batch))
		}
		l.mu.Lock()

		l.advance(s, q.now())
		if l.cutOff = err != nil; l.cutOff {
			q.note(failed(err))
			l.goAlone(s, nil)
		} else {
			l.accept(s, answer)
		}
		l.answerWaiters(s, answer.verdicts)
	}
	l.flying = false
}

func (l *lease) request(s *settings) request {
	d := &l.demand
	d.fold(l.at, l.last.interval)
	r := request{rate: s.Rate, burst: s.burst, demand: d.rate(), cost: d.cost(), spare: l.spare, most: 1}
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
func (l *lease) accept(s *settings, answer reply) {
	late := l.at-l.sentAt > s.timeout
	if !late {
		l.quota.note(nil)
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
