package admit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/pacer"
	"github.com/weir/weir/internal/record"
)

const (
	// companyLasts is how long a client counts as having several hosts after it
	// last turned from one to another.
	companyLasts = 30 * time.Second
	// A call that may wait for batchWait would rather wait than fail, so when its
	// server is unavailable it is paced, and not dropped by a throttle.
	batchWait = time.Second
)

// A Client admits outgoing calls. Each meets, in order:
//
//   - a throttle, once its route has been answered "unavailable" (503);
//   - a pacer, once its route has been answered "too many requests" (429);
//   - the user's gate.
//
// While the gate as a whole is in a dry run or off, calls go round the other two.
type Client struct {
	gate     weir.Gate
	mode     mode // the gate's, or nil
	keyed    bool // the gate keeps hosts apart by itself
	backsOff bool
	hosts    hosts
	accepted recentCount
	// lastHost is the host last called, and when the calls turned to it from another.
	lastHost atomic.Pointer[hostTime]
}

type hostTime struct {
	host string
	time time.Time
}

// NewClient returns a Client for gate. Unless it backs off, it has no throttles or pacers.
func NewClient(gate weir.Gate, backsOff bool) *Client {
	record.Want()
	return &Client{gate: gate, mode: modeOf(gate), keyed: keepsHostsApart(gate), backsOff: backsOff}
}

// A Call is an outgoing call. Only its first end counts.
type Call struct {
	ctx              context.Context
	client           *Client
	host, route, key string
	noWait           bool
	unenforced       bool // it went round the throttle and the pacer, which hear nothing of it
	turn             pacer.Turn
	sent             time.Time
	throttle, gate   weir.Permit
}

// Begin admits c, a zero Call, as the client's call to host, or returns why not.
func (c *Call) Begin(ctx context.Context, client *Client, host string, r *weir.Request) error {
	if !client.keyed {
		client.turnTo(host)
	}
	c.ctx, c.client, c.host, c.route, c.key, c.noWait = ctx, client, host, r.Route, r.Key, r.NoWait
	err := c.admit(r)
	if err == nil {
		c.sent = time.Now()
		return nil
	}
	c.throttle.Done(weir.Unused)
	if refusal := RejectionOf(err); refusal != nil && WorthRetrying(refusal.Reason()) || errors.Is(err, context.DeadlineExceeded) {
		record.NoteOverload(ctx)
	}
	return err
}

func (c *Client) turnTo(host string) {
	if last := c.lastHost.Load(); last == nil {
		c.lastHost.Store(&hostTime{host: host})
	} else if last.host != host {
		c.lastHost.Store(&hostTime{host, time.Now()})
	}
}

func (c *Call) admit(r *weir.Request) (err error) {
	h := c.findHost()
	if h != nil {
		if t := h.throttle(r.Route, false); t != nil {
			if c.throttle, err = t.Acquire(c.ctx, *r); err != nil {
				return weir.Reject(weir.Backoff, time.Until(time.Unix(0, t.retryAt.Load())))
			}
		}
	}
	// The turn comes first, so that waiting for it holds no slot. But it may go stale
	// in the gate's queue, and then the call starts again.
	var paced pacer.Call
	for {
		if h != nil {
			c.describe(&paced, h, r)
			if c.turn, err = h.pacer.Wait(c.ctx, paced); err != nil {
				return err
			}
		}
		if c.gate, err = c.client.gate.Acquire(c.ctx, *r); err != nil {
			if h != nil {
				h.pacer.Return(c.turn)
			}
			return err
		}
		if h = c.findHost(); h == nil {
			return nil
		}
		if c.describe(&paced, h, r); h.pacer.Send(paced, &c.turn) {
			return nil
		}
		c.gate.Done(weir.Unused)
	}
}

// findHost returns what the client knows of the host's refusals, or nil if that is
// nothing or is not being enforced.
func (c *Call) findHost() *host {
	if mode := c.client.mode; mode != nil {
		if c.unenforced = mode.Enforcing().Err() != nil; c.unenforced {
			return nil
		}
	}
	return c.client.hosts.find(c.host)
}

