package pacer

import (
	"cmp"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/backoff"
)

const (
	// gentleStart is the first rate of calls that can wait, when nothing better is
	// known. Guessing low costs them a second or two.
	gentleStart = 10
	// Turns that nobody wants are saved for up to savings, so that a client which
	// works in bursts keeps them. A refusal forfeits them.
	savings = time.Minute
	// timerSlack is how late a timer may ring without losing turns.
	timerSlack = 10 * time.Millisecond
	// trialFloor is the part of the rate lately accepted that scattered refusals may
	// cut to. It is deep enough for a trial, and keeps a futile one cheap.
	trialFloor = 0.7
	// Pacing ends after this many horizons in which no call was refused or held.
	lapseAfter = 4
)

// overdraft is how many turns a call that cannot wait may borrow, by rank. When
// turns are short, the higher priorities' debt shuts out the lower ones.
var overdraft = [weir.NumPriorities]float64{0, 2, 8, 16}

// A pacer gives out the turns of one quota. Its host's lock guards it.
type pacer struct {
	journal   journal
	suspicion suspicion
	trial     backoff.Trial
	search    *search // nil while calls are not paced
	promise   promise
	stated    stated
	fates     backoff.Fates

	credit   float64 // turns in hand
	creditAt time.Duration
	lastTurn time.Duration
	unheld   float64 // calls accepted since one last had to wait or go without
	patient  bool    // the latest call could wait
	// epoch counts the events that void the turns given out, whose calls may still
	// be waiting at the user's gate.
	epoch uint64

	line  line
	timer *time.Timer // for the first in line
}

// advance passes on the answers that are known by now, and adds the turns earned.
func (p *pacer) advance(now time.Duration) {
	if p.search != nil {
		most := p.search.rate * savings.Seconds()
		if len(p.line) > 0 {
			most = p.search.rate * timerSlack.Seconds()
		}
		p.credit = min(p.credit+p.search.rate*(now-p.creditAt).Seconds(), 1+most)
	}
	p.creditAt = now
	for c, ok := p.journal.next(now); ok; c, ok = p.journal.next(now) {
		p.observe(c, now)
	}
}

func (p *pacer) observe(c call, now time.Duration) {
	if !c.refused {
		p.promise.accepted(c.sent)
	}
	round, ended := p.trial.Observe(c.sent, c.refused)
	switch {
	case p.search == nil:
		if p.suspicion.observe(c) {
			p.start(now)
		}
	case round.Futile:
		p.search = nil
		p.suspicion = suspicion{excuse: round.Excuse()}
	case c.refused:
		p.search.refused(c, now)
		p.credit = min(p.credit, 1)
	default:
		if ended {
			p.search.floor = trialFloor * round.Served
		}
		p.accepted(c)
	}
}

func (p *pacer) accepted(c call) {
	s := p.search
	ceiling, held := p.stated.ceiling(s.rate)
	if s.accepted(c, len(p.journal.pending)); held {
		s.set(min(s.rate, ceiling))
		s.horizon = max(s.horizon, s.clean, s.usualHorizon()) // so that the climb resumes gently
		s.horizon = min(s.horizon, max(p.stated.limit, s.usualHorizon()))
	}
	if p.unheld++; min(p.unheld, s.clean) > lapseAfter*max(s.horizon, usualHorizon) {
		p.search, p.trial = nil, backoff.Trial{}
	}
}

// start begins the pacing, at the best guess of the rate.
func (p *pacer) start(now time.Duration) {
	guess, served := p.suspicion.rates()
	if p.patient {
		guess = gentleStart
	}
	p.search = newSearch(cmp.Or(served, p.stated.rate(), guess))
	p.search.floor = trialFloor * served
	if served == 0 && p.suspicion.refused > 0 {
		p.search.run, p.search.runBegan, p.search.runRate = blackoutRun, p.suspicion.began, p.search.rate
	}
	p.suspicion, p.credit, p.creditAt, p.unheld = suspicion{}, 0, now, 0
	p.epoch++
}

// answer notes how the call with the given number ended. It is zero for a call
// that was sent before the pacer kept a journal.
func (p *pacer) answer(number uint64, sent, now time.Duration, a Answer) {
	c := p.journal.find(number)
	if c == nil && a.Refused { // late, but it must count
		c = p.journal.find(p.journal.add(call{sent: max(sent, p.lastTurn)}))
	}
	if c != nil {
		c.answered, c.refused = true, a.Refused
	}
	if a.Refused {
		p.journal.timeRefusal(now - sent)
		p.epoch++
	}
	wait := a.Wait
	if q := a.Quota; q.Known {
		p.stated.hear(q)
		if q.Remaining < 1 {
			wait = cmp.Or(wait, sent+q.Reset-now)
			if p.search == nil && !a.Refused && p.stated.rate() > 0 {
				p.start(now)
			}
		}
	}
	if wait > 0 {
		p.promise.hear(now, wait, a.Refused)
		p.epoch++
	}
	p.advance(now)
}

// closedUntil is the end of the present pause, which is past if there is none.
func (p *pacer) closedUntil(patient bool) (until time.Duration) {
	if p.search != nil || patient { // one refusal is too little to fail calls on
		until = p.promise.next(p.lastTurn)
	}
	if p.search != nil && p.search.blackout() {
		until = max(until, p.lastTurn+p.search.probeGap())
	}
	return until
}

// take takes a turn, borrowing up to debt of them, or returns the time until one.
func (p *pacer) take(now time.Duration, patient bool, debt float64) (wait time.Duration) {
	if wait = p.closedUntil(patient) - now; wait > 0 {
		p.credit = min(p.credit, 1)
	}
	if p.search != nil && p.credit+debt < 1 {
		wait = max(wait, seconds((1-debt-p.credit)/p.search.rate))
	}
	if wait > 0 {
		p.unheld = 0
		return wait
	}
	p.credit--
	p.lastTurn = now
	return 0
}

// takeNow is take for a call that cannot wait.
func (p *pacer) takeNow(now time.Duration, r *weir.Request) (wait time.Duration) {
	if p.search == nil {
		return p.take(now, false, 0)
	}
	debt := overdraft[r.Priority.Rank()]
	if admitted, known := p.fates.Of(r.Origin, now); admitted {
		debt = backoff.MaxDebt
	} else if known {
		return seconds(1 / p.search.rate)
	}
	wait = p.take(now, false, debt)
	p.fates.Set(r.Origin, now, wait == 0)
	return wait
}
