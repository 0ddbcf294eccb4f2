package pacer

import (
	"cmp"
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/backoff"
)

const (
	// gentleStart is the first rate of calls that can wait, when nothing better is
	// known. Guessing low costs them a few seconds. If the client has lately had many
	// calls accepted, which may have been a burst, the guess is a part of those.
	gentleStart, latelyParts = 10, 3
	// Turns that nobody wants are saved for up to savings, so that a client which
	// works in bursts keeps them. A refusal forfeits them.
	savings = time.Minute
	// timerSlack is how late a timer may ring without losing turns.
	timerSlack = 10 * time.Millisecond
	// lateBurst is how many calls may go at once that have waited elsewhere with their turns.
	lateBurst = 3
	// Each request has this weight in the average of the calls that follow its first.
	followerWeight, manyFollowers, mostFollowers = 0.1, 2, 31
	// trialFloor is the part of the rate lately accepted that scattered refusals may
	// cut to. It is deep enough for a trial, and keeps a futile one cheap.
	trialFloor = 0.7
	// Pacing ends after this many horizons in which no call was refused or held, and
	// this many times the length of the last blackout.
	lapseAfter = 4
	// The intervals between trials divide each other, so that their ends coincide.
	firstRetrial, retrialGrowth, lastRetrial = 16 * time.Second, 4, 1024 * time.Second
)

// overdraft is how many turns a call that cannot wait may borrow, by rank. When
// turns are short, the higher priorities' debt shuts out the lower ones.
var overdraft = [weir.NumPriorities]float64{0, 2, 8, 16}

// A pacer gives out the turns of one quota. Its host's lock guards it.
type pacer struct {
	journal   journal
	suspicion suspicion
	trial     backoff.Trial
	search    *search       // nil while calls are not paced
	started   time.Duration // the search
	promise   promise
	stated    stated
	fates     backoff.Fates
	followers float64       // the calls that a request makes after its first, on average
	resumeAt  float64       // the search's last rate, while the pacing is being let go
	retrial   time.Duration // between futile trials

	credit   float64 // turns in hand
	creditAt time.Duration
	lastTurn time.Duration
	lateAt   time.Duration // when the late turns sent so far would have gone, at the rate
	unheld   float64       // calls accepted since one last had to wait or go without
	lately   int64         // as of the latest refusal
	patient  bool          // the latest call could wait
	// epoch counts the events that void the turns given out, whose calls may still
	// be waiting at the user's gate.
	epoch uint64

	line  line
	timer *time.Timer // for the first in line
}