// describe fills in paced when the call first meets a pacer.
func (c *Call) describe(paced *pacer.Call, h *host, r *weir.Request) {
	if paced.Arrived.IsZero() {
		*paced = pacer.Call{Route: c.route, Priority: r.Priority, Origin: r.Origin, Arrived: time.Now(), MaxWait: c.maxWait(h)}
	}
	if mode := c.client.mode; mode != nil {
		paced.LetGo = mode.Enforcing().Done()
	}
}

// maxWait is how long the call may wait for its turn: as long as it might wait in the gate.
func (c *Call) maxWait(h *host) time.Duration {
	if c.noWait {
		return 0
	}
	return h.maxWaitIn(c.client.gate, c.key)
}

// Sent is when the call was admitted.
func (c *Call) Sent() time.Time { return c.sent }

// Event is [weir.Permit.Event].
func (c *Call) Event() { c.gate.Event() }

// Resume is [weir.Permit.Resume].
func (c *Call) Resume() { c.gate.Resume() }

// Accepted notes that the server has not refused the call, and what it said of its quota.
func (c *Call) Accepted(q pacer.Quota) {
	c.client.accepted.add(c.sent)
	if q.Known || c.turn != (pacer.Turn{}) {
		c.answer(pacer.Answer{Quota: q})
	}
}

// Done ends a call that its server did not refuse.
func (c *Call) Done(o weir.Outcome) {
	if o == weir.Overload {
		record.NoteOverload(c.ctx)
	}
	c.gate.Done(o)
	if o != weir.Unused {
		o = weir.Ignore // a timeout is for the gate to act on
	}
	c.throttle.Done(o)
}

// OverRate ends a call that the server refused for its rate or quota, asking for the
// given wait or none. That is for the pacer to act on: fewer calls in flight is no
// cure, and a limiter that tried it would fight the pacer.
func (c *Call) OverRate(wait time.Duration, q pacer.Quota) {
	record.NoteOverload(c.ctx)
	if c.answer(pacer.Answer{Refused: true, Wait: wait, Quota: q}) || c.unenforced {
		c.Done(weir.Ignore)
	} else {
		c.Overloaded()
	}
}

// Unavailable ends a call that the server could not take, asking for the given wait or none.
func (c *Call) Unavailable(wait time.Duration) {
	if h := c.remember(); h != nil && c.maxWait(h) >= batchWait {
		c.answer(pacer.Answer{Refused: true, Wait: wait})
	} else if h != nil {
		h.throttle(c.route, true).retryAt.Store(time.Now().Add(min(wait, pacer.MaxStall)).UnixNano())
		c.throttle.Done(weir.Overload)
	}
	c.Overloaded()
}

// Overloaded ends a call that failed because of overload at or behind its server.
// A limiter that several hosts share is not told, since it would cut the calls to all.
func (c *Call) Overloaded() {
	record.NoteOverload(c.ctx)
	if last := c.client.lastHost.Load(); last != nil && time.Since(last.time) < companyLasts {
		c.Done(weir.Ignore)
	} else {
		c.Done(weir.Overload)
	}
}

// remember returns the call's host, or nil if the client keeps nothing on it.
func (c *Call) remember() *host {
	if c.unenforced || !c.client.backsOff {
		return nil
	}
	if h := c.client.hosts.find(c.host); h != nil {
		return h
	}
	return c.client.hosts.add(c.host)
}

// answer reports whether there is a pacer to take a.
func (c *Call) answer(a pacer.Answer) bool {
	h := c.remember()
	if h != nil {
		a.Lately = c.client.accepted.read(time.Now())
		h.pacer.Answer(pacer.Call{Route: c.route, MaxWait: c.maxWait(h)}, c.turn, c.sent, a)
	}
	return h != nil
}

// A recentCount counts, roughly, the events of this second and the one before.
type recentCount struct{ second, current, previous atomic.Int64 }

func (r *recentCount) add(at time.Time) {
	if second, last := at.Unix(), r.second.Load(); second > last && r.second.CompareAndSwap(last, second) {
		if r.previous.Store(r.current.Swap(0)); second > last+1 {
			r.previous.Store(0)
		}
	}
	r.current.Add(1)
}

func (r *recentCount) read(now time.Time) int64 {
	if now.Unix() > r.second.Load()+1 {
		return 0
	}
	return r.current.Load() + r.previous.Load()
}
