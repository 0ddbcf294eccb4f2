package pacer

import "time"

const (
	// MaxStall is the longest that anything an API says can keep a call from being sent.
	MaxStall = time.Minute
	// firstCheck is when a promise is first put to the test. A wait no longer than
	// this says little, as most APIs round up to whole seconds.
	firstCheck = time.Second
)

// A promise is an API's word that it will refuse calls until some time. Many give
// a fixed or padded wait, and obeying that would leave most of the quota unused.
// So one call tests it after a second, and again each time that its age doubles.
// A wait that counts down is obeyed to its end. Once a call has been accepted
// early, waits are ignored until one does count down.
type promise struct {
	made, until time.Duration
	wait        time.Duration // as first stated
	confirmed   bool
	broken      bool
}

// hear notes a wait, which came with a refusal or with the quota's last call.
func (p *promise) hear(now, wait time.Duration, refused bool) {
	if now >= p.until+firstCheck {
		if wait <= firstCheck {
			return
		}
		*p = promise{made: now, wait: wait, broken: p.broken}
	} else if refused && now-p.made >= firstCheck && wait < p.wait {
		p.confirmed, p.broken = true, false
	}
	p.until = now + min(wait, MaxStall)
}

func (p *promise) accepted(sent time.Duration) {
	if sent > p.made {
		*p = promise{broken: p.broken || sent < p.until-firstCheck/2}
	}
}

// next returns the earliest time for a call, given when the last one was sent.
func (p *promise) next(lastSent time.Duration) time.Duration {
	switch {
	case p.broken:
		return 0
	case p.confirmed:
		return p.until
	}
	lastSent = max(lastSent, p.made)
	return min(p.until, lastSent+max(firstCheck, lastSent-p.made))
}
