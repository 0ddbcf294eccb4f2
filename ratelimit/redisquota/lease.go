package redisquota

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/ticket"
)

const (
	// aheadSeconds of its demand is what a node holds: many round trips' worth.
	aheadSeconds = 0.1
	// heldCalls is the least that a node has room for, so that random arrivals do
	// not waste a thin share.
	heldCalls = 6
	// claimLingers is CLAIM_LINGERS in quota.lua.
	claimLingers = 3 * time.Second
	// quietClaim, times its demand, is the most that a quiet node claims.
	quietClaim = 4
	// topUpsPerInterval bounds the requests of a node whose tokens run low.
	topUpsPerInterval = 10
)

// A lease is one node's part of one key's quota: a token bucket that is filled
// by its drip, by grants from Redis or, while it is alone, by its fallback.
type lease struct {
	line
	quota *Quota
	key   string
	fly   func() // l.renew, bound once

	demand demand
	at     time.Duration // when tokens was last brought up to date
	tokens float64
	spare  float64 // paid for, and to be given back
	ahead  float64 // the tokens to hold, while leased

	shard     *shard // of the latest request
	last      reply
	sentAt    time.Duration // of the latest request
	grantedAt time.Duration // when the request that last answers was sent
	claimed   bool          // last.claim is the node's to fall back on
	alone     bool          // Redis has failed, or is late
	cutOff    bool          // the latest request got no reply
	primed    bool          // the fallback has had its first tokens
	owes      bool          // a refund or a charge is waiting to be sent

	batch []*waiter // the courier's
}

func (q *Quota) newLease(key string) *lease {
	l := &lease{quota: q, key: key, at: q.now()}
	l.fly, l.demand.foldedAt = l.renew, l.at
	return l
}

func (l *lease) expiry() time.Duration { return l.grantedAt + l.last.life }

func (l *lease) Acquire(ctx context.Context, r weir.Request) (weir.Permit, error) {
	cost := int64(max(r.Cost, 1))
	if err := l.charge(ctx, cost, r.NoWait); err != nil {
		return weir.Permit{}, err
	}
	return weir.NewPermit(leaseTickets.Issue(leaseCall{l.quota, l, cost})), nil
}

func (l *lease) charge(ctx context.Context, units int64, noWait bool) error {
	s, now, cost := l.quota.settings.Load(), l.quota.now(), float64(units)
	if cost > s.burst {
		return weir.Reject(weir.OverQuota, 0)
	}
	l.mu.Lock()
	l.demand.add(cost)
	l.advance(s, now)
	var err error
	switch {
	case l.tokens >= cost || l.alone && (noWait || !l.leftBehind()) || !l.alone && l.short(s):
		err = l.take(s, cost)
	case noWait && !s.Exact:
		// One call goes on credit, or a quiet key could never admit such calls.
		if err = weir.Reject(weir.OverQuota, 0); l.tokens >= 0 {
			l.tokens, err = l.tokens-cost, nil
		}
		l.owes = true
		l.launch(s)
	default:
		if err = ctx.Err(); err != nil {
			break
		}
		if !l.launch(s) {
			err = l.take(s, cost)
			break
		}
		w := l.join(units)
		_, err = l.await(ctx, w, s.timeout, func() error {
			l.advance(s, l.quota.now())
			l.goAlone(s, errSlow)
			return l.take(s, cost)
		})
		return err
	}
	if l.due() {
		l.launch(s)
	}
	l.mu.Unlock()
	return err
}

// short reports whether Redis has lately had too little, and is not worth waiting for.
func (l *lease) short(s *settings) bool {
	return !s.Exact && l.last.pause > 0 && (l.last.leased || l.at < l.grantedAt+l.pause(s))
}

// pause is how long a node that came away short does not ask again.
func (l *lease) pause(s *settings) time.Duration {
	if l.last.leased || l.last.pause == 0 {
		return l.last.pause
	}
	return max(l.last.pause, min(seconds((l.demand.cost()-l.last.left)/s.Rate), l.last.interval))
}

// due reports whether to ask Redis although no call is waiting.
func (l *lease) due() bool {
	since := l.at - l.sentAt
	switch {
	case l.alone:
		return since >= max(l.last.interval, retryPause)
	case !l.last.leased:
		return false
	case l.last.pause > 0:
		return since >= l.last.pause
	}
	return since >= l.last.interval || l.tokens < l.ahead/2 && since >= l.last.interval/topUpsPerInterval
}

