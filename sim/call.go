package sim

import (
	"math"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/list"
)

const (
	// fastError is how many times quicker than a usual call a failing one is.
	fastError = 50
	// impatience is how many times its deadline an impatient caller's call would take.
	impatience = 10
	// unnoticed is a wait that makes no call of a Route late. Without it a very
	// quick route would be late whenever it shared a resource with a slow one.
	unnoticed = 25 * time.Millisecond
)

// A call is one user's request, through all its tries.
type call struct {
	root    visit
	engine  *engine
	request weir.Request
	origin  uint64
	account *account
	source  *counter
	onTime  time.Duration // the most that a try may take and not be late
	timeout time.Duration
	backoff time.Duration
	ending  ending // of a visit that has taken all its steps
	doomed  bool   // it will meet an error
	hangs   bool   // and hold its permits until its deadline
	repeats bool   // its caller goes on to make another
	tries   int

	// Of the try under way:
	start    time.Duration
	work     time.Duration // given to resources that can fill
	streamed bool
	link     list.Link[call] // in engine.pending
}

// An ending is a try's fate, and what the gates that admitted it are told.
type ending struct {
	fate    fate
	outcome weir.Outcome
}

// A task is one step of a visit, with all that is random about it settled.
type task struct {
	resource      *resource
	network, work time.Duration
	lead          time.Duration // the part of work before the first event
	events        int32
	calls         int32 // the index of its first call among the visit's
	fails         bool
	kind          ErrorKind
	holding       bool // it is keeping a worker
}

func (e *engine) newCall() *call {
	n := len(e.spare)
	if n == 0 {
		c := &call{engine: e}
		c.root.call = c
		return c
	}
	c := e.spare[n-1]
	e.spare = e.spare[:n-1]
	return c
}

// draw settles everything random about a call as it arrives, so that every gate
// meets the same calls. It returns the call's latency on an idle service.
func (e *engine) draw(c *call, r *route) (idle time.Duration) {
	e.calls++
	c.origin = mix(uint64(e.epoch) + uint64(e.calls))
	c.account, c.timeout, c.ending = r.account, e.Timeout, ending{served, weir.Success}
	c.tries, c.repeats, c.doomed, c.hangs = 0, false, false, false
	c.request, c.source = weir.Request{Route: r.name}, nil
	c.backoff = time.Duration(float64(e.Backoff) * (0.5 + e.rng.Float64()))
	idle = e.drawVisit(&c.root, r)
	c.allow(idle, time.Duration(r.idle.mean))
	return idle
}

// allow lets a call take twice what it would on an idle service. A short call may
// always wait for one mean latency.
func (c *call) allow(idle, mean time.Duration) {
	if c.root.route.name != "" {
		mean = max(mean, unnoticed)
	}
	c.onTime = idle + max(idle, mean)
}

func (e *engine) drawVisit(v *visit, r *route) (idle time.Duration) {
	e.recycle(v)
	v.route, v.replica, v.tasks = r, 0, v.tasks[:0]
	if fleet := len(r.tier.gates); fleet > 1 {
		v.replica = e.rng.IntN(fleet)
	}
	for i := range r.steps {
		v.tasks = append(v.tasks, task{})
		if s, t := &r.steps[i], &v.tasks[i]; s.callee != nil {
			t.calls = int32(len(v.calls))
			idle += e.drawCalls(v, s)
		} else {
			e.drawWork(v.call, s, t)
			idle += t.network + t.work
		}
	}
	return idle
}

func (e *engine) drawCalls(v *visit, s *step) (idle time.Duration) {
	for range s.Times {
		if len(e.spareVisits) == 0 {
			e.spareVisits = append(e.spareVisits, new(visit))
		}
		last := len(e.spareVisits) - 1
		callee := e.spareVisits[last]
		e.spareVisits, v.calls = e.spareVisits[:last], append(v.calls, callee)
		callee.call, callee.parent = v.call, v
		if takes := e.drawVisit(callee, s.callee); s.AtOnce {
			idle = max(idle, takes)
		} else {
			idle += takes
		}
	}
	return idle
}

func (e *engine) drawWork(c *call, s *step, t *task) {
	r := s.resource
	t.resource, t.network, t.work = r, s.network, drawFrom(e.rng, s.Service)
	if stream := &s.Stream; stream.Events > 0 || stream.Gap > 0 {
		t.events = int32(stream.Events)
		if stream.Gap > 0 {
			t.events = int32(min(t.work/stream.Gap+1, maxEvents))
		}
		lead := drawFrom(e.rng, stream.Lead)
		t.lead, t.work = scale(lead+s.nextGap(t.work, t.events, c.origin), r.stretch), t.work+lead
	}
	t.work = scale(t.work, r.stretch)
	if t.fails = r.ErrorShare > 0 && e.rng.Float64() < r.ErrorShare; t.fails {
		t.kind, c.doomed, c.hangs = r.ErrorKind, true, c.hangs || r.ErrorKind >= Hang
		if t.kind == Impatient {
			c.timeout = min(c.timeout, time.Duration(c.root.route.idle.mean/impatience)+1)
		}
	}
}

// nextGap is the work before the next of the events that a stream has left. The
// last event ends the stream.
func (s *step) nextGap(work time.Duration, events int32, origin uint64) time.Duration {
	if !s.Stream.Irregular || events == 1 {
		return work / time.Duration(events)
	}
	uniform := float64(mix(origin+uint64(events))>>11) / (1 << 53)
	return scale(work, 1-math.Pow(uniform, 1/float64(events-1))) // the earliest of events-1 random times
}

// recycle takes back the visits that v made.
func (e *engine) recycle(v *visit) {
	for _, callee := range v.calls {
		e.recycle(callee)
		e.spareVisits = append(e.spareVisits, callee)
	}
	v.calls = v.calls[:0]
}

// mix is the finaliser of SplitMix64. It scatters numbers that are in sequence.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func scale(d time.Duration, by float64) time.Duration {
	if by == 1 {
		return d
	}
	return time.Duration(min(float64(d)*by, float64(maxLength)))
}

// begin starts a user's try.
func (e *engine) begin(root *visit) {
	c := root.call
	c.start, c.work, c.streamed = e.now, 0, false
	c.tries++
	e.count(c, offered)
	e.pending.Push(c, &c.link)
	if c.timeout < e.Timeout {
		e.after(c.timeout, root, (*engine).expire)
	}
	e.enter(root)
}

func (e *engine) expire(root *visit) { e.end(root, ending{timedOut, weir.Overload}) }

// finish counts a user's try, and decides what the user does next.
func (e *engine) finish(c *call, f fate) {
	e.pending.Remove(&c.link)
	e.count(c, f)
	switch {
	case f != served && c.tries <= e.Retries:
		e.after(c.backoff, &c.root, (*engine).begin)
	case c.repeats && f != served:
		e.after(c.backoff+e.think(), &c.root, (*engine).callAgain)
	case c.repeats:
		e.after(e.think(), &c.root, (*engine).callAgain)
	default:
		e.spare = append(e.spare, c)
	}
}
