package admit

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/backoff"
)

const (
	// maxHosts bounds the throttles of one client. While that many hosts are
	// busy or refusing, calls to further ones are not throttled.
	maxHosts = 4096
	// companyLasts is how long a client counts as having several hosts after it
	// last turned from one to another.
	companyLasts = 30 * time.Second
	// maxHint caps the wait that a server may ask for.
	maxHint = time.Minute
)

// A Client puts outgoing calls through a throttle for their host, and then
// through the user's gate.
type Client struct {
	gate      weir.Gate
	keyed     bool        // the gate keeps hosts apart by itself
	throttles *weir.Keyed // nil if the user wants none
	// turn is the host last called and when the calls turned to it from another.
	turn atomic.Pointer[hostTime]
	// hint is the host that last pushed back and the end of the wait that it asked
	// for. Until there is one, calls skip the throttles.
	hint atomic.Pointer[hostTime]
}

type hostTime struct {
	host string
	time time.Time
}

// NewClient returns a Client for gate, with or without throttles.
func NewClient(gate weir.Gate, throttled bool) *Client {
	hasClients.Store(true)
	c := &Client{gate: gate}
	if reporter, ok := gate.(weir.Reporter); ok {
		// Unlike a type assertion, this finds a Keyed within a chain or wrapper.
		c.keyed = slices.ContainsFunc(reporter.Stats().Readings, func(r weir.Reading) bool { return r.Name == "keys" })
	}
	if throttled {
		c.throttles, _ = weir.NewKeyed(weir.KeyedConfig{ // the config is valid
			MaxKeys: maxHosts,
			New:     func(string) (weir.Gate, error) { return backoff.New(backoff.Config{}), nil },
		})
	}
	return c
}

// A Call is an admitted outgoing call. Like a permit it may be copied, and only
// its first end counts.
type Call struct {
	ctx            context.Context
	client         *Client
	host           string
	throttle, gate weir.Permit
}

// Begin admits a call to host, or returns why not.
func (c *Client) Begin(ctx context.Context, host string, r weir.Request) (Call, error) {
	call := Call{ctx: ctx, client: c, host: host}
	if !c.keyed {
		c.turnTo(host)
	}
	var err error
	if hint := c.hint.Load(); hint != nil && c.throttles != nil {
		call.throttle, err = c.throttles.Acquire(ctx, weir.Request{Key: host, Priority: r.Priority})
		if refusal, ok := errors.AsType[*weir.Rejection](err); ok && refusal.Reason() == weir.Backoff {
			if hint.host == host {
				err = weir.Reject(weir.Backoff, time.Until(hint.time))
			}
			noteOverload(ctx)
			return Call{}, err
		}
	}
	if call.gate, err = c.gate.Acquire(ctx, r); err != nil {
		call.throttle.Done(weir.Unused)
		if refusal := RejectionOf(err); refusal != nil && WorthRetrying(refusal.Reason()) || errors.Is(err, context.DeadlineExceeded) {
			noteOverload(ctx)
		}
		return Call{}, err
	}
	return call, nil
}

func (c *Client) turnTo(host string) {
	if last := c.turn.Load(); last == nil {
		c.turn.Store(&hostTime{host: host})
	} else if last.host != host {
		c.turn.Store(&hostTime{host, time.Now()})
	}
}

// Streaming gives the gate its slot back. The throttle still learns of the end.
func (c *Call) Streaming() { c.gate.Done(weir.Ignore) }

// Done ends a call that met no pushback.
func (c *Call) Done(o weir.Outcome) {
	if o == weir.Overload {
		noteOverload(c.ctx)
	}
	c.gate.Done(o)
	if o != weir.Unused {
		o = weir.Ignore // a timeout is for the gate to act on
	}
	c.throttle.Done(o)
}

// PushedBack ends a call that the server refused, asking for the given wait or
// none. A gate that several hosts share is not told, since it would cut the
// calls to all of them.
func (c *Call) PushedBack(wait time.Duration) {
	noteOverload(c.ctx)
	now := time.Now()
	c.client.hint.Store(&hostTime{c.host, now.Add(min(wait, maxHint))})
	c.throttle.Done(weir.Overload)
	if turn := c.client.turn.Load(); turn != nil && now.Sub(turn.time) < companyLasts {
		c.gate.Done(weir.Ignore)
	} else {
		c.gate.Done(weir.Overload)
	}
}
