package sim

import (
	"context"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/list"
)

// fastError is how many times quicker than a usual call a failing one is.
const fastError = 50

// A call is one caller's request, through all its tries. It is also the context
// of the try under way.
type call struct {
	context.Context
	engine  *engine
	request weir.Request
	source  *counter
	legs    []leg
	onTime  time.Duration // the most that a try may take and not be late
	backoff time.Duration
	repeats bool // its caller goes on to make another
	tries   int

	// Of the try under way:
	serial uint64 // changes when it ends
	start  time.Duration
	depth  int             // the tier that it has reached
	link   list.Link[call] // in engine.pending
}

// A leg is a call's visit to a tier.
type leg struct {
	gate          weir.Gate
	work, network time.Duration
	fails         bool
	permit        weir.Permit
	blocking      bool // it is keeping a worker
}

// A try refers to one try of a call, and outlives it in queues and timers.
type try struct {
	call   *call
	serial uint64
}

func (t try) live() bool { return t.call.serial == t.serial }

// A step is what a try does when its timer is due.
type step struct {
	try
	do func(*engine, *call)
}

func (c *call) Deadline() (time.Time, bool) {
	return time.Unix(0, int64(c.engine.epoch+c.start+c.engine.Timeout)), true
}

func (c *call) Err() error {
	if c.engine.now >= c.start+c.engine.Timeout {
		return context.DeadlineExceeded
	}
	return nil
}

func (e *engine) after(d time.Duration, c *call, do func(*engine, *call)) {
	e.timers.push(e.now+d, step{try{c, c.serial}, do})
}

// begin starts a try.
func (e *engine) begin(c *call) {
	c.start, c.depth = e.now, 0
	c.tries++
	e.count(c, offered)
	e.enter(c)
}

// enter asks the gate of the tier that c has reached. It may block, letting
// other events run, so it must be the last thing that an event does.
func (e *engine) enter(c *call) {
	t, leg := &e.tiers[c.depth], &c.legs[c.depth]
	t.offered++
	if c.depth == 0 {
		e.pending.Push(c, &c.link)
	}
	this := try{c, c.serial}
	permit, err := leg.gate.Acquire(c, c.request)
	switch {
	case !this.live(): // it timed out while waiting
		permit.Done(weir.Unused)
	case err != nil:
		t.refused++
		e.end(c, refused)
	case leg.fails:
		leg.permit = permit
		e.after(leg.work/fastError, c, func(e *engine, c *call) { e.end(c, failed) })
	case leg.network > 0:
		leg.permit = permit
		e.after(leg.network, c, (*engine).work)
	default:
		leg.permit = permit
		e.work(c)
	}
}

func (e *engine) work(c *call) {
	if t := &e.tiers[c.depth]; t.Workers > 0 {
		t.submit(e.now, job{try{c, c.serial}, c.legs[c.depth].work})
	} else {
		e.proceed(c)
	}
}

// proceed moves c on from the tier whose work it has had.
func (e *engine) proceed(c *call) {
	if c.depth++; c.depth < len(c.legs) {
		e.enter(c)
	} else {
		e.end(c, served)
	}
}

// outcomes is what the gates that admitted a try are told of its fate.
var outcomes = [...]weir.Outcome{served: weir.Success, refused: weir.Overload, timedOut: weir.Overload, failed: weir.Failure}

// end finishes a try, and decides what its caller does next.
func (e *engine) end(c *call, f fate) {
	c.serial++
	e.pending.Remove(&c.link)
	for i := len(c.legs) - 1; i >= 0; i-- {
		leg := &c.legs[i]
		leg.permit.Done(outcomes[f])
		if leg.blocking {
			e.tiers[i].blocked--
			e.tiers[i].update(e.now)
		}
		leg.permit, leg.blocking = weir.Permit{}, false
	}
	e.count(c, f)
	switch {
	case f != served && c.tries <= e.Retries:
		e.after(c.backoff, c, (*engine).begin)
	case c.repeats && f != served:
		e.after(c.backoff+e.think(), c, (*engine).callAgain)
	case c.repeats:
		e.after(e.think(), c, (*engine).callAgain)
	default:
		e.spare = append(e.spare, c)
	}
}
