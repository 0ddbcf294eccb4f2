package sim

import (
	"context"
	"time"

	"github.com/weir/weir"
)

// A visit is one call of one route, by a user or by another visit. It is also
// that call's context.
//
// A gate may block, letting other events run. So whatever can lead to enter must
// be the last thing that an event does.
type visit struct {
	call    *call
	parent  *visit
	route   *route
	replica int
	tasks   []task   // one for each step
	calls   []*visit // of all its steps

	serial     uint64 // changes when a try of it ends
	permit     weir.Permit
	sleeper    *sleeper // while it waits at the gate
	at         int      // the step that it has reached
	unanswered int      // calls of that step
	retries    int
	workLeft   time.Duration // of a stream, after the next event
	eventsLeft int32
	active     bool // it has been asked for, and has not ended
	admitted   bool
	guarded    bool // a gate has admitted it or one of its callers
	pushedBack bool // a call made for it was refused
}

// A try refers to one try of a visit, and outlives it in queues and timers.
type try struct {
	visit  *visit
	serial uint64
}

func (t try) live() bool { return t.visit.serial == t.serial }

// A timer is what a try does when its time comes.
type timer struct {
	try
	do func(*engine, *visit)
}

func (v *visit) Deadline() (time.Time, bool) {
	c := v.call
	return time.Unix(0, int64(c.engine.epoch+c.start+c.timeout)), true
}

func (v *visit) Err() error {
	switch c := v.call; {
	case c.engine.now >= c.start+c.timeout:
		return context.DeadlineExceeded
	case !v.active:
		return context.Canceled
	}
	return nil
}

func (*visit) Done() <-chan struct{} { return nil }
func (*visit) Value(any) any         { return nil }

func (e *engine) after(d time.Duration, v *visit, do func(*engine, *visit)) {
	e.timers.push(e.now+d, timer{try{v, v.serial}, do})
}

// ungated is the gate of a tier that has none.
var ungated = weir.Chain()

// enter asks the gate of v's tier.
func (e *engine) enter(v *visit) {
	t, request := v.route.tier, v.call.request
	if t.gates[v.replica] == nil {
		e.makeGate(t, v.replica)
	}
	gate, nested := t.gates[v.replica], v.parent != nil && v.route.name != ""
	if nested {
		request.Route, request.Nested, request.Origin = v.route.name, v.parent.guarded, v.call.origin
		v.route.account.nested++
	}
	t.offered++
	v.at, v.active, v.pushedBack, e.thread.asking = 0, true, false, v
	this := try{v, v.serial}
	permit, err := gate.Acquire(v, request)
	if !this.live() { // its caller gave up while it waited
		permit.Done(weir.Unused)
		return
	}
	if v.sleeper = nil; err != nil {
		if t.refused++; nested {
			v.route.account.nestedRefused++
		}
		e.end(v, ending{refused, weir.Overload})
		return
	}
	t.inFlight++
	v.permit, v.admitted = permit, true
	if len(v.calls) > 0 {
		v.guarded = nested && v.parent.guarded || gate != ungated
	}
	e.proceed(v)
}

// proceed starts the step that v has reached.
func (e *engine) proceed(v *visit) {
	if v.at == len(v.tasks) {
		e.end(v, v.call.ending)
		return
	}
	switch t := &v.tasks[v.at]; {
	case t.resource == nil:
		e.callOut(v)
	case t.fails && t.kind == QuickError:
		e.after(t.work/fastError, v, func(e *engine, v *visit) { e.end(v, ending{failed, weir.Failure}) })
	case t.fails && t.kind == Pushback:
		e.after(t.work/fastError, v, func(e *engine, v *visit) { e.end(v, ending{failed, weir.Overload}) })
	case t.fails: // only its deadline ends it
	case t.network > 0:
		e.after(t.network, v, (*engine).work)
	default:
		e.work(v)
	}
}