// advance passes on the answers that are known by now, and adds the turns earned.
func (p *pacer) advance(now time.Duration) {
	if now-p.creditAt > forgetAfter { // averages over such a lull would say nothing of the quota
		p.search, p.suspicion, p.trial, p.resumeAt = nil, suspicion{}, backoff.Trial{}, 0
	}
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
	if p.search != nil && c.rate == 0 { // it went before the pacing, so it says nothing of the rate
		return
	}
	if p.search != nil {
		p.search.fanOut = 1 + p.followers
	}
	round, ended := p.trial.Observe(c.sent, c.refused)
	switch {
	case p.search == nil:
		if p.suspicion.observe(c, p.heavyShare()) {
			p.start(now)
		}
	case p.resumeAt > 0:
		p.letGo(c)
	case round.Futile:
		p.excuse(round, now)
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

// heavyShare is the share of calls refused that is worth a trial. It is lower if
// requests make many calls, as one refusal then spoils them all.
func (p *pacer) heavyShare() float64 {
	if p.followers < manyFollowers {
		return heavyShare
	}
	return 1 - math.Pow(1-heavyShare, 1/(1+p.followers))
}

// excuse starts to end the pacing, which has not helped.
//
// Clients that share a quota find the same if only one at a time holds back. So
// after heavy refusals, all try again at the same moments by the clock, at
// intervals that grow with each futile trial.
func (p *pacer) excuse(round backoff.Round, now time.Duration) {
	p.suspicion, p.resumeAt = suspicion{excuse: round.Excuse()}, p.search.rate
	p.search.run, p.unheld = 0, 0
	if round.Share > p.heavyShare() {
		p.retrial = min(max(retrialGrowth*p.retrial, firstRetrial), lastRetrial)
		p.suspicion.nextLook = (now + p.retrial/4).Truncate(p.retrial) + p.retrial
	}
}

// letGo raises the rate until it holds no call back. That tests the verdict: if
// refusals rise with it, the search resumes.
func (p *pacer) letGo(c call) {
	s := p.search
	s.set(s.rate * (1 + s.mostGain(len(p.journal.pending))))
	if p.suspicion.observe(c, p.heavyShare()) {
		_, served := p.suspicion.rates()
		p.search = newSearch(max(p.resumeAt, served))
		p.suspicion, p.trial, p.resumeAt, p.credit = suspicion{}, backoff.Trial{}, 0, 0
	} else if p.unheld++; p.unheld > usualHorizon {
		p.search, p.resumeAt = nil, 0
	}
}

func (p *pacer) accepted(c call) {
	s := p.search
	before := s.rate
	s.accepted(c, len(p.journal.pending))
	if p.unheld++; p.unheld > usualHorizon { // a rate that nobody uses is no test of the quota
		s.set(min(s.rate, before))
	}
	if ceiling, holds := p.stated.ceiling(before); holds {
		s.set(min(s.rate, ceiling))
		s.clean = min(s.clean, s.horizon) // or the climb would resume with a leap
		if p.stated.window > rounding {
			s.horizon = max(p.stated.limit, s.usualHorizon())
		}
	}
	if min(p.unheld, s.clean) > lapseAfter*max(s.horizon, usualHorizon) && c.sent-s.runBegan > lapseAfter*s.runAge {
		p.search, p.trial = nil, backoff.Trial{}
	}
}

// start begins the pacing, at the best guess of the rate.
func (p *pacer) start(now time.Duration) {
	guess, served := p.suspicion.rates()
	if p.patient {
		guess = max(gentleStart, float64(p.lately)/latelyParts)
	}
	p.search = newSearch(cmp.Or(served, p.stated.rate(), guess))
	p.search.floor, p.trial = trialFloor*served, backoff.NewTrial(p.suspicion.refused/p.suspicion.sent, served)
	if p.suspicion.clean == 0 && served == 0 && p.suspicion.refused > 0 { // it has refused all
		p.trial.Thorough = p.patient // whose calls lose nothing but time by it
		p.search.run, p.search.runBegan, p.search.runRate = blackoutRun, p.suspicion.began, p.search.rate
	}
	p.suspicion, p.credit, p.creditAt, p.unheld = suspicion{}, 0, now, 0
	p.started = now
	p.epoch++
}

// answer notes how the call with the given number ended. It is zero for a call
// that was sent before the pacer kept a journal.
func (p *pacer) answer(number uint64, sent, now time.Duration, a Answer) {
	if len(p.journal.pending) == 0 {
		p.advance(now)
	}
	c := p.journal.find(number)
	if c == nil && a.Refused { // late, but it must count
		late := call{sent: max(sent, p.lastTurn)}
		if p.search != nil && sent > p.started {
			late.rate = p.search.rate
		}
		c = p.journal.find(p.journal.add(late))
	}
	if c != nil {
		c.answered, c.refused = true, a.Refused
	}
	if a.Refused {
		p.journal.timeRefusal(now - sent)
		p.lately = a.Lately
		p.epoch++
	}
	wait := a.Wait
	if q := a.Quota; q.Known {
		p.stated.hear(q, a.Refused)
		if q.Remaining < 1 {
			if left := sent + q.Reset - now; wait == 0 && left > rounding {
				wait = left
			}
			if p.search == nil && p.stated.rate() > 0 {
				p.start(now)
			}
		}
	}
	if wait > 0 {
		p.promise.hear(now, wait, a.Refused)
		p.epoch++
	}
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

// spaceOut reports whether a call may still use a turn that it got earlier. A gate
// that opens wide would otherwise send many at once.
func (p *pacer) spaceOut(given, now time.Duration) bool {
	if p.search == nil || now-given <= timerSlack {
		return true
	}
	gap := seconds(1 / p.search.rate)
	if p.lateAt-now >= lateBurst*gap {
		p.credit = min(p.credit, 0)
		return false
	}
	p.lateAt = max(p.lateAt, now) + gap
	return true
}

// takeNow is take for a call that cannot wait.
func (p *pacer) takeNow(now time.Duration, c *Call) (wait time.Duration) {
	debt := overdraft[c.Priority.Rank()]
	admitted, known := p.fates.Of(c.Origin, now)
	if admitted {
		debt = backoff.MaxDebt
	} else if known && p.search != nil {
		return seconds(1 / p.search.rate)
	}
	wait = p.take(now, false, debt)
	if p.fates.Set(c.Origin, now, wait == 0); wait > 0 {
		return wait
	}
	if admitted {
		p.followers = min(p.followers+followerWeight, mostFollowers)
	} else {
		p.followers *= 1 - followerWeight
	}
	return 0
}