// leftBehind reports whether a lease is alone only because nobody has used it
// since Redis came back.
func (l *lease) leftBehind() bool {
	return !l.flying && !l.last.leased && l.at > l.expiry() && l.quota.link.Err() == nil && !l.quota.shardOf(l.key).isAway()
}

// launch sees that a request is on its way, or else goes to the fallback and reports false.
func (l *lease) launch(s *settings) bool {
	if l.flying {
		return true
	}
	l.shard, l.sentAt = l.quota.shardOf(l.key), l.at
	if l.flying = l.shard.send(l.at, l.fly); !l.flying {
		l.cutOff = true
		l.goAlone(s, nil)
	}
	return l.flying
}

// share is the fraction of the rate at which the node's tokens grow.
func (l *lease) share(s *settings) float64 {
	switch {
	case !l.alone:
		return l.last.drip
	case l.claimed:
		return l.last.claim
	}
	return s.fallback
}

// room is the most tokens to hold.
func (l *lease) room(s *settings) float64 {
	switch {
	case l.alone:
		return min(max(aheadSeconds*l.share(s)*s.Rate, heldCalls*l.demand.cost(), l.demand.dearest), s.burst)
	case l.last.leased:
		return min(max(l.ahead, l.demand.dearest), s.burst)
	}
	return 0
}

// advance lets tokens grow, and notices a lapsed lease or a late reply.
func (l *lease) advance(s *settings, now time.Duration) {
	if now <= l.at {
		return
	}
	until := now
	if !l.alone {
		until = max(min(now, l.expiry()), l.at)
	}
	l.tokens += (until - l.at).Seconds() * l.share(s) * s.Rate
	l.at = now
	if l.flying && !l.alone && now-l.sentAt > s.timeout {
		l.goAlone(s, errSlow)
	}
	if !l.alone && now > l.expiry() {
		l.last.leased, l.last.drip, l.last.pause = false, 0, 0
		l.claimed = l.claimed && (l.flying || now < l.expiry()+claimLingers)
	}
	l.spill(s)
}

// spill sets aside the tokens for which there is no room.
func (l *lease) spill(s *settings) {
	if room := l.room(s); l.tokens > room {
		if !l.alone {
			l.spare += l.tokens - room
		}
		l.tokens = room
	}
}

func (l *lease) goAlone(s *settings, why error) {
	if !l.alone && why != nil {
		l.quota.note(why)
		l.shard.setAway(true)
	}
	l.alone = true
	if !l.primed && !l.last.leased {
		l.primed, l.tokens = true, l.tokens+min(l.demand.dearest, s.burst)
	}
}

// take answers a call from the tokens in hand.
func (l *lease) take(s *settings, cost float64) error {
	if l.tokens >= cost {
		l.tokens -= cost
		return nil
	}
	if share := l.share(s); share > 0 {
		return weir.Reject(weir.OverQuota, max(seconds((cost-l.tokens)/(share*s.Rate)), 1))
	}
	wait := seconds((cost - l.tokens - l.last.left) / s.Rate)
	if !s.Exact {
		wait = max(wait, l.pause(s)) - (l.at - l.sentAt)
	}
	return weir.Reject(weir.OverQuota, max(wait, 1))
}

// A leaseCall with no lease was admitted by a quota that was disabled.
type leaseCall struct {
	quota *Quota
	lease *lease
	cost  int64
}

var leaseTickets ticket.Pool[leaseCall, weir.Outcome]

func (c leaseCall) End(o weir.Outcome) {
	c.quota.calls.Completed[o].Add(1)
	if l := c.lease; l != nil && o == weir.Unused {
		s := c.quota.settings.Load()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.advance(s, c.quota.now())
		l.refund(s, float64(c.cost))
	}
}

func (l *lease) refund(s *settings, cost float64) {
	l.tokens += cost
	l.spill(s)
	if !l.alone && !l.last.leased {
		l.last.pause, l.owes = 0, true
		l.launch(s)
	}
}

// Idle reports whether Redis knows all that the node does.
func (l *lease) Idle() bool {
	s := l.quota.settings.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advance(s, l.quota.now())
	if l.alone {
		return !l.flying && l.tokens >= l.demand.dearest || l.at < time.Duration(l.quota.crowdedUntil.Load())
	}
	return !l.flying && !l.last.leased && l.tokens >= 0
}