func (e *engine) work(v *visit) {
	t := &v.tasks[v.at]
	r, work := t.resource, t.work
	if work == 0 && !r.bounded() {
		v.at++
		e.proceed(v)
		return
	}
	if v.eventsLeft = t.events; t.events > 0 {
		work, v.workLeft = t.lead, t.work-t.lead
	}
	if r.submit(e.now, job{try{v, v.serial}, work}) && r.bounded() {
		v.call.work += work
	}
}

// workDone ends the job of r that is due.
func (e *engine) workDone(r *resource) {
	done := r.running.pop()
	if !done.live() {
		r.update(e.now)
		return
	}
	v := done.visit
	if v.eventsLeft > 0 {
		e.emit(v)
	}
	s := &v.route.steps[v.at]
	if v.eventsLeft > 0 {
		gap := s.nextGap(v.workLeft, v.eventsLeft, v.call.origin)
		if v.workLeft -= gap; r.bounded() {
			v.call.work += gap
		}
		r.start(e.now, job{done, gap})
		r.schedule()
		return
	}
	if s.Hold {
		v.tasks[v.at].holding = true
		r.held++
	}
	r.update(e.now)
	v.at++
	e.proceed(v)
}

// emit sends an event of v's stream up to the user.
func (e *engine) emit(v *visit) {
	v.eventsLeft--
	if c := v.call; !c.streamed {
		c.streamed = true
		c.account.firstEvents.Add(e.now - c.start)
	}
	for ; v != nil; v = v.parent {
		v.permit.Event()
	}
}

// callees returns the visits that v makes in its present step.
func (v *visit) callees() []*visit {
	return v.calls[v.tasks[v.at].calls:][:v.route.steps[v.at].Times]
}

func (e *engine) callOut(v *visit) {
	callees := v.callees()
	v.unanswered = len(callees)
	for i, callee := range callees {
		if callee.retries = 0; i > 0 && v.route.steps[v.at].AtOnce {
			callee.active = true
			e.after(0, callee, (*engine).enter)
		}
	}
	e.enter(callees[0])
}

// end finishes a try of v, and tells whoever made it.
func (e *engine) end(v *visit, how ending) {
	e.leave(v, how)
	caller := v.parent
	if caller == nil {
		e.finish(v.call, how.fate)
		return
	}
	caller.pushedBack = caller.pushedBack || how.outcome == weir.Overload
	switch s := &caller.route.steps[caller.at]; {
	case how.fate != served && v.retries < s.Retries:
		v.retries++
		v.active, v.replica = true, (v.replica+1)%len(v.route.tier.gates)
		e.after(v.call.backoff, v, (*engine).enter)
	case how.fate != served:
		e.end(caller, how)
	case caller.unanswered == 1:
		caller.at++
		e.proceed(caller)
	default:
		if caller.unanswered--; !s.AtOnce {
			e.enter(caller.callees()[s.Times-caller.unanswered])
		}
	}
}

// leave gives back all that v holds. Its calls that are under way share a
// timeout, and are otherwise cancelled.
func (e *engine) leave(v *visit, how ending) {
	if v.admitted && v.at < len(v.tasks) && v.tasks[v.at].resource == nil {
		abandoned := how
		if how.fate != timedOut {
			abandoned.outcome = weir.Ignore
		}
		for _, callee := range v.callees() {
			if callee.active {
				e.leave(callee, abandoned)
			}
		}
	}
	v.serial++
	v.active = false
	if v.sleeper != nil {
		e.alarms.push(e.now, v.sleeper)
		v.sleeper = nil
	}
	if !v.admitted {
		return
	}
	if v.pushedBack {
		how.outcome = weir.Overload
	}
	v.permit.Done(how.outcome)
	v.admitted, v.permit = false, weir.Permit{}
	v.route.tier.inFlight--
	for i := range v.tasks {
		if t := &v.tasks[i]; t.holding {
			t.holding = false
			t.resource.held--
			t.resource.update(e.now)
		}
	}
}
